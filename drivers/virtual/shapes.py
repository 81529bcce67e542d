"""Signed distances of simple solids: negative inside, and never more than the true distance."""

import numpy as np

from nelu3d.drivers.virtual.frames import Triple, column, dot


def sphere(points: np.ndarray, centre: Triple, radius: float) -> np.ndarray:
    offset = points - column(*centre)
    return np.sqrt(dot(offset, offset)) - radius


def capsule(points: np.ndarray, start: Triple, end: Triple, radius: float) -> np.ndarray:
    axis = column(*end) - column(*start)
    share = np.clip(dot(points - column(*start), axis) / dot(axis, axis), 0, 1)
    return sphere(points - share * axis, start, radius)


def box(points: np.ndarray, centre: Triple, half_size: Triple, rounding: float = 0) -> np.ndarray:
    return _beyond_faces(np.abs(points - column(*centre)) - column(*half_size) + rounding) - rounding


def from_axis(points: np.ndarray) -> np.ndarray:
    """Distance from the upright axis."""
    return np.sqrt(points[0] ** 2 + points[2] ** 2)


def disc(
    radial: np.ndarray, level: np.ndarray, radius: float, span: tuple[float, float], rounding: float
) -> np.ndarray:
    """A cylinder that runs between two levels of its axis, with rounded rims."""
    axial = np.abs(level - (span[0] + span[1]) / 2) - (span[1] - span[0]) / 2
    return _beyond_faces(np.stack([radial - radius, axial]) + rounding) - rounding


def union(*distances: np.ndarray, fillet: float = 0) -> np.ndarray:
    joined = distances[0]
    for other in distances[1:]:
        swell = np.maximum(fillet - np.abs(joined - other), 0) ** 2 / (4 * fillet) if fillet else 0
        joined = np.minimum(joined, other) - swell
    return joined


def _beyond_faces(excess: np.ndarray) -> np.ndarray:
    return np.sqrt((np.maximum(excess, 0) ** 2).sum(0)) + np.minimum(excess.max(0), 0)
