"""Finding the board in one photograph."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from nelu3d.calibration.target.grids import DIAGONAL, measure_grid, place_grid, point_counts, point_total
from nelu3d.calibration.target.mapping import board_to_image
from nelu3d.calibration.target.markers import charuco_points, find_markers, match_layout
from nelu3d.calibration.target.refinement import CHESSBOARD_EDGES, charuco_edges, refine

from nelu3d.core.board import Board
from nelu3d.core.board_print import DICTIONARIES, printed_squares
from nelu3d.core.camera import CameraModel


@dataclass(frozen=True, eq=False)
class Corners:
    """The corners between squares, or the centres of circles."""

    ids: np.ndarray  # (n,) row by row, as OpenCV numbers them
    pixels: np.ndarray  # (n, 2)
    points_mm: np.ndarray  # (n, 3) in the board frame
    blur_px: float = 0.0  # the width of the print's edges, as a Gaussian's sigma
    anchored: bool = True  # or else ids and points_mm have an unknown offset, and only their hull is surely board


def find_board(image: np.ndarray, board: Board, camera: CameraModel | None = None) -> Corners | None:
    """The board's corners in a mono or colour image of any depth. Knowing the camera makes them a little better."""
    grey = as_grey(image)
    if board.type == "charuco":
        matched = match_layout(*find_markers(grey, board.opencv().getDictionary()), board)
        return _refined(grey, board, camera, matched, *charuco_points(board)) if matched else None
    grid = measure_grid(grey, board.type, point_total(board), camera)
    if not grid or not (placed := place_grid(grid.lattice, board)):
        return None
    ids = placed.indices @ [1, point_counts(board)[0]] // (board.squares[0] // board.columns)
    places, order = placed.indices + (1.0 if board.type == "chessboard" else 0.5), np.argsort(ids)
    return Corners(ids[order], placed.pixels[order], _points_mm(places[order], board), grid.blur_px, placed.anchored)


def refine_board(image: np.ndarray, board: Board, camera: CameraModel | None, corners: Corners) -> Corners | None:
    """Measure corners again that were found in this view before, with no search. Some may drop out."""
    places = corners.points_mm[:, :2] / board.pitch_mm
    return _refined(as_grey(image), board, camera, (places, corners.pixels), corners.ids, places, corners.anchored)


def as_grey(image: np.ndarray) -> np.ndarray:
    """A float32 copy."""
    values = cv2.patchNaNs(np.array(image, np.float32, order="C")) if image.dtype.kind == "f" else image.astype("f4")
    return values if image.ndim == 2 else cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)


def _refined(
    grey: np.ndarray,
    board: Board,
    camera: CameraModel | None,
    known: tuple[np.ndarray, np.ndarray],
    ids: np.ndarray,
    places: np.ndarray,
    anchored: bool = True,
) -> Corners | None:
    edges = charuco_edges(board) if board.type == "charuco" else {"chessboard": CHESSBOARD_EDGES}.get(board.type)
    to_lattice = np.linalg.inv(DIAGONAL) if board.type == "circles" and board.asymmetric else np.eye(2)
    if not (found := refine(grey, (known[0] @ to_lattice, known[1]), places @ to_lattice, edges, camera)):
        return None
    return Corners(ids[found.chosen], found.pixels, _points_mm(places[found.chosen], board), found.blur_px, anchored)


def _points_mm(places: np.ndarray, board: Board) -> np.ndarray:
    return np.c_[places * board.pitch_mm, np.zeros(len(places))]


def settings_that_match(image: np.ndarray, board: Board) -> dict[str, object]:
    """The changes to `board` that would make it the board in this image; empty if there are none."""
    if board.type != "charuco":
        return {}
    grey = as_grey(image)
    best: dict[str, object] = {}
    most = 0
    for name in sorted(DICTIONARIES, key=lambda name: (name != board.dictionary, DICTIONARIES[name])):
        dictionary = cv2.aruco.getPredefinedDictionary(DICTIONARIES[name])
        if len(dictionary.bytesList) < board.columns * board.rows // 2:
            continue
        markers = find_markers(grey, dictionary)
        shapes = [(board.columns, board.rows), (board.rows, board.columns)]
        for (columns, rows), legacy in product(shapes, [board.legacy, not board.legacy]):
            settings = {"dictionary": name, "columns": columns, "rows": rows, "legacy": legacy}
            matched = match_layout(*markers, board.model_copy(update=settings))
            if matched and len(matched[0]) > most and board_to_image(*matched, None):
                best, most = settings, len(matched[0])
    return {key: value for key, value in best.items() if value != getattr(board, key)}


def markers_in_white_middle(image: np.ndarray, board: Board) -> int:
    if board.type != "charuco":
        return 0
    matched = match_layout(*find_markers(as_grey(image), board.opencv().getDictionary()), board)
    columns, rows = matched[0][::4].astype(int).T if matched else np.zeros((2, 0), int)
    return int(np.count_nonzero(~printed_squares(board)[rows, columns]))
