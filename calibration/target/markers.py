"""The board's ArUco markers, which say roughly where each square is."""

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.board_print import charuco_layout, marker_squares, printed_squares
from nelu3d.core.images import bin_pixels

FIRST_TRY_PX = 900  # the longer side of the first, quickest attempt
SURE_CELL_PX = 2.8  # markers whose cells are this wide are all read
_MIN_TO_INFER = 8  # markers
_MIN_BEYOND = 3  # markers; one or two may be misread


def charuco_points(board: Board) -> tuple[np.ndarray, np.ndarray]:
    """Return ids (n,) and places (n, 2) of the corners between four printed squares, numbered as OpenCV does.

    A single ring has none, and the middles of its black squares serve instead, numbered by square.
    """
    usable = printed_squares(board)
    if board.border == 1:
        usable[tuple(marker_squares(board).T[::-1])] = False
        usable[:: board.rows - 1, :: board.columns - 1] = False  # these have markers on one side only
        return np.flatnonzero(usable), np.argwhere(usable)[:, ::-1] + 0.5
    usable = usable[:-1, :-1] & usable[1:, :-1] & usable[:-1, 1:] & usable[1:, 1:]
    return np.flatnonzero(usable), np.argwhere(usable)[:, ::-1] + 1.0


def find_markers(grey: np.ndarray, dictionary: cv2.aruco.Dictionary) -> tuple[np.ndarray, np.ndarray]:
    """Find ids (n,) and corner pixels (n, 4, 2), in the smallest copy of a float image that shows the markers well."""
    settings = cv2.aruco.DetectorParameters()
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = 11
    settings.polygonalApproxAccuracyRate = 0.07  # blur rounds a small marker's corners
    settings.perspectiveRemovePixelPerCell, settings.perspectiveRemoveIgnoredMarginPerCell = 8, 0.3
    settings.minMarkerPerimeterRate = 0.02
    settings.minMarkerDistanceRate = 0.03  # a marker lies close inside the outline of its own square
    detector = cv2.aruco.ArucoDetector(dictionary, settings)
    best = np.zeros(0, int), np.zeros((0, 4, 2))
    factor = -(-max(grey.shape) // FIRST_TRY_PX)
    while factor and min(grey.shape) >= 32 * factor:
        quads, ids, _ = detector.detectMarkers(_even_out_light(bin_pixels(grey, factor)))
        if len(quads) > len(best[0]):
            corners = np.reshape(quads, (-1, 4, 2)).astype(float)
            best = ids.ravel(), (corners + 0.5) * factor - 0.5
            side_px = np.median(np.linalg.norm(corners - np.roll(corners, 1, 1), axis=-1).min(1))
            if len(quads) >= 4 and side_px >= SURE_CELL_PX * (dictionary.markerSize + 2):
                break
        factor //= 2
    return best


def _even_out_light(grey: np.ndarray) -> np.ndarray:
    """Convert to eight bits, with the paper near white everywhere: a projector lights the board's rim poorly."""
    paper = cv2.blur(cv2.dilate(bin_pixels(grey, 8), np.ones((7, 7), np.uint8)), (5, 5))
    paper = np.maximum(paper, max(0.1 * float(np.percentile(paper, 95)), 1e-6))
    return cv2.convertScaleAbs(grey / cv2.resize(paper, grey.shape[::-1]), alpha=220)


def match_layout(ids: np.ndarray, quads: np.ndarray, board: Board) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the markers' corners on the board, in squares, and in pixels: both (n, 2).

    None unless markers that the layout makes neighbours are neighbours in the image. That fails for swapped rows and
    columns, the wrong legacy setting and the wrong first id, which would otherwise give plausible wrong corners.
    """
    layout = np.array(charuco_layout(board).getObjPoints(), float)[..., :2] / board.square_mm
    ids = ids - (board.first_id or 0)
    known = (ids >= 0) & (ids < len(layout))
    if _continue_the_layout(ids, known, quads, len(layout), board):
        return None
    squares, quads = layout[ids[known]], quads[known]
    apart = squares.mean(1) - squares.mean(1)[:, None]
    distance = np.linalg.norm(apart, axis=-1)
    first, second = np.nonzero((distance > 0.5) & (distance < 2.1))
    sides = np.stack([quads[:, 1:3].mean(1) - quads.mean(1), quads[:, 2:].mean(1) - quads.mean(1)], -1)
    px_per_square = sides * 2 / board.marker_share
    apart_px = quads.mean(1)[second] - quads.mean(1)[first]
    seen_apart = (np.linalg.pinv(px_per_square)[first] @ apart_px[..., None])[..., 0]
    agree = np.linalg.norm(seen_apart - apart[first, second], axis=-1) < 0.6
    kept = np.unique(first[agree])
    if len(kept) < 4 or agree.mean() < 0.8:
        return None
    return squares[kept].reshape(-1, 2), quads[kept].reshape(-1, 2)


def _continue_the_layout(ids: np.ndarray, known: np.ndarray, quads: np.ndarray, count: int, board: Board) -> bool:
    """Say whether markers just outside the layout's ids lie among its own. It is then shifted by whole rows."""
    beyond = ~known & (ids >= -board.columns) & (ids < count + board.columns)
    if beyond.sum() < _MIN_BEYOND or not known.any():
        return False
    middles = quads.mean(1)
    square_px = np.linalg.norm(quads[beyond, 0] - quads[beyond, 1], axis=-1) / board.marker_share
    nearest_px = np.linalg.norm(middles[beyond, None] - middles[known], axis=-1).min(1)
    return bool(np.sum(nearest_px < 2.5 * square_px) >= _MIN_BEYOND)


def infer_first_id(ids: np.ndarray, quads: np.ndarray, board: Board) -> int | None:
    """Return the id of the board's first marker, if one alone fits, with markers in both the first row and the last."""
    middles = np.array(charuco_layout(board).getObjPoints(), float)[..., :2].mean(1) / board.square_mm
    count, pixels = len(middles), quads.mean(1)
    if len(ids) < _MIN_TO_INFER or np.ptp(ids) < count - board.columns:
        return None
    square_px = np.median(np.linalg.norm(quads[:, 0] - quads[:, 1], axis=-1)) / board.marker_share
    middle_id, rows = int(np.median(ids)), {}  # of the markers that fit each first id
    for first in range(max(middle_id - count + 1, 0), middle_id + 1):
        known = (ids >= first) & (ids < first + count)
        if (~known).sum() < _MIN_BEYOND:
            places = middles[ids[known] - first]
            inliers = cv2.findHomography(places, pixels[known], cv2.RANSAC, square_px / 2)[1]
            rows[first] = places[:0, 1] if inliers is None else places[inliers.ravel() > 0, 1]
    best, second, *_ = *sorted(map(len, rows.values()), reverse=True), 0, 0
    if best < max(0.9 * len(ids), second + 2):
        return None
    first = max(rows, key=lambda first: len(rows[first]))
    return first if np.ptp(rows[first]) > board.rows - 1.5 else None
