"""The projector's light as rays that spread from one centre.

The middle frame has its origin among the boards, and its z along their mean normal. The centre is written (a, b, r):
the light at (x, y, z) met the middle plane, z = 0, at ((x + a z) / (1 + r z), (y + b z) / (1 + r z)). So parallel
light is simply r = 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from nelu3d.calibration.camera.bundle import Bundle
from nelu3d.geometry.vectors import unit


@dataclass(frozen=True, eq=False)
class Beam:
    axes: np.ndarray  # (3, 3), the middle frame's, as columns in the camera frame
    origin_mm: np.ndarray
    centre: np.ndarray  # (a, b, r)

    @classmethod
    def from_the_camera(cls, bundle: Bundle) -> "Beam":
        normal = unit(bundle.normals.mean(0))
        down = unit(np.cross(normal, [1, 0, 0]))
        axes, along = np.column_stack([np.cross(down, normal), down, normal]), bundle.centres_mm @ normal
        framed = cls(axes, bundle.centres_mm[[along.argmin(), along.argmax()]].mean(0), np.zeros(3))
        return replace(framed, centre=framed.camera)

    @property
    def camera(self) -> np.ndarray:
        """Return the camera's own centre, as (a, b, r)."""
        eye = -self.origin_mm @ self.axes
        return np.array([eye[0], eye[1], 1]) / -eye[2]

    @property
    def parallax(self) -> float:
        """This is about the tangent of the angle between the light and the camera."""
        return float(np.linalg.norm((self.centre - self.camera)[:2]))

    @property
    def middle_from_camera(self) -> np.ndarray:
        """This projective (4, 4) gives x and y where a point's light ray meets the middle plane, and z / (1 + r z)."""
        a, b, r = self.centre
        rigid = np.vstack([np.c_[self.axes.T, -self.origin_mm @ self.axes], [0, 0, 0, 1]])
        return np.array([[1, 0, a, 0], [0, 1, b, 0], [0, 0, 1, 0], [0, 0, r, 1]]) @ rigid

    def coordinates(self, points_mm: np.ndarray) -> np.ndarray:
        """Apply `middle_from_camera` to points (..., 3)."""
        matrix = self.middle_from_camera
        mapped = points_mm @ matrix[:, :3].T + matrix[:, 3]
        return mapped[..., :3] / mapped[..., 3:]

    def rays(self, middle_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the light rays through middle-plane points (..., 2), as points and directions in the camera frame."""
        slopes = middle_mm * self.centre[2] - self.centre[:2]
        return self.origin_mm + middle_mm @ self.axes[:, :2].T, self.axes[:, 2] + slopes @ self.axes[:, :2].T
