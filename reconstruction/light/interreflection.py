"""The fast solve, corrected for the light that its surface bounces."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.arithmetic import refusing_breakdown
from nelu3d.reconstruction.light.ambient import Ambient, fit_ambient
from nelu3d.reconstruction.light.bounce import trace_bounce
from nelu3d.reconstruction.observations.normalised import WHOLE
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, gauss_newton_step
from nelu3d.reconstruction.refinement.linearisation import Linearisation
from nelu3d.reconstruction.refinement.residuals import noise_scale

_TASK = "Tracing the bounced light"
_FIRST_MODEL_SIGMA, _MODEL_SIGMA = 0.02, 0.005
_ROUNDS, _METAL_ROUNDS = 4, 10  # mirrored stripes move the surface far enough to change where they fall
_TELLING_SHARE = 0.05  # of bounced light, below which it is traced only once
_RIM = 3  # binned pixels along a silhouette, whose normals are too poor to judge the bounce by
_FINE_STEPS = 2
FINE_DEGREE = 3


@refusing_breakdown(_TASK)
def correct_interreflection(scene: Scene, start: Estimate, progress: Progress) -> Estimate:
    refinement = scene.settings.refinement
    ambient = _traced_ambient(scene, start, progress).enlarged(WHOLE, scene.binning)
    estimate, scale = start, noise_scale(start.view, start.w, ambient, refinement.model_sigma)
    for _ in range(_FINE_STEPS):
        progress.check()
        estimate = gauss_newton_step(
            start.view,
            estimate.w,
            ambient,
            refinement.model_sigma,
            degree=FINE_DEGREE,
            sizes=refinement.patch_sizes,
            scale=scale,
        )
    progress.report(_TASK, 1, 1)
    return replace(estimate, bias_w=start.bias_w, scattering_mm=start.scattering_mm)


def _traced_ambient(scene: Scene, start: Estimate, progress: Progress) -> Ambient:
    """On binned pixels, the light and the surface are fitted by turns."""
    view = View.of(scene.capture, scene.noise, scene.calibration, start.view.window, scene.binning)
    w, bounced = (
        cv2.resize(image, view.observations.signal.shape[::-1], interpolation=cv2.INTER_AREA)
        for image in (start.w, start.ambient.bounced)
    )
    sure = cv2.erode(np.isfinite(w).view(np.uint8), None, iterations=_RIM) > 0
    bounce, ambient = trace_bounce(view, w, bounced), Ambient.none(view)
    metal = bounce is not None and bounce.roughness is not None
    telling = bounce is not None and np.percentile(bounce.matte.share[np.isfinite(w)], 95) > _TELLING_SHARE
    rounds = _METAL_ROUNDS if metal else _ROUNDS
    for step in range(rounds):
        progress.report(_TASK, step, rounds + _FINE_STEPS)
        if step:
            w = gauss_newton_step(view, w, ambient, scene.settings.refinement.model_sigma).w
        if step >= 2 and (metal or (telling and step % 2 == 0)):
            bounce = trace_bounce(view, w, ambient.bounced)
        robust_weight = Linearisation.of(view, w, ambient, _MODEL_SIGMA if step else _FIRST_MODEL_SIGMA).robust_weight
        ambient = fit_ambient(view, w, robust_weight, sure, ambient, scene.settings.light, bounce)
    return ambient
