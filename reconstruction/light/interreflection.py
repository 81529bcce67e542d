"""The SDF's starting point: the fast solve, corrected for the light that it bounces."""

import cv2
import numpy as np
from nelu3d.reconstruction.compute.arithmetic import refusing_breakdown
from nelu3d.reconstruction.light.ambient import Ambient, fit_ambient
from nelu3d.reconstruction.light.bounce import trace_bounce
from nelu3d.reconstruction.observations.normalised import WHOLE
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, gauss_newton_step
from nelu3d.reconstruction.refinement.linearisation import Linearisation

from nelu3d.core.progress import Progress

_MODEL_SIGMAS = (0.02, 0.005, 0.005, 0.005)
_RIM = 3  # binned pixels along a silhouette, whose normals are too poor to judge the bounce by
_FINE_STEPS = 2
FINE_DEGREE = 3


@refusing_breakdown("Tracing the bounced light")
def correct_interreflection(scene: Scene, start: Estimate, progress: Progress) -> Estimate:
    task, steps = "Tracing the bounced light", len(_MODEL_SIGMAS) + _FINE_STEPS
    binning, light, refinement = scene.binning, scene.settings.light, scene.settings.refinement
    view = View.of(scene.capture, scene.noise, scene.calibration, start.view.window, binning)
    w = cv2.resize(start.w, view.observations.signal.shape[::-1], interpolation=cv2.INTER_AREA)
    bounce, ambient = trace_bounce(view, view.table.light_rays.depth_mm(view.rays, w)), Ambient.none(view)
    sure = cv2.erode(np.isfinite(w).view(np.uint8), None, iterations=_RIM) > 0
    for step, model_sigma in enumerate(_MODEL_SIGMAS):
        progress.report(task, step, steps)
        w = gauss_newton_step(view, w, ambient, refinement.model_sigma).w if step else w
        robust_weight = Linearisation.of(view, w, ambient, model_sigma).robust_weight
        ambient = fit_ambient(view, w, robust_weight, sure, ambient, light, bounce)
    estimate, ambient = start, ambient.enlarged(WHOLE, binning)
    for step in range(_FINE_STEPS):
        estimate = gauss_newton_step(
            start.view, estimate.w, ambient, refinement.model_sigma, degree=FINE_DEGREE, sizes=refinement.patch_sizes
        )
        progress.report(task, len(_MODEL_SIGMAS) + step + 1, steps)
    return estimate
