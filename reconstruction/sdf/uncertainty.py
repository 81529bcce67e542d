"""How far a view's own surface may lie from the truth, along its normal. Views are weighed against each other by it.

The four terms were fitted to the errors of rendered scans of three shapes, which gave nearly the same factors.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from nelu3d.reconstruction.meshing.surface import facing_of
from nelu3d.reconstruction.refinement.gauss_newton import Estimate

from nelu3d.core.vectors import dot, unit

_OF_NOISE = 0.75  # of the smoothing's own estimate
_OF_BOUNCE = 0.65  # in w, for the square of the ambient share, over the cosine to the projector
_ON_AN_EDGE = 0.3  # pixel widths
_OF_BEND = 0.95  # pixel widths for each radian by which the neighbours' normals stray, as the lens blurs a crease


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Sigmas in millimetres, one for each chosen pixel."""

    noise_mm: np.ndarray
    bounce_mm: np.ndarray  # shared by the pixels around
    blur_mm: np.ndarray

    @classmethod
    def of(
        cls, estimate: Estimate, depth_mm: np.ndarray, normals: np.ndarray, at: tuple[np.ndarray, np.ndarray]
    ) -> "Uncertainty":
        view, present = estimate.view, np.isfinite(depth_mm)
        light_rays, rays, pixel_mm = view.table.light_rays, view.rays[at], depth_mm[at] * view.pixel_angle
        points_mm = rays * depth_mm[at][:, None]
        mm_per_w = light_rays.mm_per_w(rays, estimate.w[at]) * np.abs(facing_of(normals[at], rays))
        projector_mm = light_rays.source_mm(points_mm[::16].mean(0, dtype=float))[0].astype(np.float32)
        lit = np.maximum(dot(normals[at], unit(projector_mm - points_mm)), 0.1)
        around = cv2.blur(np.dstack([np.where(present[..., None], normals, 0), np.float32(present)]), (3, 3))[at]
        bend = 2 * np.maximum(1 - np.sqrt(dot(around, around)) / around[:, 3], 0)
        return cls(
            _OF_NOISE * np.sqrt(estimate.variance[at]) * mm_per_w,
            _OF_BOUNCE * mm_per_w * estimate.ambient.share[at] ** 2 / lit,
            pixel_mm * np.sqrt(_OF_BEND**2 * bend + np.float32(_ON_AN_EDGE**2) * (around[:, 3] < 0.95)),
        )

    @property
    def total_mm(self) -> np.ndarray:
        return np.sqrt(self.noise_mm**2 + self.bounce_mm**2 + self.blur_mm**2).astype(np.float32)
