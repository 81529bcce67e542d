"""One straight motion of the board, fitted to every stop of a sweep."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Motion:
    """At stop i, the board point p lies at camera_from_board @ p + origin_mm + travel_mm[i] * axis."""

    camera_from_board: np.ndarray  # (3, 3) rotation
    origin_mm: np.ndarray  # (3,)
    axis: np.ndarray  # (3,) unit, pointing away from the camera
    travel_mm: np.ndarray  # (stops,) ascending from 0
    reprojection_px: float
    scale_verified: bool
