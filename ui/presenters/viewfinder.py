"""A live view that exposes itself, and judges what it sees."""

from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.exposure import Exposure, brightest_channel, linearise
from nelu3d.scanner.acquisition.focusing import needs_focusing
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.live_surface import LiveScan, SurfaceWatch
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


@dataclass(frozen=True, eq=False)
class Look:
    view: LiveView
    picture: np.ndarray
    exposure: Check
    best_focus: float = 0.0  # the sharpest that the board has been
    board_is_still: bool = False
    needs_focusing: bool = False  # the lens has a motor, and has not been focused with it
    placing: Check | None = None  # of a part in the volume
    changing: bool = False  # the part has moved since the last look, so the next should follow at once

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
        self._watch: SurfaceWatch | None = None
        self._watched = ""  # the calibration's id
        self._shown: tuple[LiveScan, Look] | None = None

    def is_live(self) -> bool:
        """Return whether the camera streams. If not, each look releases a shutter, and must be asked for."""
        with self._scanner.guard.looking(None):
            return self._scanner.guard.devices.camera.info.live

    def look(self, progress: Progress, find_board: bool, volume: CalibrationSummary | None = None) -> Look:
        """With a `volume`, and a camera that streams, it shows the surface of whatever stands there."""
        if volume and self.is_live() and (watch := self._watch_of(volume)):
            return self._look_at_surface(watch.look(progress), volume)
        view = self._scanner.live(progress, find_board)
        if abs(view.brightness.level - self._exposed_level) > _LEVEL_CHANGE or not self._exposure.ok:
            exposure = self._scanner.auto_expose(progress)
            view = self._scanner.live(progress, find_board)
            self._exposed_level = view.brightness.level
            self._exposure = _check_exposure(exposure)
        if view.corners and self._exposure.ok:
            self._best_focus = max(self._best_focus, view.focus)
        still, self._last = self._last is not None and _board_is_still(self._last, view), view
        with self._scanner.guard.looking(progress):
            unfocused = needs_focusing(self._scanner.photographer)
        return Look(view, view.picture(volume=volume), self._exposure, self._best_focus, still, unfocused)

    def _watch_of(self, volume: CalibrationSummary) -> SurfaceWatch | None:
        if self._watched != volume.id:
            self._watch, self._watched = None, volume.id
            with suppress(Refusal):  # the calibration is stale or damaged, which the page says
                self._watch = self._scanner.watch_surface()
        return self._watch

    def _look_at_surface(self, scan: LiveScan, volume: CalibrationSummary) -> Look:
        if self._shown and self._shown[0] is scan:
            return self._shown[1]
        look = Look(scan.view, scan.picture(volume), _check_exposure(scan.exposure), placing=check_range(scan))
        self._shown = scan, look
        return replace(look, changing=True)


def _check_exposure(exposure: Exposure) -> Check:
    if problem := exposure.problem:
        return Check(False, "The exposure is not right", problem.text)
    return Check(True, f"Exposed for {exposure.exposure_us / 1000:.3g} ms, without clipping")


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


def check_range(scan: LiveScan) -> Check | None:
    """Say whether the part stands too near or too far. Return None while it moves, and for an empty bench."""
    from nelu3d.reconstruction.sequence.live_marks import Mark

    if not (scan.surface and scan.still):
        return None
    near, inside, far = map(scan.surface.share, (Mark.too_near, Mark.surface, Mark.too_far))
    if (matched := near + inside + far) < _MIN_MATCHED:
        advice = "The part is far too near or too far, or it is too dark or shiny."
        unmatched = scan.surface.share(Mark.unmatched, Mark.too_dark)
        return Check(False, "No depth is found", advice) if unmatched > _MIN_UNMATCHED else None
    near, far = near / matched, far / matched
    if min(near, far) > _OUTSIDE_SHARE:
        return Check(False, "Deeper than the volume", f"{near:.0%} of it is too near, and {far:.0%} too far.")
    if near > _OUTSIDE_SHARE:
        return Check(False, f"Too near: {near:.0%} of it", "Move it away from the camera.")
    if far > _OUTSIDE_SHARE:
        return Check(False, f"Too far: {far:.0%} of it", "Move it towards the camera.")
    return Check(True, "Neither too near nor too far")
