"""What is printed on a board, to exact size. OpenCV's own drawing rounds the markers to whole pixels."""

from difflib import get_close_matches
from typing import TYPE_CHECKING

import cv2
import numpy as np

from nelu3d.core.errors import Refusal

if TYPE_CHECKING:
    from nelu3d.core.board import Board

DICTIONARIES = {name.upper(): getattr(cv2.aruco, name) for name in dir(cv2.aruco) if name.startswith("DICT_")}


def charuco_layout(board: "Board") -> cv2.aruco.CharucoBoard:
    name = board.dictionary
    if name not in DICTIONARIES:
        nearest = get_close_matches(name, DICTIONARIES, 1, 0)[0]
        raise Refusal(f"The board's dictionary {board.dictionary} is not one of OpenCV's. Did you mean {nearest}?")
    dictionary = cv2.aruco.getPredefinedDictionary(DICTIONARIES[name])
    needed, available = board.columns * board.rows // 2, len(dictionary.bytesList)
    if needed > available:
        raise Refusal(
            f"A board of {board.columns} x {board.rows} squares needs {needed} markers, but {name} has {available}. "
            "Choose a larger dictionary."
        )
    marker_mm = board.marker_share * board.square_mm
    layout = cv2.aruco.CharucoBoard((board.columns, board.rows), board.square_mm, marker_mm, dictionary)
    layout.setLegacyPattern(board.legacy)
    return layout


def marker_squares(board: "Board") -> np.ndarray:
    """The column and row of each marker's square, by marker id: (markers, 2)."""
    return (np.mean(board.opencv().getObjPoints(), 1)[:, :2] // board.square_mm).astype(int)


def printed_squares(board: "Board") -> np.ndarray:
    """Whether each square lies outside the white middle: (rows, columns)."""
    printed = np.ones((board.rows, board.columns), bool)
    if board.border:
        printed[board.border : -board.border, board.border : -board.border] = False
    return printed


def cells(board: "Board") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The print as a grid of rectangles: their x edges and y edges in nominal mm, and which of them are white."""
    if board.type == "chessboard":
        x_mm, y_mm = (np.arange(count + 1) * board.square_mm for count in board.squares)
        return x_mm, y_mm, np.indices((board.rows, board.columns)).sum(0) % 2 == 1
    dictionary = board.opencv().getDictionary()
    bits = dictionary.markerSize + 2
    side = bits + 2  # cells across one square: the marker, and a margin on both sides
    white = np.zeros((board.rows, board.columns, side, side), bool)
    for marker, (column, row) in enumerate(marker_squares(board)):
        white[row, column] = np.pad(dictionary.generateImageMarker(marker, bits) > 0, 1, constant_values=True)
    white[~printed_squares(board)] = True
    margin_mm = board.square_mm * (1 - board.marker_share) / 2
    within_mm = np.r_[0, margin_mm + np.linspace(0, board.square_mm - 2 * margin_mm, bits + 1)]
    x_mm, y_mm = (
        np.r_[np.add.outer(np.arange(count) * board.square_mm, within_mm).ravel(), count * board.square_mm]
        for count in (board.columns, board.rows)
    )
    return x_mm, y_mm, white.swapaxes(1, 2).reshape(board.rows * side, board.columns * side)


def draw(board: "Board", px_per_mm: float) -> np.ndarray:
    def shares(edges_mm: np.ndarray) -> np.ndarray:
        """How much of each pixel each cell covers: (pixels, cells)."""
        pixels = np.arange(round(edges_mm[-1] * px_per_mm))[:, None]
        return np.diff(np.clip(edges_mm * px_per_mm - pixels, 0, 1)).astype(np.float32)

    x_mm, y_mm, white = cells(board)
    return 255 - cv2.convertScaleAbs(shares(y_mm) @ ~white @ shares(x_mm).T, alpha=255)
