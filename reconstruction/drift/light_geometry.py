"""How a calibration's light lies in the camera frame, and how far it seems to move when the points in it do."""

from dataclasses import dataclass

import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.reconstruction.drift.stripe_direction import stripe_direction
from nelu3d.reconstruction.field.calibration import Calibration


def rays_through(camera: CameraModel, pixels: np.ndarray) -> np.ndarray:
    return np.c_[camera.undistort(pixels), np.ones(len(pixels))]


def texels_at(calibration: Calibration, points_mm: np.ndarray) -> np.ndarray:
    matrix = calibration.light_rays.field_from_camera
    light = points_mm @ matrix[:, :3].T + matrix[:, 3]
    return light[..., :2] / light[..., 3:]


def parallax_px_per_mm(calibration: Calibration) -> np.ndarray:
    """How the patterns slide across the image as a surface in the middle of the volume moves away."""
    middle_mm = calibration.volume.corners_mm.mean(0)
    pixel_mm = middle_mm[2] / calibration.camera.focal_px
    steps_mm = np.array([[0, 0, 0], [pixel_mm, 0, 0], [0, pixel_mm, 0], middle_mm / middle_mm[2]])
    here, *moved = texels_at(calibration, middle_mm + steps_mm)
    return np.linalg.solve(np.transpose(moved[:2] - here), here - moved[2])


@dataclass(frozen=True, eq=False)
class Readings:
    """Places along camera rays, each with the stripe that passes through it."""

    calibration: Calibration
    rays: np.ndarray
    w: np.ndarray

    @property
    def mm_per_w(self) -> np.ndarray:
        return self.calibration.light_rays.mm_per_w(self.rays, self.w)

    @property
    def points_mm(self) -> np.ndarray:
        return self.rays * self.calibration.light_rays.depth_mm(self.rays, self.w)[:, None]

    def offsets_w(self, points_mm: np.ndarray) -> np.ndarray:
        """How much further along each ray the stripe that passes through these points (..., n, 3) is met."""
        here, there = texels_at(self.calibration, self.points_mm), texels_at(self.calibration, points_mm)
        direction = stripe_direction(self.calibration)
        rate = np.sum(direction.normals(here) * self.calibration.light_rays.lines(self.rays)[:, 2:], 1)
        return np.sum((there - here) * direction.normals((here + there) / 2), -1) * rate / (rate**2 + 1e-6)
