"""The live view: one white frame, with the figures that help to aim, focus and expose."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.target.detection import Corners, find_board
from nelu3d.core.board import Board
from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.scanner.acquisition.exposure import Brightness, brightest_channel, clip_counts, linearise

_MAX_BOARD_CLIPPED_SHARE = 0.001  # the board is matt, so it has no glints to excuse
_PICTURE_WIDTH_PX = 960
_RED, _GREEN, _BLUE = (255, 40, 40), (40, 220, 90), (70, 160, 255)
Paint = Callable[[np.ndarray], np.ndarray]  # draws over a photograph, under its marks


@dataclass(frozen=True, eq=False)
class LiveView:
    frame: np.ndarray
    camera: CameraInfo
    brightness: Brightness
    corners: Corners | None  # None if the board was not found, or not looked for
    focus: float  # the steepness of the sharpest edges: about 1 for a perfect step, and less as they blur

    @classmethod
    def of(cls, frame: np.ndarray, camera: CameraInfo, board: Board | None) -> "LiveView":
        corners = find_board(frame, board) if board else None
        brightness = Brightness.of(frame, camera, corners.region(frame.shape) if corners else None)
        return cls(frame, camera, brightness, corners, _measure_focus(frame))

    @property
    def on_board(self) -> np.ndarray | None:
        """Return a mask (height, width) of what lies within the outermost corners."""
        return self.corners.region(self.frame.shape) if self.corners else None

    def board_problem(self) -> Refusal | None:
        """Return what makes this frame unfit for a calibration."""
        if self.corners is None:
            return Refusal(
                "The board was not found.",
                "It must be lit, sharp and mostly in view, and be the board that the profile describes.",
            )
        if self.brightness.clipped_share > _MAX_BOARD_CLIPPED_SHARE:
            return Refusal(
                f"{self.brightness.clipped_share:.1%} of the board clips.",
                "Tilt it out of the glare, or dim the light with the lens's iris or a neutral-density filter.",
            )
        return None

    def picture(self, volume: CalibrationSummary | None = None, paint: Paint | None = None) -> np.ndarray:
        """Draw RGB uint8, with clipped pixels red, the board's corners green and the volume outlined in blue."""
        picture = render_for_display(self.frame, self.camera, _PICTURE_WIDTH_PX)
        picture = paint(picture) if paint else picture
        height, width = picture.shape[:2]
        clipped = (brightest_channel(self.frame) >= clip_counts(self.camera)).astype(np.uint8) * 255
        picture[cv2.resize(clipped, (width, height), interpolation=cv2.INTER_AREA) > 0] = _RED

        def placed(pixels: np.ndarray) -> np.ndarray:
            return np.rint((pixels + 0.5) * width / self.frame.shape[1] - 0.5).astype(np.int32)

        for x, y in placed(self.corners.pixels) if self.corners else ():
            cv2.circle(picture, (int(x), int(y)), max(2, width // 240), _GREEN, -1, cv2.LINE_AA)
        if volume:
            ends = placed(CameraModel.from_json(volume.camera).project(np.array(volume.volume_corners_mm)))
            outlines = [cv2.convexHull(ends[:4]), cv2.convexHull(ends[4:]), *np.stack([ends[:4], ends[4:]], 1)]
            cv2.polylines(picture, outlines, True, _BLUE, 1, cv2.LINE_AA)
        return picture


def render_for_display(frame: np.ndarray, camera: CameraInfo, width_px: int) -> np.ndarray:
    """Render RGB uint8 of this width, with a display's gamma."""
    size = (width_px, max(1, round(frame.shape[0] * width_px / frame.shape[1])))
    small = cv2.resize(frame, size, interpolation=cv2.INTER_AREA if width_px < frame.shape[1] else cv2.INTER_LINEAR)
    light = linearise(small, camera)
    picture = cv2.convertScaleAbs(cv2.pow(light.clip(0, 1), 1 / 2.2), alpha=255)
    return picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)


def _measure_focus(frame: np.ndarray) -> float:
    grey = (frame if frame.ndim == 2 else frame[..., 1]).astype(np.float32)
    slope = cv2.magnitude(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1))[::3, ::3] / 4
    dark, bright = np.percentile(grey[::3, ::3], [1, 99])
    return float(np.percentile(slope, 99.7) / max(bright - dark, 1))
