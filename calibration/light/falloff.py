"""How the flash's brightness on white paper falls off with distance and slant.

Stripes leave the light's centre free along their length, and colours alone say little of the camera's gamma. The
fall-off says something of both. Paper is not quite matte, so it counts as only a few measurements for each stop.
"""

from dataclasses import dataclass

import numpy as np

from nelu3d.calibration.light.beam import Beam
from nelu3d.geometry.robust import cauchy, mad_sigma

_MEASUREMENTS_PER_STOP = 2
_MIN_ERROR = 0.004  # in log brightness
_LAMP_DRIFT = 0.012  # in log brightness; it can pass for fall-off
_VIGNETTING_SIGMA = 0.5  # of log brightness in the image's corners


@dataclass(frozen=True, eq=False)
class Falloff:
    slope: float  # of log brightness against log irradiance: 1 for a linear camera
    slope_sigma: float
    centre_equations: np.ndarray  # (4, 4) normal equations over (a, b, r) and the residual

    @classmethod
    def of(
        cls, brightness: np.ndarray, exposures: np.ndarray, points_mm: np.ndarray, normals: np.ndarray, beam: Beam
    ) -> "Falloff":
        """`brightness` (stops, rays) is NaN off the paper. `points_mm` are where each ray met each stop."""
        r, normals = beam.centre[2], normals @ beam.axes
        middle_mm, z = beam.coordinates(points_mm)[..., :2], (points_mm - beam.origin_mm) @ beam.axes[:, 2]
        seen = brightness > 0
        seen &= seen.sum(0) > 1
        if seen.sum() < 100:
            return cls(1.0, 1e3, np.zeros((4, 4)))
        across = np.broadcast_to(normals[:, None, :2], middle_mm.shape)
        facing = np.maximum(normals[:, 2:] + (across * (middle_mm * r - beam.centre[:2])).sum(-1), 0.05)
        spread = np.maximum(1 + r * z, 0.05)
        off_axis = (points_mm[..., :2] ** 2).sum(-1) / points_mm[..., 2] ** 2
        by_slopes = -across / facing[..., None]
        by_spread = (across * middle_mm).sum(-1) / facing - 2 * z / spread
        log_irradiance = np.log(facing / spread**2 * exposures[:, None])
        vignetting = off_axis / off_axis[seen].max()
        columns = np.dstack([by_slopes, by_spread, log_irradiance, vignetting, np.log(np.where(seen, brightness, 1))])
        columns = np.where(seen[..., None], columns, 0)
        rows = (columns - columns.sum(0) / np.maximum(seen.sum(0), 1)[:, None])[seen]
        weight, count = np.ones(len(rows)), _MEASUREMENTS_PER_STOP * len(seen)
        for _ in range(3):
            design = rows[:, 3:5] * weight[:, None]
            fitted = np.linalg.lstsq(design.T @ rows[:, 3:5], design.T @ rows[:, 5])[0]
            residual = rows[:, 5] - rows[:, 3:5] @ fitted
            sigma = np.hypot(mad_sigma(residual), _MIN_ERROR)
            weight = cauchy((residual / (3 * sigma)) ** 2)
        rows = np.c_[rows[:, :3] * np.clip(fitted[0], 0.3, 1.2), rows[:, 3:5], residual]
        normal = (rows * weight[:, None]).T @ rows * count / len(rows) / sigma**2
        covariance = np.linalg.inv(normal[3:5, 3:5] + np.diag([1.0, _VIGNETTING_SIGMA**-2]))
        kept = [0, 1, 2, 5]
        equations = normal[np.ix_(kept, kept)] - normal[kept, 3:5] @ covariance @ normal[3:5][:, kept]
        slope_sigma = np.hypot(np.sqrt(covariance[0, 0]), _LAMP_DRIFT / (rows[:, 3].std() + 1e-9))
        return cls(float(fitted[0]), float(slope_sigma), equations)
