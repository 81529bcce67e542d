"""The simulated world is built from these vectors, poses and signed distances.

Many vectors are one float32 array (3, n), which keeps NumPy's loops long. Lengths are millimetres at scale 1. A signed
distance is negative inside its solid, and never more than the true distance.
"""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from nelu3d.geometry import vectors

dot, unit = partial(vectors.dot, axis=0), partial(vectors.unit, axis=0)
Triple = tuple[float, float, float]
CENTRE_Z = 600.0  # from the camera to the middle of the volume
HALF_DEPTH = 50.0


def column(*values: float) -> np.ndarray:
    return np.array(values, np.float32)[:, None]


def turn(x_deg: float = 0, y_deg: float = 0, z_deg: float = 0) -> np.ndarray:
    """Return the rotation matrix for this rotation vector."""
    return cv2.Rodrigues(np.radians([x_deg, y_deg, z_deg], dtype=float))[0].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Pose:
    """A local point p lies at rotation @ p + origin in the camera frame."""

    rotation: np.ndarray  # (3, 3)
    origin: np.ndarray  # (3, 1)

    def local(self, points: np.ndarray) -> np.ndarray:
        return self.rotation.T @ (points - self.origin)


# The bench's y points straight down, and the camera looks down on it a little.
BENCH = Pose(turn(12), column(0, 0, CENTRE_Z))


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
    """Return the distance from the upright axis."""
    return np.sqrt(points[0] ** 2 + points[2] ** 2)


def disc(
    radial: np.ndarray, level: np.ndarray, radius: float, span: tuple[float, float], rounding: float
) -> np.ndarray:
    """A disc is a cylinder with rounded rims, which runs between two levels of its axis."""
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
