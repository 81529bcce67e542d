"""How far each point of a surface may lie from the truth.

Each term is the error that one cause would give, read off the scan. Their factors were fitted together to the errors
of rendered, path-traced and photographed scans, so that about 95% lie within two sigmas.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, weight_of

_OF_NOISE, _OF_SMOOTHING, _OF_MISFIT = 0.9, 1.3, 0.4
_OF_BEND, _BEND_AT_AN_EDGE, _MOST_BEND = 1.0, 0.6, 3.0
_OF_VALIDATION = 0.8
_SIDE_PX = 7
_BESIDE_A_JUMP, _BESIDE_PX, _JUMP_SLOPE = 2.5, 11, 5.0
_USUAL_MISFIT = 1.2


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Maps of one standard deviation, in w."""

    noise: np.ndarray  # the sensor's, and the detail that averaging it has cost
    light: np.ndarray  # from light that came by another way, and so is shared by the pixels around
    blur: np.ndarray  # as the lens rounds a crease or mixes an edge
    shared: np.ndarray  # by the whole scan: the calibration's, and that of the depth to which light sinks
    beside_a_jump: np.ndarray  # where a pixel that says little may be held by the wrong surface

    @classmethod
    def of(cls, estimate: Estimate, validation_mm: float) -> "Uncertainty":
        view, ambient, linearisation = estimate.view, estimate.ambient, estimate.linearised()
        present = np.isfinite(linearisation.w)

        weight, box = weight_of(linearisation, estimate.w), (_SIDE_PX, _SIDE_PX)
        total = cv2.blur(weight, box).clip(1e-3)
        lean = cv2.blur(weight * np.where(present, linearisation.w - estimate.w, 0), box) / total
        smoothed_away = local_mean(lean**2 - 2 / (total * _SIDE_PX**2), present, _SIDE_PX + 2).clip(0)
        noise = _OF_NOISE**2 * estimate.variance + _OF_SMOOTHING**2 * smoothed_away

        # What is left in the colours across the direction of depth has its like along it.
        misfit = local_mean(np.minimum(linearisation.misfit / max(len(ambient.gains) - 1, 1), 20), present, _SIDE_PX)
        unexplained = (misfit - _USUAL_MISFIT).clip(0) / (local_mean(linearisation.information, present, 5) + 1e-3)
        light = _OF_MISFIT**2 * unexplained + ambient.stray_sigma**2

        bend = np.maximum(*(np.abs(cv2.Sobel(estimate.w, -1, *order, ksize=1)) for order in ((2, 0), (0, 2))))
        bend = np.where(np.isfinite(bend), np.minimum(bend, _MOST_BEND), np.float32(_BEND_AT_AN_EDGE))
        blur = _OF_BEND**2 * cv2.blur(bend**2, (3, 3)).clip(0)
        validation = np.float32(_OF_VALIDATION * validation_mm) / view.table.light_rays.mm_per_w(view.rays, estimate.w)
        beside = _beside_a_jump(estimate.depth_mm(), view.pixel_angle)
        own = np.where(beside, np.float32(_BESIDE_A_JUMP**2), np.float32(1)) * (1 - estimate.held)
        noise, light = np.sqrt(noise * own), np.sqrt(light * own + estimate.held * estimate.plane_variance)
        return cls(noise, light, np.sqrt(blur), np.hypot(validation, estimate.subsurface.sigma_w), beside)

    @property
    def total(self) -> np.ndarray:
        return np.sqrt(self.noise**2 + self.light**2 + self.blur**2 + self.shared**2)

    @property
    def decisive(self) -> np.ndarray:
        """What a point may be left out for. A rounded crease is better than a slit along it."""
        return np.sqrt(self.noise**2 + self.light**2 + (self.blur / 2) ** 2)


def _beside_a_jump(depth_mm: np.ndarray, pixel_angle: float) -> np.ndarray:
    present, around = np.isfinite(depth_mm), np.ones((_BESIDE_PX, _BESIDE_PX), np.uint8)
    furthest = cv2.dilate(np.where(present, depth_mm, 0), around)
    nearest = cv2.erode(np.where(present, depth_mm, np.inf), around)
    return furthest - nearest > _JUMP_SLOPE * _BESIDE_PX * pixel_angle * depth_mm
