"""One straight motion of the board, fitted to every stop of a sweep."""

from dataclasses import dataclass

import numpy as np

from nelu3d.core.board import Board


@dataclass(frozen=True, eq=False)
class Motion:
    """At stop i, the board point p lies at camera_from_board @ p + origin_mm + travel_mm[i] * axis.

    A bowed board's surface has z = bow_terms(board, xy) @ bow_mm, and z = 0 is the best plane through its middle.
    """

    camera_from_board: np.ndarray  # (3, 3) rotation
    origin_mm: np.ndarray  # (3,)
    axis: np.ndarray  # (3,) unit, pointing away from the camera
    travel_mm: np.ndarray  # (stops,) ascending from 0
    reprojection_px: float
    scale_verified: bool
    bow_mm: np.ndarray  # (3,), zero unless the corners clearly show a bow
    tip: np.ndarray  # (stops, 2), the slopes of that plane about its centre; zero unless the stage clearly pitches


def bow_terms(board: Board, points_mm: np.ndarray) -> np.ndarray:
    """Three quadratic shapes (..., 3) at board points (..., 2). Each averages zero over the white middle."""
    x0, y0, x1, y1 = board.blank_mm or (0, 0, *board.size_mm)
    u, v = (2 * points_mm[..., 0] - x0 - x1) / (x1 - x0), (2 * points_mm[..., 1] - y0 - y1) / (y1 - y0)
    return np.stack([u * u - 1 / 3, u * v, v * v - 1 / 3], -1)
