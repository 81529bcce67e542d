"""The fast solve: search on binned pixels, polish with the ambient light, screen, and finish at full resolution."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from nelu3d.reconstruction.light.ambient import Ambient, fit_ambient
from nelu3d.reconstruction.light.projector_response import require_same_response
from nelu3d.reconstruction.meshing.measuring import nothing_measured
from nelu3d.reconstruction.meshing.screening import PixelStatus, screen_matches
from nelu3d.reconstruction.observations.empty_scene import was_there_before
from nelu3d.reconstruction.observations.normalised import Observations, Window
from nelu3d.reconstruction.observations.scene import Scene, bounds, within
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import COLOUR_ERROR, Estimate, polish
from nelu3d.reconstruction.refinement.linearisation import Linearisation, continue_surfaces
from nelu3d.reconstruction.stereo.matching import match

from nelu3d.core.capture import Capture
from nelu3d.core.progress import Progress

_TASK = "Finding the surface"
ROUGH_COLOUR_ERROR = 0.025  # while nothing is known of the ambient light
_COLOUR_ERRORS = (ROUGH_COLOUR_ERROR, 0.008, COLOUR_ERROR)  # allowed in each round, as the ambient light becomes known
_STEPS = len(_COLOUR_ERRORS) + 2
_SURE_LEAD = 0.5
_LEAST_PEDESTAL = 0.015  # of the signal; the ambient light takes care of less
_COARSE_MARGIN = 0.03  # of the volume; the exact cut is made at full resolution
_LEAST_PIXEL_SIGNAL_TO_NOISE = 2.5


def fast_solve(scene: Scene, progress: Progress, device: torch.device | None = None) -> Estimate:
    """The surface at full resolution. What is left out on the way is marked in `scene.fate`."""
    progress.report(_TASK, 0, _STEPS)
    window, view = scene.to_search()
    fate = scene.fate[window]
    lit = fate == PixelStatus.measured
    w, lead = match(view, lit, device, scene.object_only)
    coarse = settle(scene, view, w, lead > _SURE_LEAD, progress)
    fate[:] = screened(scene, coarse, lead, fate)
    if not (fate == PixelStatus.measured).any():
        raise nothing_measured(fate[lit])
    require_same_response(coarse.ambient)
    progress.report(_TASK, _STEPS - 1, _STEPS)
    part, w, gradient = kept_part(coarse, fate)
    ambient = coarse.ambient.enlarged(part, view.binning)
    estimate = at_full_resolution(scene.view(within(window, part), 1), w, gradient, ambient)
    progress.report(_TASK, _STEPS, _STEPS)
    return estimate


def with_room_light(scene: Scene, progress: Progress, device: torch.device | None = None) -> Capture:
    """The scene's capture, with the level of its missing black frame found by a first, rough solve."""
    window, view = scene.to_search()
    lit = scene.fate[window] == PixelStatus.measured
    w, lead = match(view, lit, device)
    level = settle(scene, view, w, lead > _SURE_LEAD, progress).ambient.pedestal
    if level < _LEAST_PEDESTAL * np.median(view.readings.signal[lit]):
        return scene.capture

    def levelled(capture: Capture) -> Capture:
        info = capture.info.model_copy(update={"black_level": round(level)})
        return replace(capture, info=info, empty=capture.empty and levelled(capture.empty))

    return levelled(scene.capture)


def settle(
    scene: Scene,
    view: View,
    w: np.ndarray,
    sure: np.ndarray,
    progress: Progress,
    colour_errors: tuple[float, ...] = _COLOUR_ERRORS,
) -> Estimate:
    """Fit the ambient light and the surface by turns. The light is judged by the `sure` readings in the volume."""
    depth_mm = view.table.light_rays.depth_mm(view.rays, w)
    sure, ambient = scene.calibration.volume.contains(view.rays, depth_mm) & sure, Ambient.none(view)
    for step, colour_error in enumerate(colour_errors):
        progress.report(_TASK, step + 1, _STEPS)
        ambient = fit_ambient(view, w, Linearisation.of(view, w, ambient, colour_error).trust, sure, ambient)
        estimate = polish(view, w, ambient, max(0.4 * colour_error, COLOUR_ERROR), settled=step > 1)
        w = estimate.w
    return estimate


def screened(scene: Scene, coarse: Estimate, lead: np.ndarray, fate_so_far: np.ndarray) -> np.ndarray:
    """The fate of each of its readings."""
    view, lit = coarse.view, fate_so_far == PixelStatus.measured
    fate = screen_matches(coarse, lead, lit)
    inside = scene.volume.contains(view.rays, coarse.depth_mm(), _COARSE_MARGIN)
    fate[(fate == PixelStatus.measured) & ~inside] = PixelStatus.outside_the_volume
    if scene.capture.empty is not None:
        then = Observations.of(scene.capture.empty, scene.noise, view.window, view.binning)
        fate[was_there_before(coarse, then, fate_so_far == PixelStatus.in_the_empty_scene)] = (
            PixelStatus.in_the_empty_scene
        )
    return np.where(lit, fate, fate_so_far)


def kept_part(coarse: Estimate, fate: np.ndarray) -> tuple[Window, np.ndarray, np.ndarray]:
    """The window on `fate` that holds what was measured, and w and its gradient there."""
    kept = fate == PixelStatus.measured
    part = bounds(kept)
    # The wall behind an edge is offered too, so that the pixels along the edge can choose their side.
    near = cv2.dilate(kept.view(np.uint8), None, iterations=3) > 0
    offered = np.where(kept | (near & (fate == PixelStatus.outside_the_volume)), coarse.w, np.nan)
    return part, offered[part].copy(), coarse.gradient[part].copy()


def at_full_resolution(view: View, coarse_w: np.ndarray, gradient: np.ndarray, ambient: Ambient) -> Estimate:
    w = continue_surfaces(view, coarse_w, gradient, ambient)
    w[view.readings.signal_to_noise < _LEAST_PIXEL_SIGNAL_TO_NOISE] = np.nan
    return polish(view, w, ambient, settled=False)
