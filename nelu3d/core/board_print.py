"""This lays out a board's print to exact size. OpenCV's own drawing rounds the markers to whole pixels."""

from difflib import get_close_matches

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.errors import Refusal

DICTIONARIES = {name.upper(): getattr(cv2.aruco, name) for name in dir(cv2.aruco) if name.startswith("DICT_")}
_CIRCLE_STEPS = 32  # in each quarter of a circle that is made of rectangles


def charuco_layout(board: Board) -> cv2.aruco.CharucoBoard:
    """Return OpenCV's ChArUco board at its nominal size, with no white middle."""
    name = board.dictionary
    if name not in DICTIONARIES:
        nearest = get_close_matches(name, DICTIONARIES, 1, 0)[0]
        raise Refusal(f"The board's dictionary {board.dictionary} is not one of OpenCV's.", f"Did you mean {nearest}?")
    dictionary = cv2.aruco.getPredefinedDictionary(DICTIONARIES[name])
    ids = np.arange(board.columns * board.rows // 2, dtype=np.int32) + (board.first_id or 0)
    needed, available = ids[-1] + 1, len(dictionary.bytesList)
    if needed > available:
        raise Refusal(
            f"A board of {board.columns} x {board.rows} squares needs {needed} markers, but {name} has {available}.",
            "Choose a larger dictionary.",
        )
    marker_mm = board.marker_share * board.square_mm
    layout = cv2.aruco.CharucoBoard((board.columns, board.rows), board.square_mm, marker_mm, dictionary, ids)
    layout.setLegacyPattern(board.legacy)
    return layout


def marker_squares(board: Board) -> np.ndarray:
    """Return the column and row of each marker's square, in the order of their ids: (markers, 2)."""
    return (np.mean(charuco_layout(board).getObjPoints(), 1)[:, :2] // board.square_mm).astype(int)


def printed_squares(board: Board) -> np.ndarray:
    """Return whether each square lies outside the white middle: (rows, columns)."""
    printed = np.ones((board.rows, board.columns), bool)
    if board.border:
        printed[board.border : -board.border, board.border : -board.border] = False
    return printed


def circle_squares(board: Board) -> np.ndarray:
    """Return whether each square holds a circle: (rows, squares across)."""
    return np.indices(board.squares[::-1]).sum(0) % (2 if board.asymmetric else 1) == 0


def cells(board: Board) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the print into rectangles. Returns their x edges and y edges in nominal mm, and which are white."""
    within, white = {"charuco": _charuco, "chessboard": _chessboard, "circles": _circles}[board.type](board)
    x_mm, y_mm = (
        np.r_[np.add.outer(np.arange(count), within).ravel(), count] * board.square_mm for count in board.squares
    )
    return x_mm, y_mm, white.swapaxes(1, 2).reshape(len(y_mm) - 1, len(x_mm) - 1)


def _chessboard(board: Board) -> tuple[np.ndarray, np.ndarray]:
    """Return where the cells start within a square, and which are white: (row, column, cell down, cell across)."""
    return np.zeros(1), np.indices((board.rows, board.columns, 1, 1)).sum(0) % 2 == 1


def _charuco(board: Board) -> tuple[np.ndarray, np.ndarray]:
    dictionary = charuco_layout(board).getDictionary()
    bits = dictionary.markerSize + 2
    white = np.zeros((board.rows, board.columns, bits + 2, bits + 2), bool)  # the marker, and a margin on both sides
    for marker, (column, row) in enumerate(marker_squares(board), board.first_id or 0):
        white[row, column] = np.pad(dictionary.generateImageMarker(marker, bits) > 0, 1, constant_values=True)
    white[~printed_squares(board)] = True
    return np.r_[0, 0.5 + board.marker_share * np.linspace(-0.5, 0.5, bits + 1)], white


def _circles(board: Board) -> tuple[np.ndarray, np.ndarray]:
    """Each circle is a fine staircase, which is as symmetric as the circle."""
    radius = board.diameter_mm / board.square_mm / 2
    edges = np.r_[-0.5, np.linspace(-radius, radius, 2 * _CIRCLE_STEPS + 1), 0.5]
    middles = (edges[1:] + edges[:-1]) / 2
    return edges[:-1] + 0.5, ~(circle_squares(board)[..., None, None] & (np.hypot.outer(middles, middles) < radius))


def draw_board(board: Board, px_per_mm: float) -> np.ndarray:
    """Draw the print at its nominal size, as uint8. The image's top left corner is the origin."""

    def shares(edges_mm: np.ndarray) -> np.ndarray:
        """Return how much of each pixel each cell covers: (pixels, cells)."""
        pixels = np.arange(round(edges_mm[-1] * px_per_mm))[:, None]
        return np.diff(np.clip(edges_mm * px_per_mm - pixels, 0, 1)).astype(np.float32)

    x_mm, y_mm, white = cells(board)
    return 255 - cv2.convertScaleAbs(shares(y_mm) @ ~white @ shares(x_mm).T, alpha=255)
