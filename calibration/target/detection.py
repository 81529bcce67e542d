"""Finding the board in one photograph."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from nelu3d.calibration.target.markers import find_markers, match_layout
from nelu3d.calibration.target.symmetry import Smoothed, locate, symmetric_points

from nelu3d.core.board import Board
from nelu3d.core.board_print import DICTIONARIES, printed_squares
from nelu3d.core.camera import CameraModel
from nelu3d.core.images import binned

MIN_CORNERS = 6


@dataclass(frozen=True, eq=False)
class Corners:
    ids: np.ndarray  # (n,)
    pixels: np.ndarray  # (n, 2)
    points_mm: np.ndarray  # (n, 3) in the board frame
    blur_px: float = 0.0  # the width of the print's edges, as a Gaussian's sigma
    anchored: bool = True  # or else points_mm are shifted by an unknown amount, and only their hull is surely board


def find_board(image: np.ndarray, board: Board, camera: CameraModel | None = None) -> Corners | None:
    """The board's corners in a mono or colour image of any depth. Knowing the camera makes them a little better."""
    grey = _grey(image)
    if board.type == "chessboard":
        matched = _chessboard(grey, board)
    else:
        matched = match_layout(*find_markers(grey, board.opencv().getDictionary()), board)
    return _refined(grey, board, camera, *matched) if matched else None


def refine_board(image: np.ndarray, board: Board, camera: CameraModel | None, corners: Corners) -> Corners | None:
    """As `find_board`, but starting from corners that were found in this view before."""
    return _refined(_grey(image), board, camera, corners.points_mm[:, :2] / board.pitch_mm, corners.pixels)


def _chessboard(grey: np.ndarray, board: Board) -> tuple[np.ndarray, np.ndarray] | None:
    factor = -(-max(grey.shape) // 900)
    small = cv2.normalize(np.sqrt(np.abs(binned(grey, factor))), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    found, pixels = cv2.findChessboardCornersSB(
        small, (board.columns - 1, board.rows - 1), flags=cv2.CALIB_CB_EXHAUSTIVE
    )
    if not found:
        return None
    grid = (pixels.reshape(board.rows - 1, -1, 2).astype(float) + 0.5) * factor - 0.5
    if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
        grid = grid[::-1]
    if grid[0, -1, 0] < grid[0, 0, 0]:
        grid = grid[::-1, ::-1]
    return symmetric_points(board)[1], grid.reshape(-1, 2)


def _refined(
    grey: np.ndarray, board: Board, camera: CameraModel | None, known: np.ndarray, pixels: np.ndarray
) -> Corners | None:
    if not (to_pixels := _board_to_image(known, pixels, camera)):
        return None
    ids, places = symmetric_points(board)
    near_marker = np.abs(places[:, None] - known).max(-1).min(1) < 2.5
    ids, places = ids[near_marker], places[near_marker]
    if len(ids) < MIN_CORNERS:
        return None
    smooth = Smoothed.of(
        grey, square_px=np.median(np.linalg.norm(to_pixels(places + 1) - to_pixels(places), axis=1)) / 2**0.5
    )
    located = locate(smooth, board, places, to_pixels)
    # The markers' outlines are too rough to say how the edges bend. The corners say it, unless they lie in one line.
    if located.good.sum() >= MIN_CORNERS and np.linalg.eigvalsh(np.cov(places[located.good].T))[0] > 0.3:
        to_pixels = _board_to_image(places[located.good], located.pixels[located.good], camera) or to_pixels
        located = locate(smooth, board, places, to_pixels)
    good = located.good
    if good.sum() < MIN_CORNERS:
        return None
    points_mm = np.c_[places * board.pitch_mm, np.zeros(len(places))]
    return Corners(ids[good], located.pixels[good], points_mm[good], float(np.median(located.blur_px[good])))


def settings_that_match(image: np.ndarray, board: Board) -> dict[str, object]:
    """The changes to `board` that would make it the board in this image; empty if there are none."""
    if board.type != "charuco":
        return {}
    grey = _grey(image)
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
            if matched and len(matched[0]) > most and _board_to_image(*matched, None):
                best, most = settings, len(matched[0])
    return {key: value for key, value in best.items() if value != getattr(board, key)}


def markers_in_white_middle(image: np.ndarray, board: Board) -> int:
    if board.type != "charuco":
        return 0
    matched = match_layout(*find_markers(_grey(image), board.opencv().getDictionary()), board)
    columns, rows = matched[0][::4].astype(int).T if matched else np.zeros((2, 0), int)
    return int(np.count_nonzero(~printed_squares(board)[rows, columns]))


def _grey(image: np.ndarray) -> np.ndarray:
    values = image.astype(np.float32)
    return values if image.ndim == 2 else cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)


def _board_to_image(squares: np.ndarray, pixels: np.ndarray, camera: CameraModel | None) -> Callable | None:
    """A smooth map through known points: perspective, the lens if known, and a cubic for whatever remains."""
    homography = cv2.findHomography(squares, camera.undistort(pixels) if camera else pixels)[0]
    if homography is None:
        return None
    middle, reach = squares.mean(0), np.ptp(squares, axis=0).max() / 2

    def flat(places: np.ndarray) -> np.ndarray:
        points = np.c_[places, np.ones(len(places))] @ homography.T
        return camera.project(points) if camera else points[:, :2] / points[:, 2:]

    def terms(places: np.ndarray) -> np.ndarray:
        x, y = ((places - middle) / reach).T
        xx, yy = x * x, y * y
        return np.stack([np.ones_like(x), x, y, xx, x * y, yy, xx * x, xx * y, x * yy, yy * y], 1)

    design, remainder = terms(squares), pixels - flat(squares)
    weights = np.linalg.solve(design.T @ design + 0.01 * np.eye(10), design.T @ remainder)
    square_px = np.linalg.norm(pixels.std(0)) / np.linalg.norm(squares.std(0))
    if not np.median(np.linalg.norm(remainder - design @ weights, axis=1)) < 0.1 * square_px:
        return None
    return lambda places: flat(places) + terms(places) @ weights
