"""Chessboards and grids of circles. They have no markers, so they are measured first and matched to the board after."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.target.blobs import find_circle_lattice
from nelu3d.calibration.target.lattice import Lattice
from nelu3d.calibration.target.markers import FIRST_TRY_PX
from nelu3d.calibration.target.refinement import CHESSBOARD_EDGES, refine
from nelu3d.calibration.target.saddles import find_chessboard_lattice
from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.core.images import bin_pixels

MIN_PART, MIN_PART_POINTS = 0.2, 12  # of a board that is only partly seen
TURNS = [np.linalg.matrix_power([[0, 1], [-1, 0]], quarters) for quarters in range(4)]
DIAGONAL = np.array([[1, 1], [-1, 1]])  # an asymmetric grid's nearest neighbours lie diagonally
# A little below the image's x, so that a board whose x is upright does not flip between photographs.
PREFERRED_X = np.array([np.cos(0.2), np.sin(0.2)])


@dataclass(frozen=True, eq=False)
class Grid:
    lattice: Lattice
    blur_px: float


@dataclass(frozen=True, eq=False)
class Placed:
    """This is a grid, placed on the board. Indices count corners or circles across and down, from 0."""

    indices: np.ndarray  # (n, 2)
    pixels: np.ndarray  # (n, 2)
    anchored: bool


def point_counts(board: Board) -> np.ndarray:
    """Count the values that each index takes."""
    return np.array(board.squares) - (board.type == "chessboard")


def point_total(board: Board) -> int:
    return (board.columns - (board.type == "chessboard")) * (board.rows - (board.type == "chessboard"))


def measure_grid(grey: np.ndarray, kind: str, expected: int, camera: CameraModel | None = None) -> Grid | None:
    """Find the largest chessboard, or grid of "circles", in a float image. The search ends at `expected` points."""
    chessboard = kind == "chessboard"
    first = -(-max(grey.shape) // FIRST_TRY_PX)
    best = None
    for factor in [first, 2 * first, *(first >> halvings for halvings in range(1, first.bit_length()))]:
        if min(grey.shape) < 24 * factor:
            continue
        small = cv2.sqrt(cv2.max(bin_pixels(grey, factor), 0.0))  # evens out both the light and the noise
        lattice = (find_chessboard_lattice if chessboard else find_circle_lattice)(small)
        if lattice and len(lattice) > (len(best) if best else 0):
            best = Lattice(lattice.cells, (lattice.pixels + 0.5) * factor - 0.5)
        if best and len(best) >= expected:
            break
    if not best:
        return None
    # The search may have missed points in poor light, within the grid or beside it.
    low, high = best.cells.min(0) - 1, best.cells.max(0) + 1
    cells = np.indices(high - low + 1).reshape(2, -1).T + low
    refined = refine(grey, (best.cells, best.pixels), cells, CHESSBOARD_EDGES if chessboard else None, camera)
    return Grid(Lattice(cells[refined.chosen], refined.pixels), refined.blur_px) if refined else None


def place_grid(lattice: Lattice, board: Board) -> Placed | None:
    """Returns None if the grid is larger than the board, or too small a part of it."""
    counts, staggered = point_counts(board), board.type == "circles" and board.asymmetric
    choices = []
    for turn in TURNS:
        to_board = DIAGONAL @ turn if staggered else turn
        indices = lattice.cells @ to_board
        inside = _best_window(indices, counts)
        origin = indices[inside].min(0)
        extent = indices[inside].max(0) - origin + 1
        if staggered and origin.sum() % 2:  # the first circle is missing from this corner
            origin[np.argmax(counts - extent)] -= 1
            inside &= (indices - origin < counts).all(1)
        anchored = bool((extent == counts).all())
        first_square = np.floor((origin - 0.5) @ np.linalg.inv(to_board))
        dark_first = anchored and board.type == "chessboard" and first_square.sum() % 2 == 0
        x_axis = np.linalg.inv(to_board)[0] @ lattice.axes
        merit = inside.sum(), anchored, dark_first, x_axis @ PREFERRED_X / np.linalg.norm(x_axis)
        choices.append((merit, Placed(indices[inside] - origin, lattice.pixels[inside], anchored)))
    placed = max(choices, key=lambda choice: choice[0])[1]
    strays, total = len(lattice) - len(placed.indices), point_total(board)
    min_points = min(max(MIN_PART * total, MIN_PART_POINTS), total)
    return placed if strays <= (counts.min() - 1) // 3 and len(placed.indices) >= min_points else None


def _best_window(indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mark the points in the board-sized window that holds the most."""
    inside = np.ones(len(indices), bool)
    for values, count in zip((indices - indices.min(0)).T, counts, strict=True):
        start = np.convolve(np.bincount(values, minlength=count), np.ones(count), "valid").argmax()
        inside &= (values >= start) & (values < start + count)
    return inside
