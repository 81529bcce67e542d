"""A capture, checked against its calibration and narrowed to the pixels that could show the object."""

from dataclasses import dataclass

import cv2
import numpy as np

from core.capture import Capture
from core.errors import Refusal
from reconstruction.ambient import enlarge
from reconstruction.calibration import Calibration
from reconstruction.noise import Noise
from reconstruction.readings import Readings, Window
from reconstruction.screening import Fate
from reconstruction.view import View

_LEAST_SIGNAL_TO_NOISE = 5.0
_LEAST_LIT = 40  # readings
_MARGIN = 3  # readings


@dataclass(frozen=True, eq=False)
class Scene:
    capture: Capture
    calibration: Calibration
    noise: Noise
    fate: np.ndarray  # of every binned reading of the image; `measured` for those that are still to be tried

    @classmethod
    def of(cls, capture: Capture, calibration: Calibration) -> "Scene":
        _require_same_rig(capture, calibration)
        noise, binning = Noise.of(capture), calibration.binning
        flash = Capture(capture.white, (capture.white,), capture.black, info=capture.info)
        ratio = Readings.of(flash, noise, binning=binning).signal_to_noise
        bright = (ratio > _LEAST_SIGNAL_TO_NOISE) & (cv2.medianBlur(ratio, 3) > _LEAST_SIGNAL_TO_NOISE / 2)
        fate = np.where(bright, np.uint8(Fate.measured), np.uint8(Fate.too_dark))
        fate[~_silhouette(calibration, fate.shape)] = Fate.outside_the_volume
        _require_some(
            fate,
            "The scan is too dark: no light from the projector shows in the calibrated volume. Check the lens cap, the projector and the exposure, and that the object is in place.",
        )
        if capture.mask is not None:
            blocks = capture.mask[: fate.shape[0] * binning, : fate.shape[1] * binning]
            fate[~blocks.reshape(fate.shape[0], binning, -1, binning).any((1, 3))] = Fate.masked
            _require_some(
                fate, "The mask leaves no lit pixel in the calibrated volume. It must be white on the object."
            )
        if capture.empty is not None:
            _require_same_rig(capture.empty, calibration, "empty scene")
            window = bounds(fate == Fate.measured)
            unchanged = _unchanged(capture, capture.empty, noise, magnified(window, binning), binning)
            fate[window][unchanged & (fate[window] == Fate.measured)] = Fate.in_the_empty_scene
            _require_some(fate, "The scan shows only the empty scene. Put the object in the calibrated volume.")
        return cls(capture, calibration, noise, fate)

    def view(self, readings: Window, binning: int) -> View:
        """`readings` is a window on `fate`."""
        return View.of(
            self.capture, self.noise, self.calibration, magnified(readings, self.calibration.binning), binning
        )

    def pixel_fates(self) -> np.ndarray:
        height, width = self.capture.white.shape[:2]
        fate = enlarge(self.fate, self.calibration.binning, cv2.INTER_NEAREST)
        fate = np.pad(fate, ((0, height - len(fate)), (0, width - fate.shape[1])), constant_values=Fate.on_an_edge)
        if self.capture.mask is not None:
            fate[~self.capture.mask] = Fate.masked
        return fate


def bounds(present: np.ndarray) -> Window:
    left, top, width, height = cv2.boundingRect(present.view(np.uint8))
    return (
        slice(max(top - _MARGIN, 0), min(top + height + _MARGIN, present.shape[0])),
        slice(max(left - _MARGIN, 0), min(left + width + _MARGIN, present.shape[1])),
    )


def magnified(window: Window, factor: int) -> Window:
    rows, columns = (slice(part.start * factor, part.stop * factor) for part in window)
    return rows, columns


def _require_some(fate: np.ndarray, message: str) -> None:
    if np.count_nonzero(fate == Fate.measured) < _LEAST_LIT:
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


def _silhouette(calibration: Calibration, shape: tuple[int, ...]) -> np.ndarray:
    """The readings whose rays pass through the volume, with a little to spare."""
    corners = calibration.volume.corners_mm
    hull = cv2.convexHull(np.float32(corners[:, :2] / corners[:, 2:]))
    rays = calibration.camera.rays[:: calibration.binning, :: calibration.binning][: shape[0], : shape[1]]
    coarse = rays[::8, ::8, :2]
    distance = np.array(
        [cv2.pointPolygonTest(hull, point, True) for point in coarse.reshape(-1, 2).tolist()], np.float32
    )
    spare = 12 * calibration.binning / calibration.camera.focal_px
    return enlarge(distance.reshape(coarse.shape[:2]), 8)[: shape[0], : shape[1]] > -spare


def _unchanged(capture: Capture, empty: Capture, noise: Noise, window: Window, binning: int) -> np.ndarray:
    """Where the patterns fall as they did with no object there. Light that the object reflects is allowed for."""
    now, then = Readings.of(capture, noise, window, binning), Readings.of(empty, Noise.of(empty), window, binning)
    variance = sum(
        1 / (part.precision + 1e-6) + part.gain_variance[..., None] * part.colour**2 for part in (now, then)
    ) + np.float32(0.03**2)
    misfit = ((now.colour - then.colour) ** 2 / variance).mean(2)
    comparable = then.signal_to_noise > _LEAST_SIGNAL_TO_NOISE
    return comparable & (cv2.blur(np.minimum(misfit, 8), (5, 5)) < 1.3)
