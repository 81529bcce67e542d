"""A warm start moves the last frame's surface onto this frame's photographs."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.compute.numerics import refusing_breakdown
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.bounce import trace_bounce
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.linearisation import Linearisation, continue_surfaces
from nelu3d.reconstruction.image_formation.lit_surface import LitSurface
from nelu3d.reconstruction.meshing.measuring import Light, measure
from nelu3d.reconstruction.meshing.scan_result import finish
from nelu3d.reconstruction.observations.neighbourhoods import dilate, erode
from nelu3d.reconstruction.observations.normalised import WHOLE, Window
from nelu3d.reconstruction.observations.scene import Scene, magnify, within
from nelu3d.reconstruction.observations.status import PixelStatus, mark_dropped
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.sdf.single_view import optimise_view
from nelu3d.reconstruction.settings import DEFAULTS, Method, Settings
from nelu3d.reconstruction.stereo.fast_solve import (
    crop_to_measured,
    measure_spread,
    minimise_alternately,
    screen_search,
    upsample_surface,
)
from nelu3d.reconstruction.stereo.frame_faults import require_same_response
from nelu3d.reconstruction.stereo.interreflection import RIM
from nelu3d.reconstruction.stereo.matching import match
from nelu3d.reconstruction.stereo.smoothing import gauss_newton_step

_MIN_COARSE_SIGNAL_TO_NOISE = 10.0  # binned again, the room's light in a shadow would pass for lit
_REACH = 3  # coarse pixels by which a surface may grow in one frame
_MIN_NEW = 20  # coarse pixels
_OPAQUE = Light()
_SAME_SURFACE = 2.0  # steps of the search


class LostTrack(Exception):
    """This frame needs a cold solve, and the message says why."""


class Follower:
    def __init__(
        self, calibration: Calibration, method: Method, device: str, extrapolate: bool, settings: Settings = DEFAULTS
    ) -> None:
        self._calibration, self._method, self._device = calibration, method, device
        self._extrapolate, self._settings = extrapolate, settings
        self._offered: np.ndarray | None = None

    @refusing_breakdown("Following the surface")
    def follow(
        self,
        capture: Capture,
        last_depth_mm: np.ndarray,
        flash_variance: np.ndarray | None = None,
        last_light: Light = _OPAQUE,
    ) -> Result:
        """Solve a frame from `last_depth_mm`, the last frame's depth map with each pixel moved to where it now is.

        `flash_variance` is what moving the flash to the moment of the pattern has added, as a share of it.
        """
        if last_light.metal_roughness:
            raise LostTrack("a metal needs the full solve")
        if last_light.defocus_px:
            raise LostTrack("a rig that has lost focus needs the full solve")
        binning = 2 * self._calibration.binning  # coarse pixels, which make the search cost a quarter
        scene = Scene.of(capture, self._calibration, self._extrapolate, self._settings, binning)
        if scene.solved[1].table.phase_stepped:  # coarse pixels would not resolve the waves
            raise LostTrack("fine waves need the full solve")
        window, view = scene.to_search()
        dark = view.observations.signal_to_noise < _MIN_COARSE_SIGNAL_TO_NOISE
        last_mm = last_depth_mm[binning // 2 :: binning, binning // 2 :: binning]
        last_w = view.table.light_rays.w_at(view.rays, last_mm[window])
        status = mark_dropped(scene.status[window], dark, PixelStatus.too_dark)
        w, uniqueness, followed = cross_check(scene, view, status == PixelStatus.measured, last_w)
        rough = gauss_newton_step(view, w, Ambient.none(view), 0.4 * scene.settings.search.model_sigma)
        status = screen_search(scene, rough, uniqueness, status)
        followed &= status == PixelStatus.measured
        # Coarse pixels on a rim mix two surfaces and fail, but the fine ones there are recovered.
        self._require_little_lost(dilate(followed, 1) & np.isfinite(last_w), last_mm)
        new = (status == PixelStatus.measured) & ~dilate(followed, _REACH)
        self._require_nothing_new(new, window, scene.status.shape)
        status = mark_dropped(status, new, PixelStatus.ambiguous)

        part, w, gradient = crop_to_measured(rough, status)
        refined = self._refine(scene, magnify(within(window, part), binning), w, gradient, flash_variance)
        if last_light.scattering_length_mm:
            refined = replace(refined, subsurface=measure_spread(scene, refined).subsurface)
        if self._method is Method.sdf:
            refined = optimise_view(refined, scene.calibration, self._settings.sequence.sdf, self._device, Progress())
        scene = scene.with_status(window, status)
        result = finish(scene, measure(scene, refined), Method.preview)
        self._require_little_lost(np.isfinite(result.depth_mm), last_depth_mm)
        return replace(result, report=result.report | {"method": "warm"})

    def _require_little_lost(self, now: np.ndarray, last_mm: np.ndarray) -> None:
        if not np.count_nonzero(now) > (1 - self._settings.sequence.most_lost) * np.count_nonzero(np.isfinite(last_mm)):
            raise LostTrack("the last surface no longer fits")

    def _require_nothing_new(self, new_in_window: np.ndarray, window: Window, shape: tuple[int, ...]) -> None:
        """Give up on new surface, which only a cold solve admits. What one has just declined is not offered again."""
        new = np.zeros(shape, bool)
        new[window] = new_in_window
        offered = np.zeros_like(new) if self._offered is None else self._offered & dilate(new, _REACH)
        appeared = np.count_nonzero(new & ~dilate(offered, _REACH)) >= _MIN_NEW
        self._offered = new if appeared else offered
        if appeared:
            raise LostTrack("new surface appeared")

    def _refine(
        self, scene: Scene, pixels: Window, rough_w: np.ndarray, gradient: np.ndarray, flash_variance: np.ndarray | None
    ) -> Estimate:
        """Refine the surface. Ambient light is fitted afresh, since if handed on it learns to hide errors in depth."""

        @cache
        def view_at(binning: int) -> View:
            view = scene.view_of_pixels(pixels, binning)
            if flash_variance is None:
                return view
            gain_variance = view.observations.gain_variance + bin_pixels(flash_variance[pixels], binning)
            return replace(view, observations=replace(view.observations, gain_variance=gain_variance))

        view, model_sigmas = view_at(self._calibration.binning), self._settings.sequence.model_sigmas
        w = continue_surfaces(view, rough_w, gradient, Ambient.none(view))
        sure = erode(np.isfinite(w), RIM)
        bounce = trace_bounce(LitSurface(view, w), glaze=False)
        coarse = minimise_alternately(scene, view, w, sure, Progress(), model_sigmas, bounce)
        require_same_response(view, coarse.ambient.gamma_change, self._settings.refinement.most_gamma_change)
        ambient = coarse.ambient.enlarged(WHOLE, view.binning)
        return upsample_surface(view_at(1), coarse.w, coarse.gradient, ambient, self._settings)


def cross_check(scene: Scene, view: View, lit: np.ndarray, last_w: np.ndarray) -> tuple[np.ndarray, ...]:
    """Choose between the last frame's surface and a new search. Returns w, its uniqueness, and where it is the last."""
    found, uniqueness = match(view, lit, scene.settings.search)
    no_ambient, model_sigma = Ambient.none(view), scene.settings.search.model_sigma

    def linearised(w: np.ndarray) -> Linearisation:
        return Linearisation.of(view, w, no_ambient, model_sigma)

    ours, theirs = linearised(linearised(linearised(np.where(lit, last_w, np.nan)).w).w), linearised(found)
    differs = np.abs(ours.w - found) > _SAME_SURFACE * view.binning
    worse = (ours.misfit - theirs.misfit) * (differs & np.isfinite(theirs.w))
    followed = np.isfinite(ours.w) & ~(differs & (cv2.blur(worse, (5, 5)) >= 0))  # a tie goes to the search
    return np.where(followed, ours.w, found), np.where(followed, np.float32(1), uniqueness), followed
