"""These functions say where the stripes lie in the camera's frame, and how far they seem to move with a point."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.geometry.robust import fit_robustly
from nelu3d.reconstruction.drift.tiles import stripe_normals
from nelu3d.reconstruction.field.calibration import Calibration

_PATCH_TEXELS = 15  # along each side of a patch in which the stripes' direction is measured
_DEGREE = 3  # of the polynomial for the stripes' direction, which a lens bends smoothly
_ANGLE_SIGMA = 1e-3  # radians, of the direction in one patch
_BEND_SIGMA = 0.3  # radians, the prior on each term of the polynomial


def rays_through(camera: CameraModel, pixels: np.ndarray) -> np.ndarray:
    return np.c_[camera.undistort(pixels), np.ones(len(pixels))]


def texels_at(calibration: Calibration, points_mm: np.ndarray) -> np.ndarray:
    matrix = calibration.light_rays.field_from_camera
    light = points_mm @ matrix[:, :3].T + matrix[:, 3]
    return light[..., :2] / light[..., 3:]


def parallax_px_per_mm(calibration: Calibration) -> np.ndarray:
    """Return how the patterns slide across the image as a surface in the middle of the volume moves away."""
    middle_mm = calibration.volume.corners_mm.mean(0)
    pixel_mm = middle_mm[2] / calibration.camera.focal_px
    steps_mm = np.array([[0, 0, 0], [pixel_mm, 0, 0], [0, pixel_mm, 0], middle_mm / middle_mm[2]])
    here, *moved = texels_at(calibration, middle_mm + steps_mm)
    return np.linalg.solve(np.transpose(moved[:2] - here), here - moved[2])


@dataclass(frozen=True, eq=False)
class Readings:
    """Each reading is a place along a camera ray, which names the stripe that passes through it."""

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
        """Return how much further along each ray the stripe through these points (..., n, 3) is met."""
        here, there = texels_at(self.calibration, self.points_mm), texels_at(self.calibration, points_mm)
        direction = stripe_direction(self.calibration)
        rate = np.sum(direction.normals(here) * self.calibration.light_rays.lines(self.rays)[:, 2:], 1)
        return np.sum((there - here) * direction.normals((here + there) / 2), -1) * rate / (rate**2 + 1e-6)


@dataclass(frozen=True, eq=False)
class StripeDirection:
    size: np.ndarray  # of the field, in texels
    mean: float  # the normal's angle
    terms: np.ndarray

    def normals(self, texels: np.ndarray) -> np.ndarray:
        angles = self.mean + _polynomials(texels, self.size) @ self.terms
        return np.stack([np.cos(angles), np.sin(angles)], -1)


@lru_cache(maxsize=1)
def stripe_direction(calibration: Calibration) -> StripeDirection:
    table = calibration.table
    light, size = table.middle, np.array(table.known.shape[::-1])
    along_sides = (np.linspace(1, side - _PATCH_TEXELS - 2, num=24).astype(int) for side in size)
    starts = np.stack(np.meshgrid(*along_sides), -1)
    u, v = np.moveaxis(starts.reshape(-1, 1, 2) + np.mgrid[:_PATCH_TEXELS, :_PATCH_TEXELS].reshape(2, -1).T, -1, 0)
    whole = table.known[v, u].all(1)
    u, v = (u[whole], v[whole]) if whole.any() else (u, v)
    across, down = light[v, u + 1] - light[v, u - 1], light[v + 1, u] - light[v - 1, u]
    shares = 1 / (np.sum(across**2 + down**2, 2) + 1e-4)  # so that a seam in the field cannot outvote the stripes
    x, y = stripe_normals(across, down, shares).T
    doubled = (x + 1j * y) ** 2
    mean = float(np.angle(doubled.sum())) / 2
    design, bends = _polynomials(np.c_[u.mean(1), v.mean(1)], size), np.angle(doubled * np.exp(-2j * mean)) / 2
    fit = fit_robustly(design, bends, np.full(len(bends), _ANGLE_SIGMA), np.full(design.shape[1], _BEND_SIGMA), 1)
    return StripeDirection(size, mean, fit.solution)


def _polynomials(texels: np.ndarray, size: np.ndarray) -> np.ndarray:
    u, v = np.moveaxis(np.clip(2 * texels / size - 1, -1.2, 1.2), -1, 0)
    return np.stack([u**i * v**j for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)], -1)
