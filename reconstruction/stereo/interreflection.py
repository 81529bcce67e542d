"""The fast solve is corrected here for the light that its surface bounces."""

from dataclasses import replace

import numpy as np

from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.numerics import refusing_breakdown
from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.bounce import trace_bounce, trace_metal
from nelu3d.reconstruction.image_formation.estimate import OPAQUE, Estimate, NoiseScale, measure_noise_scale
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.image_formation.lit_surface import LitSurface
from nelu3d.reconstruction.image_formation.metal import Metal, detect_metal
from nelu3d.reconstruction.image_formation.model_errors import fitted_light_terms
from nelu3d.reconstruction.observations.neighbourhoods import erode
from nelu3d.reconstruction.observations.normalised import WHOLE
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.view import enlarge
from nelu3d.reconstruction.stereo.ambient_fit import fit_ambient, measure_ambient
from nelu3d.reconstruction.stereo.smoothing import gauss_newton_step
from nelu3d.threads import parallel_map

_TASK = "Tracing the bounced light"
_FIRST_MODEL_SIGMA, _MODEL_SIGMA = 0.02, 0.005  # of a colour, in the first round and in the later ones
_ROUNDS = 4
_RETRACING_ROUND = 2
# Light is traced a second time only if this share of it has bounced, on this share of the surface.
_MIN_BOUNCED, _MIN_BOUNCED_AREA = 0.05, 0.05
RIM = 3  # binned pixels along a silhouette, whose normals are too poor to judge the bounce by
_FINE_STEPS = 2  # at full resolution


@refusing_breakdown(_TASK)
def correct_interreflection(scene: Scene, start: Estimate, progress: Progress) -> Estimate:
    model_sigma, sizes = scene.settings.refinement.model_sigma, scene.settings.refinement.patch_sizes
    if start.view.table.phase_stepped:  # the photographs measure that light, so it needs no tracing
        w, ambient = start.w, measure_ambient(start.view, start.linearised(), start.ambient)
        scale = measure_noise_scale(start.view, w, ambient, model_sigma)
    else:
        w, ambient, scale = _trace(scene, start, progress)
    for _ in range(_FINE_STEPS):
        progress.check()
        estimate = gauss_newton_step(start.view, w, ambient, model_sigma, degree=3, sizes=sizes, scale=scale)
        w = estimate.w
    progress.report(_TASK, 1, 1)
    return replace(estimate, subsurface=OPAQUE if ambient.roughness else start.subsurface)


def _trace(scene: Scene, start: Estimate, progress: Progress) -> tuple[np.ndarray, Ambient, NoiseScale]:
    view = scene.view_of_pixels(start.view.window, scene.binning)
    first_w, bounced = bin_pixels(start.w, scene.binning), bin_pixels(start.ambient.bounced, scene.binning)
    surface, seen_share = LitSurface(view, first_w), (1 - bounced).clip(0, 1)
    metal = detect_metal(surface, seen_share) if surface.facing_others.any() else None
    w, ambient = _alternate(scene, surface, metal, progress)

    plain = replace(ambient, tint=ambient.without_offsets().tint).enlarged(WHOLE, scene.binning)
    ambient = ambient.enlarged(WHOLE, scene.binning)
    w = start.w + enlarge(np.nan_to_num(w - first_w), scene.binning) if metal else start.w
    # The offsets take up some of the noise that neighbours share, but not the part of it that passes for depth.
    model_sigma = scene.settings.refinement.model_sigma
    scale, max_scale = parallel_map(
        lambda light: measure_noise_scale(start.view, w, light, model_sigma), (ambient, plain)
    )
    return w, ambient, scale._replace(correlation=(scale.correlation * max_scale.correlation) ** 0.5)


def _alternate(
    scene: Scene, surface: LitSurface, metal: Metal | None, progress: Progress
) -> tuple[np.ndarray, Ambient]:
    """Fit the light and the surface by turns, on binned pixels."""
    view, w, ambient = surface.view, surface.w, Ambient.none(surface.view)
    sure = erode(np.isfinite(w), RIM)
    bounce = trace_metal(surface, metal) if metal else trace_bounce(surface, glaze=False)
    for step in range(_ROUNDS):
        progress.report(_TASK, step, _ROUNDS + _FINE_STEPS)
        if step:
            w = gauss_newton_step(view, w, ambient, scene.settings.refinement.model_sigma).w
        if metal and step == _RETRACING_ROUND:
            bounce = trace_metal(LitSurface(view, w), metal)
        elif not metal and step == _RETRACING_ROUND and _has_strong_interreflection(bounce.sources[0].share, surface):
            bounce = trace_bounce(LitSurface(view, w))
        robust_weight = Linearisation.of(view, w, ambient, _MODEL_SIGMA if step else _FIRST_MODEL_SIGMA).robust_weight
        ambient = fit_ambient(view, w, robust_weight, sure, ambient, scene.settings.light, bounce)
    return w, replace(ambient, roughness=bounce.roughness, stray_terms=fitted_light_terms(view, ambient, bounce))


def _has_strong_interreflection(share: np.ndarray, surface: LitSurface) -> bool:
    return bool(
        np.count_nonzero(share[surface.facing_others] > _MIN_BOUNCED) > _MIN_BOUNCED_AREA * surface.present.sum()
    )
