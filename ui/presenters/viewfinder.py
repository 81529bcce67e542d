"""A live view that exposes itself, and judges what it sees."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.exposure import brightest_channel, linearise
from nelu3d.scanner.acquisition.focusing import needs_focusing
from nelu3d.scanner.acquisition.live import LiveView, render_for_display
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.scanner import Scanner
from nelu3d.ui.presenters.checks import Check

_LEVEL_CHANGE = 0.08  # of the sensor's range, before the live view exposes again
_STILL_SHARE = 0.002  # of the image's width
_AMBER = (240, 184, 76)
_NEAR_BEST_FOCUS = 0.85
_MAX_BLUR_PX, _MAX_BLUR_SHARE = 2.0, 0.001  # whichever is more: the share is of the image's width
_MIN_MATCHED, _MIN_UNMATCHED = 0.002, 0.02  # of the image
_OUTSIDE_SHARE = 0.05  # of what matched
_CHANGED_LEVELS, _CHANGED_SHARE = 12, 0.002  # of 255, and of the image


@dataclass(frozen=True, eq=False)
class Look:
    view: LiveView
    picture: np.ndarray
    exposure: Check
    best_focus: float  # the sharpest that the board has been
    board_is_still: bool
    needs_focusing: bool  # the lens has a motor, and has not been focused with it
    placing: Check | None  # of a part in the volume

    @property
    def board(self) -> Check:
        if self.view.corners:
            return Check(True, f"The board is found: {len(self.view.corners.ids)} corners")
        return Check(False, "The board is not found", "It must be lit, sharp and mostly in view.")

    @property
    def advice(self) -> Check | None:
        """Return what matters most before a scan."""
        return self.placing if self.exposure.ok else self.exposure

    @property
    def histogram(self) -> np.ndarray:
        """Return the share of the pixels at each of 50 levels from black to clipping. The last are clipped."""
        levels = linearise(brightest_channel(self.view.frame[::4, ::4]), self.view.camera)
        return np.histogram(levels.clip(0, 1), 50, (0, 1))[0] / levels.size

    @property
    def focus_share(self) -> float:
        return min(self.view.focus / self.best_focus, 1) if self.best_focus else 0

    @property
    def focus(self) -> Check:
        corners, max_blur_px = self.view.corners, max(_MAX_BLUR_PX, _MAX_BLUR_SHARE * self.view.frame.shape[1])
        if self.needs_focusing:
            return Check(False, "Not focused yet", OperatorAction.FOCUS)
        if corners and corners.blur_px <= max_blur_px and self.focus_share >= _NEAR_BEST_FOCUS:
            return Check(True, f"In focus: edges blur by {corners.blur_px:.1f} px")
        return Check(False, "Not in focus", "Turn the ring past the best point, and back until the bar is full.")


class Viewfinder:
    """A viewfinder takes successive looks through one scanner."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._exposed_level = -1.0
        self._exposure = Check(False, "")
        self._best_focus = 0.0
        self._last: LiveView | None = None
        self._placing = PlacingWatch(scanner)

    def is_live(self) -> bool:
        """Return whether the camera streams. If not, each look releases a shutter, and must be asked for."""
        with self._scanner.guard.looking(None):
            return self._scanner.guard.devices.camera.info.live

    def look(self, progress: Progress, find_board: bool, volume: CalibrationSummary | None = None) -> Look:
        view = self._scanner.live(progress, find_board)
        if abs(view.brightness.level - self._exposed_level) > _LEVEL_CHANGE or not self._exposure.ok:
            exposure = self._scanner.auto_expose(progress)
            view = self._scanner.live(progress, find_board)
            self._exposed_level = view.brightness.level
            good = Check(True, f"Exposed for {exposure.exposure_us / 1000:.3g} ms, without clipping")
            self._exposure = (
                Check(False, "The exposure is not right", problem.text) if (problem := exposure.problem) else good
            )
        if view.corners and self._exposure.ok:
            self._best_focus = max(self._best_focus, view.focus)
        still, self._last = self._last is not None and _board_is_still(self._last, view), view
        with self._scanner.guard.looking(progress):
            unfocused = needs_focusing(self._scanner.photographer)
        placing = self._placing.judge(view, progress) if volume and view.camera.live and self._exposure.ok else None
        return Look(view, view.picture(volume=volume), self._exposure, self._best_focus, still, unfocused, placing)


def draw_outline(view: LiveView, outline_px: np.ndarray) -> np.ndarray:
    """Draw the view's picture, with an amber outline of where the board is wanted."""
    picture = view.picture()
    corners = np.rint(outline_px * picture.shape[1] / view.frame.shape[1]).astype(np.int32)
    return cv2.polylines(picture, [corners], True, _AMBER, 4, cv2.LINE_AA)


def _board_is_still(before: LiveView, now: LiveView) -> bool:
    if not (before.corners and now.corners):
        return False
    _, then, here = np.intersect1d(before.corners.ids, now.corners.ids, return_indices=True)
    moved_px = np.linalg.norm(before.corners.pixels[then] - now.corners.pixels[here], axis=1)
    return len(here) > 0 and bool(np.median(moved_px) < _STILL_SHARE * now.frame.shape[1])


class PlacingWatch:
    """This tells whether a part stands too near or too far, from one capture each time that it is set down."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._last: np.ndarray | None = None
        self._judged: tuple[np.ndarray, Check | None] | None = None

    def judge(self, view: LiveView, progress: Progress) -> Check | None:
        """Return None while something moves, and for an empty bench."""
        now = cv2.blur(render_for_display(view.frame, view.camera, 96), (3, 3))
        before, self._last = self._last, now
        if self._judged and _alike(self._judged[0], now):
            return self._judged[1]
        if before is None or not _alike(before, now):
            return None
        self._judged = now, check_range(self._scanner, progress)
        return self._judged[1]


def check_range(scanner: Scanner, progress: Progress) -> Check | None:
    from nelu3d.reconstruction.range_finding import find_range

    try:
        kept = scanner.usable_calibration()
        with scanner.guard.looking(progress) as held:
            capture = scanner.photographer.take(held).capture
        found = find_range(replace(capture, empty=kept.empty()), kept.loaded())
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
