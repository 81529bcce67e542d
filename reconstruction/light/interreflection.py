"""The fast solve, corrected for the light that its surface bounces."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.core.images import binned
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.arithmetic import refusing_breakdown
from nelu3d.reconstruction.light.ambient import Ambient, fit_ambient
from nelu3d.reconstruction.light.bounce import trace_bounce
from nelu3d.reconstruction.light.flatness import faces_of, held_to_faces
from nelu3d.reconstruction.light.lit_surface import LitSurface
from nelu3d.reconstruction.light.metal import metal_of
from nelu3d.reconstruction.light.metal_faces import MetalFaces
from nelu3d.reconstruction.light.stray_error import with_stray_error
from nelu3d.reconstruction.observations.normalised import WHOLE
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.view import View, enlarge
from nelu3d.reconstruction.refinement.detail import with_small_features
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, gauss_newton_step
from nelu3d.reconstruction.refinement.linearisation import Linearisation
from nelu3d.reconstruction.refinement.residuals import noise_scale

_TASK = "Tracing the bounced light"
_FIRST_MODEL_SIGMA, _MODEL_SIGMA = 0.02, 0.005
_ROUNDS = 4
_TELLING_SHARE, _TELLING_PART = 0.05, 0.05  # of bounced light, and of the surface; less is traced only once
_RIM = 3  # binned pixels along a silhouette, whose normals are too poor to judge the bounce by
_FINE_STEPS = 2
FINE_DEGREE = 3


@refusing_breakdown(_TASK)
def correct_interreflection(scene: Scene, start: Estimate, progress: Progress) -> Estimate:
    view = View.of(scene.capture, scene.noise, scene.calibration, start.view.window, scene.binning)
    first_w, bounced = binned(start.w, scene.binning), binned(start.ambient.bounced, scene.binning)
    surface, seen_share = LitSurface(view, first_w), (1 - bounced).clip(0, 1)
    metal = metal_of(surface, seen_share) if surface.facing_others.any() else None
    metal_faces = MetalFaces.of(metal, surface, seen_share) if metal else None
    w, ambient, metal_faces = _settled(scene, surface, metal_faces, progress)

    refinement = scene.settings.refinement
    plain = replace(ambient, added=ambient.without_offsets().added).enlarged(WHOLE, scene.binning)
    ambient = ambient.enlarged(WHOLE, scene.binning)
    w = start.w + enlarge(np.nan_to_num(w - first_w), scene.binning) if metal_faces else start.w
    # The offsets take up some of the noise that neighbours share, but not the part of it that passes for depth.
    scale, most = (noise_scale(start.view, w, light, refinement.model_sigma) for light in (ambient, plain))
    scale = scale._replace(correlation=(scale.correlation * most.correlation) ** 0.5)
    for _ in range(_FINE_STEPS):
        progress.check()
        estimate = gauss_newton_step(
            start.view,
            w,
            ambient,
            refinement.model_sigma,
            degree=FINE_DEGREE,
            sizes=refinement.patch_sizes,
            scale=scale,
        )
        w = estimate.w
    progress.report(_TASK, 1, 1)
    estimate = replace(with_small_features(estimate), subsurface=start.subsurface)
    if metal_faces:
        return held_to_faces(estimate, metal_faces.faces, metal_faces.flat)
    return held_to_faces(estimate, *faces_of(estimate, view)) if _is_telling(bounced, surface) else estimate


def _settled(
    scene: Scene, surface: LitSurface, metal_faces: MetalFaces | None, progress: Progress
) -> tuple[np.ndarray, Ambient, MetalFaces | None]:
    """On binned pixels, the light and the surface are fitted by turns."""
    view, w, ambient = surface.view, surface.w, Ambient.none(surface.view)
    sure = cv2.erode(np.isfinite(w).view(np.uint8), None, iterations=_RIM) > 0
    bounce = metal_faces.bounce if metal_faces else trace_bounce(surface, glaze=False)
    for step in range(_ROUNDS):
        progress.report(_TASK, step, _ROUNDS + _FINE_STEPS)
        if step:
            w = gauss_newton_step(view, w, ambient, scene.settings.refinement.model_sigma).w
        if metal_faces:
            metal_faces = metal_faces.retraced(view, w) if step else metal_faces
            bounce, w = metal_faces.bounce, np.where(metal_faces.flat, metal_faces.faces.laid_out(view)[1], w)
        elif step == 2 and _is_telling(bounce.sources[0].share, surface):
            bounce = trace_bounce(LitSurface(view, w))
        robust_weight = Linearisation.of(view, w, ambient, _MODEL_SIGMA if step else _FIRST_MODEL_SIGMA).robust_weight
        ambient = fit_ambient(view, w, robust_weight, sure, ambient, scene.settings.light, bounce)
    return w, with_stray_error(view, w, sure, ambient, bounce), metal_faces


def _is_telling(share: np.ndarray, surface: LitSurface) -> bool:
    return bool(np.count_nonzero(share[surface.facing_others] > _TELLING_SHARE) > _TELLING_PART * surface.present.sum())
