"""Where the 3D view is seen from. Pixels are the window's, and millimetres are in the scanner's camera frame."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

FIELD_OF_VIEW_DEG = 25.0
_TAN_HALF_FIELD = float(np.tan(np.radians(FIELD_OF_VIEW_DEG / 2)))
_TURN_PER_HEIGHT = 4.0  # radians, for a drag across the view
_MARGIN = 1.12

Pixel = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Viewpoint:
    target_mm: np.ndarray = field(default_factory=lambda: np.zeros(3))
    distance_mm: float = 1.0
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))  # rows: right, down and forward
    frame_px: tuple[int, int, int, int] = (0, 0, 1, 1)  # left, top, width, height

    @classmethod
    def taking_in(cls, points_mm: np.ndarray, aspect: float, direction: np.ndarray | None = None) -> "Viewpoint":
        """By default from the side on which the camera stood."""
        middle = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
        forward = middle if direction is None else direction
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
        return self.frame_px[3] / 2 / _TAN_HALF_FIELD

    @property
    def _centre_px(self) -> np.ndarray:
        return np.add(self.frame_px[:2], np.divide(self.frame_px[2:], 2))

    def ray(self, pixel: Pixel) -> tuple[np.ndarray, np.ndarray]:
        return self.eye_mm, np.append((np.add(pixel, 0.5) - self._centre_px) / self._focal_px, 1) @ self.axes

    def project(self, points_mm: np.ndarray) -> np.ndarray:
        """NaN for a point behind the eye."""
        seen = (points_mm - self.eye_mm) @ self.axes.T
        return seen[:, :2] / np.where(seen[:, 2:] > 0, seen[:, 2:], np.nan) * self._focal_px + self._centre_px

    def frames(self, points_mm: np.ndarray, corner: Pixel, opposite: Pixel) -> np.ndarray:
        pixels = self.project(points_mm)
        return np.all((pixels >= np.minimum(corner, opposite)) & (pixels <= np.maximum(corner, opposite)), axis=1)

    def window_mm(self, corner: Pixel, opposite: Pixel) -> np.ndarray:
        """The corners of that frame, held close in front of the eye."""
        pixels = [corner, (corner[0], opposite[1]), opposite, (opposite[0], corner[1])]
        return self.eye_mm + np.array([self.ray(pixel)[1] for pixel in pixels]) * self.distance_mm / 4

    def turned(self, moved_px: np.ndarray) -> "Viewpoint":
        across, down = moved_px * _TURN_PER_HEIGHT / self.frame_px[3]
        return replace(self, axes=cv2.Rodrigues(np.array([down, -across, 0]))[0] @ self.axes)

    def slid(self, moved_px: np.ndarray) -> "Viewpoint":
        return replace(self, target_mm=self.target_mm - moved_px @ self.axes[:2] * self.distance_mm / self._focal_px)

    def zoomed(self, factor: float, pixel: Pixel) -> "Viewpoint":
        """What lies under the pointer stays there."""
        distance_mm = float(np.clip(self.distance_mm / factor, 0.5, 1e5))
        slid = self.slid((self._centre_px - pixel) * (1 - distance_mm / self.distance_mm))
        return replace(slid, distance_mm=distance_mm)
