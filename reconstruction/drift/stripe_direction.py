"""Which way the stripes run at each texel. A move along them cannot be seen, and must not be taken for one across."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from nelu3d.reconstruction.drift.robust import robust_fit
from nelu3d.reconstruction.drift.tiles import stripe_normals
from nelu3d.reconstruction.field.calibration import Calibration

_PATCHES, _PATCH = 24, 15  # along each side of the field; texels along each side of one
_DEGREE = 3  # a lens bends its stripes smoothly
_ANGLE_SIGMA, _MOST_BEND = 1e-3, 0.3  # radians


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
    light, size = table.values[len(table.values) // 2], np.array(table.known.shape[::-1])
    starts = np.stack(np.meshgrid(*(np.linspace(1, side - _PATCH - 2, _PATCHES).astype(int) for side in size)), -1)
    u, v = np.moveaxis(starts.reshape(-1, 1, 2) + np.mgrid[:_PATCH, :_PATCH].reshape(2, -1).T, -1, 0)
    whole = table.known[v, u].all(1)
    u, v = (u[whole], v[whole]) if whole.any() else (u, v)
    across, down = light[v, u + 1] - light[v, u - 1], light[v + 1, u] - light[v - 1, u]
    shares = 1 / (np.sum(across**2 + down**2, 2) + 1e-4)  # so that a seam in the field cannot outvote the stripes
    x, y = stripe_normals(across, down, shares).T
    doubled = (x + 1j * y) ** 2
    mean = float(np.angle(doubled.sum())) / 2
    design, bends = _polynomials(np.c_[u.mean(1), v.mean(1)], size), np.angle(doubled * np.exp(-2j * mean)) / 2
    fit = robust_fit(design, bends, np.full(len(bends), _ANGLE_SIGMA), np.full(design.shape[1], _MOST_BEND), 1)
    return StripeDirection(size, mean, fit.solution)


def _polynomials(texels: np.ndarray, size: np.ndarray) -> np.ndarray:
    u, v = np.moveaxis(np.clip(2 * texels / size - 1, -1.2, 1.2), -1, 0)
    return np.stack([u**i * v**j for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)], -1)
