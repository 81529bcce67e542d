"""Frames are solved in turn. Each is corrected for motion, and starts from the last unless that no longer fits."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.origin import ANOTHER_CAMERA
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.compute.devices import require_device
from nelu3d.reconstruction.drift.following import check_drift
from nelu3d.reconstruction.drift.verdict import Drift
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.measuring import Light
from nelu3d.reconstruction.observations.same_rig import is_of_another_camera, with_shared_patterns
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.sequence.optical_flow import Flow
from nelu3d.reconstruction.sequence.warm_start import Follower, LostTrack
from nelu3d.reconstruction.settings import DEFAULTS, Method, Settings

_MOTION_UNKNOWN = "No neighbouring frame shows how things moved, so this one was solved as if it were still."


class Neighbour(NamedTuple):
    capture: Capture
    share: float | None  # of the way from a frame's flash to this one, at which its pattern was shown; None if unknown


class Solver:
    def __init__(
        self,
        calibration: Calibration,
        method: Method,
        device: str,
        extrapolate: bool,
        warm: bool,
        settings: Settings = DEFAULTS,
    ) -> None:
        require_device(device)  # a wrong name is no fault of any one frame
        self._calibration, self._method, self._device, self._extrapolate = calibration, method, device, extrapolate
        self._settings = settings
        self._warm = warm and method not in (Method.lookup, Method.paper)  # those are there to be compared with
        self._follower: Follower | None = None
        self._drift: Drift | None = None
        self._warnings: list[str] = []
        self._last: tuple[Capture, Result] | None = None

    def solve(
        self, capture: Capture, before: Neighbour | None, after: Callable[[], Neighbour | None], progress: Progress
    ) -> Result:
        """Solve the next frame. `after` is called only if the frame before does not show how things move."""
        last, self._last = self._last, None
        drift = self._drift or self._start(capture)
        before = before if _alike(capture, before) else None
        linear, earlier = self._calibration.response.linearise(capture), self._linearise(before)
        motion = Flow.between(linear, earlier.capture.white) if earlier else None
        offer, share = _choose_offer(linear, earlier, motion, lambda: self._linearise(after()))
        steadied = offer.motion.warp_flash(linear, offer.share) if offer else linear
        result, notes = None, dict[str, str | float](start="cold")
        if self._follower and last and before and before.capture is last[0]:
            try:
                last_mm = motion.carry(last[1].depth_mm) if motion else last[1].depth_mm
                flash_variance = offer.motion.flash_variance(linear, offer.share) if offer else None
                reported = last[1].report["light"]
                light = Light(**{name: found for name, found in reported.items() if name in Light._fields})
                result = self._follower.follow(drift.relit(steadied), last_mm, flash_variance, light)
                notes["start"] = "warm"
            except (LostTrack, Refusal) as reason:  # only a cold solve may refuse a frame
                notes["lost_track"] = str(reason)
        result = result or reconstruct(
            steadied,
            self._calibration,
            self._method,
            progress,
            device=self._device,
            extrapolate=self._extrapolate,
            settings=self._settings,
            drift=drift,
        )
        self._last = capture, result
        warnings = [*result.report["warnings"], *self._warnings, *([_MOTION_UNKNOWN] if share is None else [])]
        notes |= {"flash_moved_frames": round(share or 0, 3)}
        return replace(result, report=result.report | {"sequence": notes, "drift": drift.report, "warnings": warnings})

    def _linearise(self, neighbour: Neighbour | None) -> Neighbour | None:
        """Linearise a neighbour, since flashes are blended as light and not as stored values."""
        return neighbour and neighbour._replace(capture=self._calibration.response.linearise(neighbour.capture))

    def _start(self, capture: Capture) -> Drift:
        """Check the rig once, since a sequence is soon over. A warped flash would have lost the sensor's grain."""
        self._warnings = [ANOTHER_CAMERA] * is_of_another_camera(capture, self._calibration)
        self._drift = check_drift(capture, self._calibration)
        self._calibration = with_shared_patterns(capture, self._drift.corrected(self._calibration))[1]
        if self._warm:
            self._follower = Follower(self._calibration, self._method, self._device, self._extrapolate, self._settings)
        return self._drift


def _alike(capture: Capture, other: Neighbour | None) -> bool:
    def settings(one: Capture) -> tuple:
        return one.white.shape, one.white.dtype, one.info.exposure_us, one.info.gain_db

    return other is not None and settings(capture) == settings(other.capture)


def _choose_offer(
    capture: Capture, before: Neighbour | None, motion: Flow | None, after: Callable[[], Neighbour | None]
) -> "tuple[_Offer | None, float | None]":
    """Choose the flow that takes the flash to its pattern's moment, if any, and say how far back that is, if known."""
    if len(capture.patterns) > 1 or capture.brackets or (before and not motion):
        return None, 0.0  # nothing moved, or there are more images than one flow could put in register
    offers = [_offer(capture, before, motion, 1)] if before and motion else []
    if not (motion and motion.explained):
        later = after()
        later = later if _alike(capture, later) else None
        if not (before or later):
            return None, None
        if later and (onward := Flow.between(capture, later.capture.white)):
            offers.append(_offer(capture, later, onward, -1))
    best = next((offer for offer in offers if offer.motion.explained), None)
    if offers and not best:
        gains = [np.divide(*offer.motion.fringes(capture, np.array([0, offer.share]))) for offer in offers]
        best = offers[int(np.argmax(gains))] if max(gains) > 1 else None
    if not best or not best.share:
        return None, 0.0
    return best, best.sense * best.share


class _Offer(NamedTuple):
    motion: Flow
    share: float
    sense: int  # 1 towards the past


def _offer(capture: Capture, neighbour: Neighbour, motion: Flow, sense: int) -> _Offer:
    return _Offer(motion, motion.estimate_share(capture) if neighbour.share is None else neighbour.share, sense)
