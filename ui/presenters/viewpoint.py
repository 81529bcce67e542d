"""Where the 3D view is seen from. Pixels are the view's, and millimetres are in the scanner's camera frame."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

FIELD_OF_VIEW_DEG = 25.0
_TAN_HALF_FIELD = float(np.tan(np.radians(FIELD_OF_VIEW_DEG / 2)))
_TURN_PER_HEIGHT = 4.0  # radians, for a drag across the view
_MARGIN = 1.12

Pixel = tuple[int, int]
# Where the eye looks. Front is the scanner's camera.
DIRECTIONS = {
    "Front": (0, 0, 1),
    "Back": (0, 0, -1),
    "Left": (1, 0, 0),
    "Right": (-1, 0, 0),
    "Top": (0, 1, 1e-6),
    "Bottom": (0, -1, 1e-6),
    "Corner": (-1, 0.8, 1),
}


@dataclass(frozen=True, eq=False)
class Viewpoint:
    target_mm: np.ndarray = field(default_factory=lambda: np.zeros(3))
    distance_mm: float = 1.0
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))  # rows: right, down and forward
    size_px: Pixel = (1, 1)

    @classmethod
    def taking_in(cls, points_mm: np.ndarray, aspect: float, forward: ArrayLike) -> "Viewpoint":
        middle = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
        forward = np.array(forward, float)
        right = np.cross([0, 1, 0], forward)
        axes = np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)])
        x, y, z = axes @ (points_mm - middle).T
        needed_mm = np.maximum(np.abs(x) / aspect, np.abs(y)) * _MARGIN / _TAN_HALF_FIELD - z
        return cls(middle, max(float(needed_mm.max()), 1.0), axes)

    @property
    def eye_mm(self) -> np.ndarray:
        return self.target_mm - self.axes[2] * self.distance_mm

    @property
    def _focal_px(self) -> float:
        return self.size_px[1] / 2 / _TAN_HALF_FIELD

    @property
    def pixel_mm(self) -> float:
        """Return a pixel's width at the distance of the target."""
        return self.distance_mm / self._focal_px

    @property
    def _centre_px(self) -> np.ndarray:
        return np.divide(self.size_px, 2)

    def ray(self, pixel: Pixel) -> tuple[np.ndarray, np.ndarray]:
        return self.eye_mm, np.append((np.add(pixel, 0.5) - self._centre_px) / self._focal_px, 1) @ self.axes

    def project(self, points_mm: np.ndarray) -> np.ndarray:
        """Project points to pixels, with NaN for a point behind the eye."""
        seen = (points_mm - self.eye_mm) @ self.axes.T
        return seen[:, :2] / np.where(seen[:, 2:] > 0, seen[:, 2:], np.nan) * self._focal_px + self._centre_px

    def frames(self, points_mm: np.ndarray, corner: Pixel, opposite: Pixel) -> np.ndarray:
        pixels = self.project(points_mm)
        return np.all((pixels >= np.minimum(corner, opposite)) & (pixels <= np.maximum(corner, opposite)), axis=1)

    def turn(self, moved_px: np.ndarray) -> "Viewpoint":
        across, down = moved_px * _TURN_PER_HEIGHT / self.size_px[1]
        (cos_x, cos_y), (sin_x, sin_y) = np.cos([down, across]), np.sin([down, across])
        tilt = np.array([[1, 0, 0], [0, cos_x, -sin_x], [0, sin_x, cos_x]])
        return replace(self, axes=tilt @ np.array([[cos_y, 0, -sin_y], [0, 1, 0], [sin_y, 0, cos_y]]) @ self.axes)

    def slide(self, moved_px: np.ndarray) -> "Viewpoint":
        return replace(self, target_mm=self.target_mm - moved_px @ self.axes[:2] * self.pixel_mm)

    def zoom(self, factor: float, pixel: Pixel) -> "Viewpoint":
        """What lies under the pointer stays there."""
        distance_mm = float(np.clip(self.distance_mm / factor, 0.5, 1e5))
        slid = self.slide((self._centre_px - pixel) * (1 - distance_mm / self.distance_mm))
        return replace(slid, distance_mm=distance_mm)
