"""Finding the board in one photograph."""

from dataclasses import dataclass

import cv2
import numpy as np

from core.board import Board
from core.board_print import printed_squares


@dataclass(frozen=True, eq=False)
class Corners:
    ids: np.ndarray  # (n,)
    pixels: np.ndarray  # (n, 2)
    points_mm: np.ndarray  # (n, 3) in the board frame


def find_board(image: np.ndarray, board: Board) -> Corners | None:
    grey = image if image.ndim == 2 else image.mean(-1)
    grey = cv2.convertScaleAbs(grey, alpha=255 / max(np.percentile(grey[::8, ::8], 99), 1))
    pixels, ids, _, _ = cv2.aruco.CharucoDetector(board.opencv()).detectBoard(grey)
    if ids is None:
        return None
    ids = ids.ravel()
    row, column = np.divmod(ids, board.columns - 1)
    printed = printed_squares(board)
    saddle = (printed[:-1, :-1] & printed[1:, :-1] & printed[:-1, 1:] & printed[1:, 1:])[row, column]
    points_mm = np.c_[np.c_[column + 1, row + 1] * board.pitch_mm, np.zeros(len(ids))]
    return (
        Corners(ids[saddle], pixels.reshape(-1, 2)[saddle].astype(float), points_mm[saddle])
        if saddle.sum() >= 6
        else None
    )
