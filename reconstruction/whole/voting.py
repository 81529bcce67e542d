"""Where one view saw through another's surface, one of them is wrong, and the views vote on which."""

from collections.abc import Callable, Sequence

import numpy as np

from nelu3d.reconstruction.registration.depth_view import DepthView

Posed = tuple[DepthView, np.ndarray]  # a view, and its object_from_view


def vote_on_points(
    points_mm: np.ndarray,
    sigma_mm: np.ndarray,
    others: Sequence[Posed],
    weigh: Callable[[np.ndarray], np.ndarray],
    tolerance_mm: float,
) -> np.ndarray:
    """Say which of these points stand. A point has half a vote for itself, so it loses to one view that is as sure."""
    votes = weigh(sigma_mm) / 2
    for view, pose in others:
        stance = view.shows(points_mm, pose, tolerance_mm).astype(int) - view.saw_through(points_mm, pose, tolerance_mm)
        point = view.point_at.ravel()[view.pixels_of(points_mm, pose)]
        votes += stance * weigh(np.where(point < 0, 0, view.sigma_mm[point]))  # the background is sure
    return votes > 0


def find_refuted_pixels(posed: Posed, kept: np.ndarray, upheld_mm: np.ndarray, tolerance_mm: float) -> np.ndarray:
    """Mark the pixels whose point lost its vote, or whose ray passes through a point that won."""
    view, pose = posed
    refuted = ~np.append(kept, True)[view.point_at]
    refuted.ravel()[view.pixels_of(upheld_mm[view.saw_through(upheld_mm, pose, tolerance_mm)], pose)] = True
    return refuted
