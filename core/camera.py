"""The camera model: OpenCV's pinhole with distortion. Pixel centres lie on whole numbers."""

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
        """Each pixel's direction with z = 1: float32 (height, width, 3)."""
        x, y = cv2.initInverseRectificationMap(
            self.matrix, self.distortion, None, np.eye(3), (self.width, self.height), cv2.CV_32FC1
        )
        return np.dstack([x, y, np.ones_like(x)])

    def project(self, points_mm: np.ndarray) -> np.ndarray:
        """Pixels (n, 2) of camera-frame points (n, 3)."""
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
