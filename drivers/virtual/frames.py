"""Vectors and poses of the simulated world.

Many vectors are one float32 array (3, n), which keeps NumPy's loops long. Lengths are millimetres at scale 1.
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
    """The rotation about this vector, by its length."""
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
