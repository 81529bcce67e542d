"""One standard deviation for each point of a view: the posterior's, and what the model of the image leaves out."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.image_formation.ambient import MAX_SHARE
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.fading import Fading
from nelu3d.reconstruction.image_formation.model_errors import sum_variances
from nelu3d.reconstruction.observations.neighbourhoods import local_mean, mean_and_variance

_SIDE_PX = 7
_LEAN_PX, _FADE_PX = 1.4, 1.25  # sigmas of the bells over which those are averaged; the second for the finest waves
_CHANCE = 2.0  # times the variance that noise gives such a mean
_CORNER_RADIANS, _RIM_PX = 8, 3
_BOUNCE_RADIANS = 3.0
_USUAL_MISFIT, _MAX_MISFIT = 1.2, 20.0
_BEND_AT_A_RIM, _MAX_BEND, _SHARP_VARIANCE_PX = 0.6, 3.0, 0.4
_GRAZING_COSINE = 0.25
_BESIDE_PX, _JUMP_SLOPE = 11, 5.0
_HARMLESS = "calibration", "subsurface", "print", "hidden"  # a hole would be no better than a point with such an error


@dataclass(frozen=True, eq=False)
class Uncertainty:
    terms: dict[str, np.ndarray]  # maps in w, under their names in `FACTORS`

    @classmethod
    def of(cls, estimate: Estimate, normals: np.ndarray, validation_mm: float) -> "Uncertainty":
        view, quiet = estimate.view, estimate.with_sensor_noise_only()
        seen, scale = quiet.linearised(), quiet.noise_scale.pixel
        present, precision = seen.information > 0, seen.information * seen.robust_weight / scale
        noise = 1 / np.sqrt(local_mean(precision, present, _SIDE_PX).clip(1e-3))
        misfit = np.minimum(seen.misfit / (scale * max(len(estimate.ambient.gains) - 1, 1)), _MAX_MISFIT)
        lean = mean_and_variance(np.nan_to_num(seen.w - estimate.w), precision, _LEAN_PX)
        terms = {
            "posterior": np.sqrt(estimate.variance),
            "noise": noise,
            "unresolved": _beyond_chance(*lean, present, _LEAN_PX),
            "misfit": noise * np.sqrt((local_mean(misfit, present, _SIDE_PX) - _USUAL_MISFIT).clip(0)),
            "bend": _bend(estimate.w) * np.float32(max(view.blur_variance_px / _SHARP_VARIANCE_PX, 1)),
            "grazing": _grazing(estimate, normals),
            "calibration": np.float32(validation_mm) / view.table.light_rays.mm_per_w(view.rays, estimate.w),
            "subsurface": np.broadcast_to(np.float32(estimate.subsurface.sigma_w), noise.shape),
        }
        own = sum_variances({name: terms[name] for name in ("posterior", "noise", "unresolved", "misfit")})
        terms["jump"] = np.sqrt(own) * _beside_a_jump(estimate.depth_mm(), view.pixel_angle)
        terms["print"] = np.abs(estimate.blur_shift_w())
        if view.table.phase_stepped:
            terms["corner"] = _bounced_stripes(estimate, normals)
        else:
            terms["hidden"] = noise
        if view.table.phase_stepped or estimate.ambient.roughness:  # or else the fitted light has allowed for it
            terms["fade"] = _mirrored_stripes(estimate, Fading.of(estimate, seen))
        return cls(terms | estimate.ambient.stray_terms)

    @property
    def total(self) -> np.ndarray:
        return np.sqrt(sum_variances(self.terms))

    @property
    def rejection_sigma(self) -> np.ndarray:
        """What a point may be left out for. A rounded crease is better than a slit along it."""
        own = {name: term for name, term in self.terms.items() if name not in _HARMLESS}
        return np.sqrt(sum_variances(own | {"bend": own["bend"] / 2}))


def _beyond_chance(mean: np.ndarray, variance: np.ndarray, present: np.ndarray, sigma_px: float) -> np.ndarray:
    """The size of a local mean, less what noise would give it."""
    return np.sqrt(cv2.GaussianBlur((mean**2 - _CHANCE * variance) * present, (0, 0), sigma_px).clip(0))


def _mirrored_stripes(estimate: Estimate, fading: Fading) -> np.ndarray:
    """Mirrored light that still has stripes favours the coarser waves, and moves the match as it does so.

    Deep in a corner that light is so sharp that the fade vanishes before the error does. There the fade beside the
    corner tells how much of the light is mirrored.
    """
    radian_w, present = estimate.view.radian_w, fading.precision > 0
    sigma_px = _FADE_PX * max(radian_w, 1) ** 0.5
    contrast = fading.mean_contrast(sigma_px)
    mean, variance = mean_and_variance(fading.fade - estimate.subsurface.fade * contrast, fading.precision, sigma_px)
    fade = _beyond_chance(mean.clip(0), variance, present, sigma_px / 2) * present
    inner, box = cv2.erode(present.view(np.uint8), None, iterations=_RIM_PX), (int(_CORNER_RADIANS * radian_w) | 1,) * 2
    beside = cv2.blur(cv2.dilate(np.minimum(fade / contrast, 1) * inner, np.ones(box, np.uint8)), box)
    return np.minimum(fade / np.sqrt(contrast), 1) * beside**2 * np.float32(radian_w)


def _bounced_stripes(estimate: Estimate, normals: np.ndarray) -> np.ndarray:
    """Light that has crossed an inside corner keeps its stripes for a few radians, even from a matt face."""
    radian_w, bounced = estimate.view.radian_w, estimate.ambient.bounced.clip(0, MAX_SHARE)
    sigma_px = _BOUNCE_RADIANS * radian_w
    turn = -np.nan_to_num(np.gradient(normals[..., 0], axis=1) + np.gradient(normals[..., 1], axis=0))
    inside = (cv2.GaussianBlur(turn, (0, 0), sigma_px) * np.float32(math.sqrt(math.pi) * sigma_px)).clip(0, 1)
    return bounced / (1 - bounced) * inside**2 * np.float32(radian_w)


def _beside_a_jump(depth_mm: np.ndarray, pixel_angle: float) -> np.ndarray:
    """Where a pixel that says little may be held by the wrong surface."""
    present, around = np.isfinite(depth_mm), np.ones((_BESIDE_PX, _BESIDE_PX), np.uint8)
    furthest = cv2.dilate(np.where(present, depth_mm, 0), around)
    nearest = cv2.erode(np.where(present, depth_mm, np.inf), around)
    return furthest - nearest > _JUMP_SLOPE * _BESIDE_PX * pixel_angle * depth_mm


def _bend(w: np.ndarray) -> np.ndarray:
    bend = np.maximum(*(np.abs(cv2.Sobel(w, -1, *order, ksize=1)) for order in ((2, 0), (0, 2))))
    bend = np.where(np.isfinite(bend), np.minimum(bend, _MAX_BEND), np.float32(_BEND_AT_A_RIM))
    return np.sqrt(cv2.blur(bend**2, (3, 3)).clip(0))


def _grazing(estimate: Estimate, normals: np.ndarray) -> np.ndarray:
    view = estimate.view
    cosine = dot(normals, unit(view.table.light_rays.projector_mm - view.rays * estimate.depth_mm()[..., None]))
    return np.nan_to_num(1 - cosine / _GRAZING_COSINE).clip(0, 1)
