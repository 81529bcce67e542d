"""Finding the board in one photograph."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.target.grids import measure_grid, place_grid, point_counts, point_total
from nelu3d.calibration.target.markers import charuco_points, find_markers, infer_first_id, match_layout
from nelu3d.calibration.target.refinement import charuco_edges, refine
from nelu3d.core.board import Board
from nelu3d.core.board_print import charuco_layout
from nelu3d.core.camera import CameraModel
from nelu3d.core.images import bin_pixels

_NEGATIVE_CELLS = 33  # across the patch that gives the brightness of paper, which is a twelfth of the picture


@dataclass(frozen=True, eq=False)
class Corners:
    """These are the corners between squares, or the centres of circles."""

    ids: np.ndarray  # (n,) row by row, as OpenCV numbers them
    pixels: np.ndarray  # (n, 2)
    points_mm: np.ndarray  # (n, 3) in the board frame
    blur_px: float = 0.0  # the width of the print's edges, as a Gaussian's sigma
    anchored: bool = True  # or else ids and points_mm have an unknown offset, and only their hull is surely board
    first_id: int | None = None  # of the markers, if the photograph proves one that the description leaves out

    def region(self, shape: tuple[int, ...]) -> np.ndarray:
        """Mark the pixels within the outermost corners."""
        region = np.zeros(shape[:2], np.uint8)
        cv2.fillConvexPoly(region, cv2.convexHull(self.pixels.astype(np.int32)), 1)
        return region.view(bool)


def find_board(image: np.ndarray, board: Board, camera: CameraModel | None = None) -> Corners | None:
    """Find the board's corners in a mono or colour image of any depth. Knowing the camera improves them a little."""
    grey = as_grey(image)
    if board.type == "charuco":
        found = _find_charuco(grey, board, camera)
        # The middle of a negative with a border would be black, and could not show the patterns.
        return found or (None if board.border else _find_charuco(as_negative(grey), board, camera))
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


def as_negative(grey: np.ndarray) -> np.ndarray:
    """Exchange ink and paper, and keep the light as uneven as it was."""
    window = np.ones((_NEGATIVE_CELLS,) * 2, np.uint8)
    small = bin_pixels(grey, max(max(grey.shape) // (12 * _NEGATIVE_CELLS), 1))
    paper = cv2.resize(cv2.blur(cv2.dilate(small, window), window.shape), grey.shape[::-1])
    return np.maximum(np.float32(1.1) * paper - grey, 0)


def _find_charuco(grey: np.ndarray, board: Board, camera: CameraModel | None) -> Corners | None:
    markers, quads = find_markers(grey, charuco_layout(board).getDictionary())
    first_id = infer_first_id(markers, quads, board) if board.first_id is None else None
    matched = match_layout(markers - (first_id or 0), quads, board)
    ids, places = charuco_points(board)
    if not matched or not (found := refine(grey, matched, places, charuco_edges(board), camera)):
        return None
    points_mm = _points_mm(places[found.chosen], board)
    return Corners(ids[found.chosen], found.pixels, points_mm, found.blur_px, first_id=first_id or None)


def _points_mm(places: np.ndarray, board: Board) -> np.ndarray:
    return np.c_[places * board.pitch_mm, np.zeros(len(places))]
