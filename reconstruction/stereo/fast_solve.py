"""The fast solve searches on binned pixels, fits the ambient light, screens, and finishes at full resolution."""

from dataclasses import replace

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.numerics import refusing_breakdown
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.ambient import Ambient, Bounce
from nelu3d.reconstruction.image_formation.estimate import Estimate, measure_noise_scale
from nelu3d.reconstruction.image_formation.fading import Fading, measure_edge_variance_px
from nelu3d.reconstruction.image_formation.linearisation import Linearisation, continue_surfaces
from nelu3d.reconstruction.image_formation.model_errors import fitted_light_terms
from nelu3d.reconstruction.observations.contrast import find_shadows
from nelu3d.reconstruction.observations.neighbourhoods import dilate
from nelu3d.reconstruction.observations.normalised import Observations, Window
from nelu3d.reconstruction.observations.scene import Scene, bounds, within
from nelu3d.reconstruction.observations.status import PixelStatus, mark_dropped, nothing_measured
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.settings import Settings
from nelu3d.reconstruction.stereo.ambient_fit import fit_ambient, measure_ambient
from nelu3d.reconstruction.stereo.frame_faults import BlendedFrame, require_same_response, require_sound_frames
from nelu3d.reconstruction.stereo.matching import match
from nelu3d.reconstruction.stereo.screening import SURE_UNIQUENESS, screen_matches, was_there_before
from nelu3d.reconstruction.stereo.smoothing import gauss_newton_step
from nelu3d.reconstruction.stereo.subsurface import Spread, find_spread

_TASK = "Finding the surface"
_MIN_PEDESTAL = 0.015  # of the signal; the ambient light takes care of less
_MAX_DEFOCUS = 0.5  # over the calibrated blur's variance; with more, the scan is solved again
_MIN_CAMERA_SHARE = 0.4  # of the defocus that the flash's edges must show, or else it is the projector's
_COARSE_MARGIN = 0.03  # of the volume; the exact cut is made at full resolution


@refusing_breakdown(_TASK)
def fast_solve(scene: Scene, progress: Progress) -> tuple[Scene, Estimate]:
    """Return the scene, narrowed to what matched, and the surface there at full resolution.

    If the rig turns out to have lost focus, it is solved again with that blur.
    """
    narrowed, estimate = _solve(scene, progress)
    spread, calibrated = measure_spread(narrowed, estimate), scene.calibration.blur_variance_px
    if (defocus := spread.defocus_variance_px) > _MAX_DEFOCUS * calibrated:
        camera = measure_edge_variance_px(estimate.view.observations.signal) - calibrated > _MIN_CAMERA_SHARE * defocus
        if camera or estimate.view.table.phase_stepped:  # a few patterns are believed only if the flash agrees
            narrowed, estimate = _solve(scene.defocused(defocus, camera), progress)
    return narrowed, replace(estimate, subsurface=spread.subsurface)


def _solve(scene: Scene, progress: Progress) -> tuple[Scene, Estimate]:
    progress.report(_TASK, 0, 3)
    window, view = scene.to_search()
    shadow = find_shadows(view, scene.status[window] == PixelStatus.measured) & (not view.table.phase_stepped)
    scene = scene.with_status(window, mark_dropped(scene.status[window], shadow, PixelStatus.too_dark))
    lit = scene.status[window] == PixelStatus.measured
    w, uniqueness = match(view, lit, scene.settings.search, scene.object_only)
    progress.report(_TASK, 1, 3)
    coarse = minimise_alternately(scene, view, w, uniqueness > SURE_UNIQUENESS, progress)
    status = screen_search(scene, coarse, uniqueness, scene.status[window])
    _require_sound(scene, coarse, uniqueness, status, lit)
    progress.report(_TASK, 2, 3)
    part, w, gradient = crop_to_measured(coarse, status)
    ambient = coarse.ambient.enlarged(part, view.binning)
    estimate = upsample_surface(scene.view(within(window, part), 1), w, gradient, ambient, scene.settings)
    progress.report(_TASK, 3, 3)
    return scene.with_status(window, status), estimate


def minimise_alternately(
    scene: Scene,
    view: View,
    w: np.ndarray,
    sure: np.ndarray,
    progress: Progress,
    model_sigmas: tuple[float, ...] = (),
    bounce: Bounce | None = None,
) -> Estimate:
    """Fit the ambient light and the surface by turns. The light is judged by the `sure` pixels in the volume."""
    refinement, depth_mm = scene.settings.refinement, view.table.light_rays.depth_mm(view.rays, w)
    sure, ambient = scene.calibration.volume.contains(view.rays, depth_mm) & sure, Ambient.none(view)
    for model_sigma in model_sigmas or (*refinement.rough_model_sigmas, refinement.model_sigma):
        progress.check()
        seen = Linearisation.of(view, w, ambient, model_sigma)
        if view.table.phase_stepped:
            ambient = measure_ambient(view, seen, ambient)
        else:
            ambient = fit_ambient(view, w, seen.robust_weight, sure, ambient, scene.settings.light, bounce)
        estimate = gauss_newton_step(view, w, ambient, max(0.4 * model_sigma, refinement.model_sigma))
        w = estimate.w
    if view.table.phase_stepped:
        return estimate
    return replace(estimate, ambient=replace(ambient, stray_terms=fitted_light_terms(view, ambient, bounce)))


def screen_search(scene: Scene, coarse: Estimate, uniqueness: np.ndarray, status_so_far: np.ndarray) -> np.ndarray:
    """Screen a coarse surface, and return the status of each of its binned pixels."""
    view, lit = coarse.view, status_so_far == PixelStatus.measured
    status = screen_matches(coarse, uniqueness, lit, scene.settings.screening)
    inside = scene.volume.contains(view.rays, coarse.depth_mm(), _COARSE_MARGIN)
    status = mark_dropped(status, ~inside, PixelStatus.outside_the_volume)
    capture, calibration = scene.solved if scene.solved[0].empty else (scene.capture, scene.calibration)
    if capture.empty is not None:
        then = View.of(capture.empty, scene.noise, calibration, view.window, view.binning)
        now = Observations.of(capture, scene.noise, view.window, view.binning) if scene.fine else view.observations
        known = status_so_far == PixelStatus.in_the_empty_scene
        status[was_there_before(coarse, now, then, known, scene.settings.background)] = PixelStatus.in_the_empty_scene
    return np.where(lit, status, status_so_far)


def _require_sound(scene: Scene, coarse: Estimate, uniqueness: np.ndarray, status: np.ndarray, lit: np.ndarray) -> None:
    """Look for a faulty frame in what was measured, or failing that in what was nearly matched."""
    measured, max_gamma_change = status == PixelStatus.measured, scene.settings.refinement.most_gamma_change
    verified = bool(measured.any())
    judged = measured if verified else uniqueness > SURE_UNIQUENESS
    first = len(scene.capture.patterns) if scene.fine else 0
    numbers = range(first, first + len(scene.solved[0].patterns))
    require_sound_frames(coarse.view, np.where(judged, coarse.w, np.nan), numbers, max_gamma_change, verified)
    if not verified:
        raise nothing_measured(status[lit])
    require_same_response(coarse.view, coarse.ambient.gamma_change, max_gamma_change)


def crop_to_measured(coarse: Estimate, status: np.ndarray) -> tuple[Window, np.ndarray, np.ndarray]:
    """Return the window on `status` that holds what was measured, and w and its gradient there."""
    kept = status == PixelStatus.measured
    part = bounds(kept)
    # The wall behind an edge is offered too, so that the pixels along the edge can choose their side.
    near = dilate(kept, 3)
    offered = np.where(kept | (near & (status == PixelStatus.outside_the_volume)), coarse.w, np.nan)
    return part, offered[part].copy(), coarse.gradient[part].copy()


def upsample_surface(
    view: View, coarse_w: np.ndarray, gradient: np.ndarray, ambient: Ambient, settings: Settings
) -> Estimate:
    w = continue_surfaces(view, coarse_w, gradient, ambient)
    w[view.observations.signal_to_noise < settings.observations.least_pixel_signal_to_noise] = np.nan
    model_sigma = settings.refinement.model_sigma
    scale = measure_noise_scale(view, w, ambient, model_sigma)
    return gauss_newton_step(view, w, ambient, model_sigma, scale=scale)


def measure_spread(scene: Scene, estimate: Estimate) -> Spread:
    inside = scene.volume.contains(estimate.view.rays, estimate.depth_mm(), _COARSE_MARGIN)
    estimate = replace(estimate, w=np.where(inside, estimate.w, np.nan))  # a wall behind is out of focus anyway
    window = estimate.view.window
    coarse = View.of(scene.capture, scene.noise, scene.calibration, window, 1) if scene.fine else None
    fading = Fading.of(estimate.through_lens(scene.solved[1]) if estimate.view.table.phase_stepped else estimate)
    return find_spread(estimate, fading, coarse, scene.settings.light)


def require_unblended(capture: Capture, calibration: Calibration, progress: Progress, settings: Settings) -> None:
    """Refuse a blended frame. This is for a capture that is to be refused anyway, in case that is the real cause."""
    try:
        fast_solve(Scene.of(replace(capture, empty=None), calibration, settings=settings), progress)
    except BlendedFrame:
        raise
    except Refusal:
        return


@refusing_breakdown(_TASK)
def fit_black_level(scene: Scene, progress: Progress) -> Capture:
    """Return the scene's capture, with the level of its missing black frame found by a first, rough solve."""
    window, view = scene.to_search()
    lit = scene.status[window] == PixelStatus.measured
    w, uniqueness = match(view, lit, scene.settings.search)
    level = minimise_alternately(scene, view, w, uniqueness > SURE_UNIQUENESS, progress).ambient.pedestal
    if level < _MIN_PEDESTAL * np.median(view.observations.signal[lit]):
        return scene.capture

    def levelled(capture: Capture) -> Capture:
        info = capture.info.model_copy(update={"black_level": round(level)})
        return replace(capture, info=info, empty=capture.empty and levelled(capture.empty))

    return levelled(scene.capture)
