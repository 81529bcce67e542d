"""A warm frame: the last frame's surface, moved onto this frame's photographs."""

from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.compute.arithmetic import refusing_breakdown
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.light.frame_faults import require_same_response
from nelu3d.reconstruction.meshing.finishing import finish
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.methods import Method
from nelu3d.reconstruction.observations.normalised import WHOLE, Window
from nelu3d.reconstruction.observations.scene import Scene, magnified, within
from nelu3d.reconstruction.observations.status import PixelStatus, dropped
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.refinement.linearisation import continue_surfaces
from nelu3d.reconstruction.sequence.cross_check import cross_check
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.reconstruction.stereo.fast_solve import at_full_resolution, kept_part, minimise_alternately

_LEAST_COARSE_SIGNAL_TO_NOISE = 10.0  # binned again, the room's light in a shadow would pass for lit
_REACH = 3  # coarse pixels by which a surface may grow in one frame
_LEAST_NEW = 20  # coarse pixels


class LostTrack(Exception):
    """This frame needs a cold solve, and the message says why."""


class Follower:
    def __init__(self, calibration: Calibration, extrapolate: bool, settings: Settings = DEFAULTS) -> None:
        self._calibration, self._extrapolate, self._settings = calibration, extrapolate, settings
        self._offered: np.ndarray | None = None

    @refusing_breakdown("Following the surface")
    def follow(self, capture: Capture, last_depth_mm: np.ndarray) -> Result:
        """`last_depth_mm` is the last frame's depth map, with each pixel moved to where it now is."""
        binning = 2 * self._calibration.binning  # coarse pixels, which make the search cost a quarter
        scene = Scene.of(capture, self._calibration, self._extrapolate, self._settings, binning)
        window, view = scene.to_search()
        dark = view.observations.signal_to_noise < _LEAST_COARSE_SIGNAL_TO_NOISE
        last_mm = last_depth_mm[binning // 2 :: binning, binning // 2 :: binning]
        last_w = view.table.light_rays.w_at(view.rays, last_mm[window])
        rough, status, followed = cross_check(
            scene, view, dropped(scene.status[window], dark, PixelStatus.too_dark), last_w
        )
        followed &= status == PixelStatus.measured
        self._require_most(followed, last_mm)
        new = (status == PixelStatus.measured) & ~_grown(followed, _REACH)
        self._require_nothing_new(new, window, scene.status.shape)
        status = dropped(status, new, PixelStatus.ambiguous)

        part, w, gradient = kept_part(rough, status)
        refined = self._refined(scene, magnified(within(window, part), binning), w, gradient)
        scene = scene.with_status(window, status)
        result = finish(scene, measure(scene, refined), Method.preview)
        self._require_most(np.isfinite(result.depth_mm), last_depth_mm)
        return replace(result, report=result.report | {"method": "warm"})

    def _require_most(self, now: np.ndarray, last_mm: np.ndarray) -> None:
        if not np.count_nonzero(now) > (1 - self._settings.sequence.most_lost) * np.count_nonzero(np.isfinite(last_mm)):
            raise LostTrack("the last surface no longer fits")

    def _require_nothing_new(self, new_in_window: np.ndarray, window: Window, shape: tuple[int, ...]) -> None:
        """Only a cold solve admits new surface. What one has just declined is not offered to it again."""
        new = np.zeros(shape, bool)
        new[window] = new_in_window
        offered = np.zeros_like(new) if self._offered is None else self._offered & _grown(new, _REACH)
        appeared = np.count_nonzero(new & ~_grown(offered, _REACH)) >= _LEAST_NEW
        self._offered = new if appeared else offered
        if appeared:
            raise LostTrack("new surface appeared")

    def _refined(self, scene: Scene, pixels: Window, rough_w: np.ndarray, gradient: np.ndarray) -> Estimate:
        """The ambient light is fitted afresh: handed on from frame to frame, it learns to hide errors in depth."""
        view_at = cache(partial(View.of, scene.capture, scene.noise, self._calibration, pixels))
        view = view_at(self._calibration.binning)
        w = continue_surfaces(view, rough_w, gradient, Ambient.none(view))
        binned = minimise_alternately(scene, view, w, np.isfinite(w), Progress(), self._settings.sequence.model_sigmas)
        require_same_response(view, binned.ambient.gamma_change, self._settings.refinement.most_gamma_change)
        ambient = binned.ambient.enlarged(WHOLE, view.binning)
        return at_full_resolution(view_at(1), binned.w, binned.gradient, ambient, self._settings)


def _grown(region: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(region.view(np.uint8), None, iterations=pixels).view(np.bool_)
