"""The camera model is OpenCV's pinhole with distortion. Pixel centres lie on whole numbers."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np


@dataclass(frozen=True, eq=False)
class CameraModel:
    width: int
    height: int
    matrix: np.ndarray  # (3, 3)
    distortion: np.ndarray  # k1, k2, p1, p2, k3, ...

    @property
    def focal_px(self) -> float:
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    @cached_property
    def rays(self) -> np.ndarray:
        """Return each pixel's direction with z = 1: float32 (height, width, 3)."""
        # Distortion is smooth, so a coarse grid that overhangs the image is interpolated.
        step = 4 if self.focal_px > 1000 else 2 if self.focal_px > 250 else 1  # the error goes with step² / focal
        u, v = ((np.arange(-1, size // step + 2) + 0.5) * step - 0.5 for size in (self.width, self.height))
        coarse = self.undistort(np.stack(np.meshgrid(u, v), -1)).reshape(len(v), len(u), 2).astype(np.float32)
        fine = cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
        rays = np.ones((self.height, self.width, 3), np.float32)
        rays[..., :2] = fine[step : step + self.height, step : step + self.width]
        return rays

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """Return x / z and y / z (n, 2) of the rays through pixels (n, 2)."""
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-5)  # the default stops short on wide lenses
        points = np.ascontiguousarray(pixels, float).reshape(-1, 1, 2)
        return cv2.undistortPoints(points, self.matrix, self.distortion, criteria=until).reshape(-1, 2)

    def project(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the pixels (n, 2) of camera-frame points (n, 3)."""
        points = np.ascontiguousarray(points_mm, float)
        return cv2.projectPoints(points, np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0].reshape(-1, 2)

    def to_json(self) -> dict:
        return {
            "image_width": self.width,
            "image_height": self.height,
            "camera_matrix": self.matrix.tolist(),
            "distortion_coefficients": self.distortion.tolist(),
        }

    @classmethod
    def from_json(cls, data: dict) -> "CameraModel":
        matrix, distortion = (np.array(data[key], float) for key in ("camera_matrix", "distortion_coefficients"))
        return cls(data["image_width"], data["image_height"], matrix.reshape(3, 3), distortion.ravel())
