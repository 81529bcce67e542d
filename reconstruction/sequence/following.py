"""A warm frame: the last frame's surface, moved onto this frame's photographs."""

from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.light.projector_response import require_same_response
from nelu3d.reconstruction.meshing.finishing import finish
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.meshing.screening import PixelStatus
from nelu3d.reconstruction.methods import Method
from nelu3d.reconstruction.observations.normalised import WHOLE, Window
from nelu3d.reconstruction.observations.scene import Scene, magnified, within
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.refinement.linearisation import continue_surfaces
from nelu3d.reconstruction.sequence.witness import coarser, cross_examine
from nelu3d.reconstruction.stereo.fast_solve import at_full_resolution, kept_part, settle

from nelu3d.core.capture import Capture
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result

_COLOUR_ERRORS = 0.015, 0.004  # two rounds are enough from so good a start
_LEAST_COARSE_SIGNAL_TO_NOISE = 10.0  # four readings in one would let the room's light in a shadow pass for lit
_REACH = 3  # coarse readings by which a surface may grow in one frame
_LEAST_NEW = 20  # coarse readings
_MOST_LOST = 0.15


class LostTrack(Exception):
    """This frame needs a cold solve, and the message says why."""


class Follower:
    def __init__(self, calibration: Calibration, extrapolate: bool) -> None:
        self._calibration, self._coarse, self._extrapolate = calibration, coarser(calibration), extrapolate
        self._offered: np.ndarray | None = None

    def follow(self, capture: Capture, last_depth_mm: np.ndarray) -> Result:
        """`last_depth_mm` is the last frame's depth map, with each pixel moved to where it now is."""
        scene, binning = Scene.of(capture, self._coarse, self._extrapolate), self._coarse.binning
        window, view = scene.to_search()
        fate = scene.fate[window]
        fate[(fate == PixelStatus.measured) & (view.readings.signal_to_noise < _LEAST_COARSE_SIGNAL_TO_NOISE)] = (
            PixelStatus.too_dark
        )
        last_mm = last_depth_mm[binning // 2 :: binning, binning // 2 :: binning]
        last_w = view.table.light_rays.w_at(view.rays, last_mm[window])
        rough, fate[:], followed = cross_examine(scene, view, fate, last_w)
        followed &= fate == PixelStatus.measured
        _require_most(followed, last_mm)
        self._leave_out_the_new(scene.fate, window, followed)

        part, w, gradient = kept_part(rough, fate)
        refined = self._refined(scene, magnified(within(window, part), binning), w, gradient)
        result = finish(scene, measure(scene, refined), Method.preview)
        _require_most(np.isfinite(result.depth_mm), last_depth_mm)
        return replace(result, report=result.report | {"method": "warm"})

    def _leave_out_the_new(self, fate: np.ndarray, window: Window, followed: np.ndarray) -> None:
        """Only a cold solve admits new surface. What one has just declined is not offered to it again."""
        new = np.zeros(fate.shape, bool)
        new[window] = (fate[window] == PixelStatus.measured) & ~_grown(followed, _REACH)
        offered = np.zeros_like(new) if self._offered is None else self._offered & _grown(new, _REACH)
        appeared = np.count_nonzero(new & ~_grown(offered, _REACH)) >= _LEAST_NEW
        self._offered = new if appeared else offered
        if appeared:
            raise LostTrack("new surface appeared")
        fate[new] = PixelStatus.ambiguous

    def _refined(self, scene: Scene, pixels: Window, rough_w: np.ndarray, gradient: np.ndarray) -> Estimate:
        """The ambient light is fitted afresh: handed on from frame to frame, it learns to hide errors in depth."""
        view_at = cache(partial(View.of, scene.capture, scene.noise, self._calibration, pixels))
        view = view_at(self._calibration.binning)
        w = continue_surfaces(view, rough_w, gradient, Ambient.none(view))
        binned = settle(scene, view, w, np.isfinite(w), Progress(), _COLOUR_ERRORS)
        require_same_response(binned.ambient)
        ambient = binned.ambient.enlarged(WHOLE, view.binning)
        return at_full_resolution(view_at(1), binned.w, binned.gradient, ambient)


def _require_most(now: np.ndarray, last_mm: np.ndarray) -> None:
    if not np.count_nonzero(now) > (1 - _MOST_LOST) * np.count_nonzero(np.isfinite(last_mm)):
        raise LostTrack("the last surface no longer fits")


def _grown(region: np.ndarray, readings: int) -> np.ndarray:
    return cv2.dilate(region.view(np.uint8), None, iterations=readings).view(np.bool_)
