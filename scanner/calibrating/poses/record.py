"""What is kept beside each pose's frames, so that a resumed calibration need not find the board in them again."""

import cv2
import numpy as np
from pydantic import BaseModel

from nelu3d.calibration.target.detection import Corners
from nelu3d.core.board import Board
from nelu3d.scanner.acquisition.steadiness import on_grid
from nelu3d.scanner.acquisition.take import Take
from nelu3d.scanner.operators.placement import Placement

_COLUMNS = 32
_LIT_SHARE = 0.12  # of the light on the board's brightest paper


class Sighting(BaseModel):
    """The board in one photograph."""

    pixels: list[tuple[float, float]]
    points_mm: list[tuple[float, float]]  # the same corners on the board, from the middle of `size_mm`
    size_mm: tuple[float, float]  # of the rectangle that is known to be board

    @classmethod
    def of(cls, corners: Corners, board: Board) -> "Sighting":
        points_mm = corners.points_mm[:, :2]
        low, high = (np.zeros(2), np.array(board.size_mm)) if corners.anchored else (points_mm.min(0), points_mm.max(0))
        return cls(
            pixels=corners.pixels.tolist(), points_mm=(points_mm - (low + high) / 2).tolist(), size_mm=tuple(high - low)
        )


class PoseRecord(BaseModel):
    sighting: Sighting
    lit: list[list[bool]]  # the cells of the image in which the projector's light showed, on the board or behind it
    asked: Placement


def grid_shape(size: tuple[int, int]) -> tuple[int, int]:
    """The rows and columns of the cells in which coverage is counted."""
    return max(1, round(_COLUMNS * size[1] / size[0])), _COLUMNS


def lit_cells(take: Take, corners: Corners) -> np.ndarray:
    capture = take.capture
    on_board = corners.region(capture.white.shape)
    light = on_grid(capture.white, take.camera)
    if capture.black is not None:
        light -= on_grid(capture.black, take.camera)
    height, width = capture.white.shape[:2]
    square_px = (np.count_nonzero(on_board) / len(corners.pixels)) ** 0.5
    reach = max(3, round(1.2 * min(square_px, width / 12) * light.shape[1] / width)) | 1
    light = cv2.morphologyEx(cv2.blur(light, (3, 3)), cv2.MORPH_CLOSE, np.ones((reach, reach), np.uint8))  # fills ink
    shape = grid_shape((width, height))[::-1]
    light, share_on_board = (cv2.resize(each, shape, interpolation=cv2.INTER_AREA) for each in (light, on_board * 1.0))
    return light > _LIT_SHARE * light[share_on_board > 0].max()
