"""The SDF's starting point: the fast solve, corrected for the light that it bounces and for misplaced stripes."""

import cv2
import numpy as np
from nelu3d.reconstruction.light.ambient import Ambient, fit_ambient
from nelu3d.reconstruction.light.bounce import trace_bounce
from nelu3d.reconstruction.observations.normalised import WHOLE
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, polish
from nelu3d.reconstruction.refinement.linearisation import Linearisation
from nelu3d.reconstruction.refinement.stripes import with_stripes_mended

from nelu3d.core.progress import Progress

_COLOUR_ERRORS = (0.02, 0.005, 0.005, 0.005)
_RIM = 3  # readings along a silhouette, whose normals are too poor to judge the bounce by
_FINE_STEPS = 3
FINE_DEGREE, FINE_SIZES = 3, 6


def relight(scene: Scene, start: Estimate, progress: Progress) -> Estimate:
    task, steps = "Tracing the bounced light", len(_COLOUR_ERRORS) + _FINE_STEPS
    binning = scene.calibration.binning
    view = View.of(scene.capture, scene.noise, scene.calibration, start.view.window, binning)
    w = cv2.resize(start.w, view.readings.signal.shape[::-1], interpolation=cv2.INTER_AREA)
    bounce, ambient = trace_bounce(view, view.table.light_rays.depth_mm(view.rays, w)), Ambient.none(view)
    sure = cv2.erode(np.isfinite(w).view(np.uint8), None, iterations=_RIM) > 0
    for step, colour_error in enumerate(_COLOUR_ERRORS):
        progress.report(task, step, steps)
        w = polish(view, w, ambient).w if step else w
        ambient = fit_ambient(view, w, Linearisation.of(view, w, ambient, colour_error).trust, sure, ambient, bounce)
    estimate, ambient = start, ambient.enlarged(WHOLE, binning)
    for step in range(_FINE_STEPS):
        view = with_stripes_mended(estimate) if step else start.view
        estimate = polish(view, estimate.w, ambient, degree=FINE_DEGREE, sizes=FINE_SIZES)
        progress.report(task, len(_COLOUR_ERRORS) + step + 1, steps)
    return estimate
