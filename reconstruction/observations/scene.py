"""A capture, checked against its calibration and narrowed to the pixels that could show the object."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.field.geometry import Volume
from nelu3d.reconstruction.meshing.screening import PixelStatus
from nelu3d.reconstruction.observations.empty_scene import looks_unchanged
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations, Window
from nelu3d.reconstruction.observations.view import View, enlarge

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.limits import require_memory

_LEAST_SIGNAL_TO_NOISE = 5.0
_MOST_CLIPPED = 0.9
OVEREXPOSED = "The scan is overexposed: its flash photograph is clipped. Shorten the exposure, or close the iris."
_LEAST_LIT = 40  # readings
_BYTES_PER_PIXEL, _BYTES_PER_COLOUR = 60, 16  # the least that a scan has been seen to need
_MARGIN = 3  # readings
_EXTRAPOLATED_SHARE = 0.25  # of the travel, at each end


@dataclass(frozen=True, eq=False)
class Scene:
    capture: Capture
    calibration: Calibration
    noise: Noise
    volume: Volume  # in which surfaces are reported
    fate: np.ndarray  # of every binned reading of the image; `measured` for those that are still to be tried

    @classmethod
    def of(cls, capture: Capture, calibration: Calibration, extrapolate: bool = False) -> "Scene":
        _require_same_rig(capture, calibration)
        pixels, channels = calibration.camera.width * calibration.camera.height, calibration.summary.channels
        require_memory(pixels * (_BYTES_PER_PIXEL + _BYTES_PER_COLOUR * channels), "This scan")
        noise, binning = Noise.of(capture), calibration.binning
        if extrapolate and not calibration.table.open_ended:
            raise Refusal("A calibration on plain coordinates knows nothing past its sweep. Leave out --extrapolate.")
        volume = calibration.volume.lengthened(_EXTRAPOLATED_SHARE if extrapolate else 0)
        flash = Observations.of(_flash_only(capture), noise, binning=binning)
        ratio = flash.signal_to_noise
        bright = (ratio > _LEAST_SIGNAL_TO_NOISE) & (cv2.medianBlur(ratio, 3) > _LEAST_SIGNAL_TO_NOISE / 2)
        fate = np.where(bright, np.uint8(PixelStatus.measured), np.uint8(PixelStatus.too_dark))
        in_view = _silhouette(calibration, volume)
        fate[~in_view] = PixelStatus.outside_the_volume
        if flash.white_clipped()[in_view].mean() > _MOST_CLIPPED:
            raise Refusal(OVEREXPOSED)
        _require_some(
            fate,
            "The scan is too dark: no light from the projector shows in the calibrated volume. "
            "Check the lens cap, the projector and the exposure, and that the object is in place.",
        )
        if capture.mask is not None:
            blocks = capture.mask[: fate.shape[0] * binning, : fate.shape[1] * binning]
            fate[~blocks.reshape(fate.shape[0], binning, -1, binning).any((1, 3))] = PixelStatus.masked
            _require_some(
                fate, "The mask leaves no lit pixel in the calibrated volume. It must be white on the object."
            )
        if capture.empty is not None:
            _require_same_rig(capture.empty, calibration, "empty scene")
            window = bounds(fate == PixelStatus.measured)
            now, then = (
                Observations.of(part, noise, magnified(window, binning), binning) for part in (capture, capture.empty)
            )
            unchanged = looks_unchanged(now, then)
            fate[window][unchanged & (fate[window] == PixelStatus.measured)] = PixelStatus.in_the_empty_scene
            _require_some(fate, "The scan shows only the empty scene. Put the object in the calibrated volume.")
        return cls(capture, calibration, noise, volume, fate)

    @property
    def object_only(self) -> bool:
        """Whether the background has been set aside."""
        return self.capture.mask is not None or self.capture.empty is not None

    def view(self, readings: Window, binning: int) -> View:
        """`readings` is a window on `fate`."""
        return View.of(
            self.capture, self.noise, self.calibration, magnified(readings, self.calibration.binning), binning
        )

    def to_search(self) -> tuple[Window, View]:
        """The window on `fate` that holds all that is still to be tried, and its binned view."""
        window = bounds(self.fate == PixelStatus.measured)
        return window, self.view(window, self.calibration.binning)

    def pixel_fates(self) -> np.ndarray:
        height, width = self.capture.white.shape[:2]
        fate = enlarge(self.fate, self.calibration.binning, cv2.INTER_NEAREST)
        fate = np.pad(
            fate, ((0, height - len(fate)), (0, width - fate.shape[1])), constant_values=PixelStatus.on_an_edge
        )
        if self.capture.mask is not None:
            fate[~self.capture.mask] = PixelStatus.masked
        return fate


def bounds(present: np.ndarray) -> Window:
    left, top, width, height = cv2.boundingRect(present.view(np.uint8))
    return (
        slice(max(top - _MARGIN, 0), min(top + height + _MARGIN, present.shape[0])),
        slice(max(left - _MARGIN, 0), min(left + width + _MARGIN, present.shape[1])),
    )


def within(outer: Window, inner: Window) -> Window:
    """A window on a window, as a window on the whole."""
    rows, columns = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))
    return rows, columns


def magnified(window: Window, factor: int) -> Window:
    rows, columns = (slice(part.start * factor, part.stop * factor) for part in window)
    return rows, columns


def _require_some(fate: np.ndarray, message: str) -> None:
    if np.count_nonzero(fate == PixelStatus.measured) < _LEAST_LIT:
        raise Refusal(message)


def _require_same_rig(capture: Capture, calibration: Calibration, name: str = "scan") -> None:
    summary, camera = calibration.summary, calibration.camera
    height, width, bands = np.atleast_3d(capture.white).shape
    if (width, height) != (camera.width, camera.height):
        raise Refusal(
            f"The {name}'s image size is {width} x {height} pixels, but the calibration's is {camera.width} x "
            f"{camera.height}. Scan with the camera settings of the sweep, or calibrate again."
        )
    if len(capture.patterns) != summary.patterns:
        raise Refusal(
            f"The {name} has {len(capture.patterns)} pattern images, but the calibration has {summary.patterns}. "
            "Restore any missing file, or use the calibration that was made with these patterns."
        )
    if bands * summary.patterns != summary.channels:
        ours, theirs = ("mono", "colour") if bands == 1 else ("colour", "mono")
        raise Refusal(f"The {name} is in {ours}, but the calibration is in {theirs}. Use the sweep's pixel format.")
    if capture.info.pattern_set and summary.pattern_set not in (None, capture.info.pattern_set):
        raise Refusal(
            f"The {name} used the patterns {capture.info.pattern_set}, but the calibration used "
            f"{summary.pattern_set}. Use the calibration that was made with the same patterns."
        )


def _silhouette(calibration: Calibration, volume: Volume) -> np.ndarray:
    """The readings whose rays pass through the volume, with a little to spare."""
    camera, binning = calibration.camera, calibration.binning
    corners = volume.corners_mm[:, :2] / volume.corners_mm[:, 2:]
    hull = cv2.convexHull(corners.astype(np.float32))[:, 0]
    # Cut to the view first, since the lens's distortion means nothing outside it.
    in_view = cv2.convexHull(camera.rays[[0, 0, -1, -1], [0, -1, -1, 0], :2] * np.float32(1.05))
    hull = cv2.intersectConvexConvex(hull, in_view)[1][:, 0]
    rim = np.linspace(hull, np.roll(hull, -1, 0), 12).reshape(-1, 2)
    pixels = camera.project(np.column_stack([rim, np.ones(len(rim))])) / binning
    inside = np.zeros((camera.height // binning, camera.width // binning), np.uint8)
    cv2.fillConvexPoly(inside, cv2.convexHull(pixels.astype(np.int32)), 1)
    return cv2.dilate(inside, None, iterations=_MARGIN).view(np.bool_)


def _flash_only(capture: Capture) -> Capture:
    return replace(capture, patterns=(capture.white,), brackets=tuple(map(_flash_only, capture.brackets)))
