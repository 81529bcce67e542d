"""A `Scene` is a capture, checked against its calibration and narrowed to the pixels that could show the object."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.limits import require_memory
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.field.light_rays import Volume
from nelu3d.reconstruction.observations.empty_scene import looks_unchanged
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations, Window
from nelu3d.reconstruction.observations.same_rig import require_same_rig, with_shared_patterns
from nelu3d.reconstruction.observations.status import ONLY_THE_EMPTY_SCENE, OVEREXPOSED, PixelStatus, mark_dropped
from nelu3d.reconstruction.observations.view import View, enlarge
from nelu3d.reconstruction.settings import DEFAULTS, Settings

_MAX_CLIPPED = 0.9  # share of the pixels in view whose flash may be clipped
_MIN_LIT = 40  # binned pixels
_BYTES_PER_PIXEL, _BYTES_PER_COLOUR = 60, 16  # the least that a scan has been seen to need
_MARGIN = 3  # binned pixels


@dataclass(frozen=True, eq=False)
class Scene:
    capture: Capture
    calibration: Calibration
    settings: Settings
    noise: Noise
    volume: Volume  # in which surfaces are reported
    binning: int  # camera pixels along each side of a binned pixel
    status: np.ndarray  # of every binned pixel of the image; `measured` for those that are still to be tried
    fine: tuple[Capture, Calibration] | None  # of a thorough scan's fine waves, which the first two then leave out
    drift_report: dict | None = None  # of the drift that `calibration` has been corrected for
    warnings: tuple[str, ...] = ()  # that the capture may not belong to this calibration
    defocus_px: float = 0.0  # the sigma of the blur that it has been given since

    def __post_init__(self) -> None:
        self.status.setflags(write=False)

    @classmethod
    def of(
        cls,
        capture: Capture,
        calibration: Calibration,
        extrapolate: bool = False,
        settings: Settings = DEFAULTS,
        binning: int | None = None,
        noise: Noise | None = None,
    ) -> "Scene":
        capture, calibration = with_shared_patterns(capture, calibration)
        require_same_rig(capture, calibration)
        if capture.empty is not None:
            require_same_rig(capture.empty.without_finer(), calibration.without_finer, "empty scene")
        pixels, channels = calibration.camera.width * calibration.camera.height, calibration.summary.channels
        require_memory(pixels * (_BYTES_PER_PIXEL + _BYTES_PER_COLOUR * channels), "This scan")
        capture = calibration.response.linearise(capture)
        noise = noise or Noise.of(capture).times(calibration.response.noise_gain)
        binning = binning or calibration.binning
        fine = None
        if calibration.summary.finer_patterns and calibration.only_finer.table.phase_stepped:
            alike = capture.empty and len(capture.empty.patterns) == len(capture.patterns)
            empty = capture.empty.only(slice(capture.usual_patterns, None)) if capture.empty and alike else None
            fine = replace(capture.only_finer(), empty=empty), calibration.only_finer
        if fine or (capture.empty and len(capture.empty.patterns) < len(capture.patterns)):
            capture, calibration = capture.without_finer(), calibration.without_finer
        if extrapolate and not calibration.table.open_ended:
            raise Refusal(
                "A calibration on plain coordinates knows nothing past its sweep.",
                "Stay inside the volume.",
                Action.stay_in_volume,
            )
        volume = calibration.volume.lengthened(settings.observations.extrapolated_share if extrapolate else 0)
        flash = Observations.of(_flash_only(capture), noise, binning=binning)
        ratio, min_ratio = flash.signal_to_noise, settings.observations.least_signal_to_noise
        bright = (ratio > min_ratio) & (cv2.medianBlur(ratio, 3) > min_ratio / 2)
        status = np.where(bright, np.uint8(PixelStatus.measured), np.uint8(PixelStatus.too_dark))
        in_view = _silhouette(calibration.camera, binning, volume)
        status[~in_view] = PixelStatus.outside_the_volume
        if flash.white_clipped()[in_view].mean() > _MAX_CLIPPED:
            raise Refusal(*OVEREXPOSED)
        _require_some(
            status,
            "The scan is too dark: no light from the projector shows in the calibrated volume.",
            "Check the lens cap, the projector and the exposure, and that the object is in place.",
        )
        if capture.mask is not None:
            blocks = capture.mask[: status.shape[0] * binning, : status.shape[1] * binning]
            status[~blocks.reshape(status.shape[0], binning, -1, binning).any((1, 3))] = PixelStatus.masked
            _require_some(
                status, "The mask leaves no lit pixel in the calibrated volume.", "It must be white on the object."
            )
        if capture.empty is not None:
            window = bounds(status == PixelStatus.measured)
            now, then = (
                Observations.of(part, noise, magnify(window, binning), binning) for part in (capture, capture.empty)
            )
            unchanged = looks_unchanged(now, then, settings.background, calibration.response)
            status[window] = mark_dropped(status[window], unchanged, PixelStatus.in_the_empty_scene)
            _require_some(status, *ONLY_THE_EMPTY_SCENE)
        return cls(capture, calibration, settings, noise, volume, binning, status, fine)

    def with_status(self, window: Window, status: np.ndarray) -> "Scene":
        """Return the same scene, with this status in that window."""
        whole = self.status.copy()
        whole[window] = status
        return replace(self, status=whole)

    def defocused(self, variance_px: float, of_the_camera: bool) -> "Scene":
        fine = self.fine and (self.fine[0], self.fine[1].defocused(variance_px, of_the_camera))
        calibration = self.calibration.defocused(variance_px, of_the_camera)
        return replace(self, calibration=calibration, fine=fine, defocus_px=variance_px**0.5)

    @property
    def object_only(self) -> bool:
        """Say whether a mask or an empty scene has set the background aside."""
        return self.capture.mask is not None or self.capture.empty is not None

    def view(self, window: Window, binning: int) -> View:
        """Return the view of a window that is given in the binned pixels of `status`."""
        return self.view_of_pixels(magnify(window, self.binning), binning)

    def view_of_pixels(self, window: Window, binning: int) -> View:
        capture, calibration = self.solved
        return View.of(capture, self.noise, calibration, window, binning)

    @property
    def solved(self) -> tuple[Capture, Calibration]:
        """Return the patterns that find the surface. A thorough scan's usual ones only tell the background."""
        return self.fine or (self.capture, self.calibration)

    def to_search(self) -> tuple[Window, View]:
        """Return the window on `status` that holds all that is still to be tried, and its binned view."""
        window = bounds(self.status == PixelStatus.measured)
        return window, self.view(window, self.binning)

    def pixel_status(self) -> np.ndarray:
        height, width = self.capture.white.shape[:2]
        status = enlarge(self.status, self.binning, cv2.INTER_NEAREST)
        padding = (0, height - len(status)), (0, width - status.shape[1])
        status = np.pad(status, padding, constant_values=PixelStatus.on_an_edge)
        if self.capture.mask is not None:
            status[~self.capture.mask] = PixelStatus.masked
        return status


def bounds(present: np.ndarray) -> Window:
    left, top, width, height = cv2.boundingRect(present.view(np.uint8))
    return (
        slice(max(top - _MARGIN, 0), min(top + height + _MARGIN, present.shape[0])),
        slice(max(left - _MARGIN, 0), min(left + width + _MARGIN, present.shape[1])),
    )


def within(outer: Window, inner: Window) -> Window:
    """Express `inner`, a window on `outer`, as a window on the whole image."""
    rows, columns = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))
    return rows, columns


def magnify(window: Window, factor: int) -> Window:
    rows, columns = (slice(part.start * factor, part.stop * factor) for part in window)
    return rows, columns


def _require_some(status: np.ndarray, cause: str, remedy: str) -> None:
    if np.count_nonzero(status == PixelStatus.measured) < _MIN_LIT:
        raise Refusal(cause, remedy)


def _silhouette(camera: CameraModel, binning: int, volume: Volume) -> np.ndarray:
    """Mark the binned pixels whose rays pass through the volume, with a little to spare."""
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
