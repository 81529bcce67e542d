"""Whether a part stands too near or too far. One capture of the patterns tells, each time that the part is set down."""

from dataclasses import replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner import offline
from nelu3d.scanner.acquisition.live import LiveView, for_display
from nelu3d.ui.presenters.checks import Check

if TYPE_CHECKING:
    from nelu3d.scanner.scanner import Scanner

_MIN_MATCHED, _MIN_UNMATCHED = 0.002, 0.02  # of the image
_OUTSIDE_SHARE = 0.05  # of what matched
_CHANGED_LEVELS, _CHANGED_SHARE = 12, 0.002  # of 255, and of the image


class PlacingWatch:
    def __init__(self, scanner: "Scanner") -> None:
        self._scanner = scanner
        self._last: np.ndarray | None = None
        self._judged: tuple[np.ndarray, Check | None] | None = None

    def judge(self, view: LiveView, progress: Progress) -> Check | None:
        """None while something moves, and for an empty bench."""
        now = cv2.blur(for_display(view.frame, view.camera, 96), (3, 3))
        before, self._last = self._last, now
        if self._judged and _alike(self._judged[0], now):
            return self._judged[1]
        if before is None or not _alike(before, now):
            return None
        self._judged = now, range_check(self._scanner, progress)
        return self._judged[1]


def range_check(scanner: "Scanner", progress: Progress) -> Check | None:
    from nelu3d.reconstruction.range_finding import find_range

    try:
        kept = scanner.usable_calibration()
        with scanner.guard.looking(progress) as held:
            capture = scanner.photographer.take(held).capture
        found = find_range(replace(capture, empty=kept.empty()), offline.loaded(kept.file, kept.summary.id))
    except DeviceError:
        raise
    except Refusal:  # an empty or dark bench; a scan would say which
        return None
    if (matched := found.near + found.inside + found.far) < _MIN_MATCHED:
        advice = "The part is far too near or too far, or it is too dark or shiny."
        return Check(False, "No depth is found", advice) if found.unmatched > _MIN_UNMATCHED else None
    near, far = found.near / matched, found.far / matched
    if min(near, far) > _OUTSIDE_SHARE:
        return Check(False, "Deeper than the volume", f"{near:.0%} of it is too near, and {far:.0%} too far.")
    if near > _OUTSIDE_SHARE:
        return Check(False, f"Too near: {near:.0%} of it", "Move it away from the camera.")
    if far > _OUTSIDE_SHARE:
        return Check(False, f"Too far: {far:.0%} of it", "Move it towards the camera.")
    return Check(True, "Neither too near nor too far")


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.mean(cv2.absdiff(first, second) > _CHANGED_LEVELS) < _CHANGED_SHARE)
