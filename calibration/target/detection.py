"""Finding the board in one photograph."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.target.grids import measure_grid, place_grid, point_counts, point_total
from nelu3d.calibration.target.markers import charuco_points, find_markers, match_layout
from nelu3d.calibration.target.refinement import charuco_edges, refine
from nelu3d.core.board import Board
from nelu3d.core.board_print import charuco_layout
from nelu3d.core.camera import CameraModel


@dataclass(frozen=True, eq=False)
class Corners:
    """These are the corners between squares, or the centres of circles."""

    ids: np.ndarray  # (n,) row by row, as OpenCV numbers them
    pixels: np.ndarray  # (n, 2)
    points_mm: np.ndarray  # (n, 3) in the board frame
    blur_px: float = 0.0  # the width of the print's edges, as a Gaussian's sigma
    anchored: bool = True  # or else ids and points_mm have an unknown offset, and only their hull is surely board

    def region(self, shape: tuple[int, ...]) -> np.ndarray:
        """Mark the pixels within the outermost corners."""
        region = np.zeros(shape[:2], np.uint8)
        cv2.fillConvexPoly(region, cv2.convexHull(self.pixels.astype(np.int32)), 1)
        return region.view(bool)


def find_board(image: np.ndarray, board: Board, camera: CameraModel | None = None) -> Corners | None:
    """Find the board's corners in a mono or colour image of any depth. Knowing the camera improves them a little."""
    grey = as_grey(image)
    if board.type == "charuco":
        return _find_charuco(grey, board, camera)
    grid = measure_grid(grey, board.type, point_total(board), camera)
    if not grid or not (placed := place_grid(grid.lattice, board)):
        return None
    ids = placed.indices @ [1, point_counts(board)[0]] // (board.squares[0] // board.columns)
    places, order = placed.indices + (1.0 if board.type == "chessboard" else 0.5), np.argsort(ids)
    return Corners(ids[order], placed.pixels[order], _points_mm(places[order], board), grid.blur_px, placed.anchored)


def as_grey(image: np.ndarray) -> np.ndarray:
    """Return a float32 copy."""
    values = cv2.patchNaNs(np.array(image, np.float32, order="C")) if image.dtype.kind == "f" else image.astype("f4")
    return values if image.ndim == 2 else cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)


def _find_charuco(grey: np.ndarray, board: Board, camera: CameraModel | None) -> Corners | None:
    matched = match_layout(*find_markers(grey, charuco_layout(board).getDictionary()), board)
    ids, places = charuco_points(board)
    if not matched or not (found := refine(grey, matched, places, charuco_edges(board), camera)):
        return None
    return Corners(ids[found.chosen], found.pixels, _points_mm(places[found.chosen], board), found.blur_px)


def _points_mm(places: np.ndarray, board: Board) -> np.ndarray:
    return np.c_[places * board.pitch_mm, np.zeros(len(places))]
