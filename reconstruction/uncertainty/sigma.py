"""Each point's sigma combines the posterior's with the errors that the model of the image leaves out."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.image_formation.ambient import MAX_SHARE
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.fading import Fading
from nelu3d.reconstruction.image_formation.linearisation import MISFIT_PX
from nelu3d.reconstruction.image_formation.model_errors import sum_variances
from nelu3d.reconstruction.observations.neighbourhoods import erode, local_mean, mean_and_variance

_LEAN_PX = 1.4  # the sigma of the Gaussian that averages the pixels' own steps in depth
_FADE_PX = 1.25  # the same for the fade, under the finest waves
_CHANCE = 2.0  # times the variance that noise gives such a mean
_CORNER_RADIANS = 8  # of the stripes: the side of the square in which the fade beside a corner is read

_BOUNCE_RADIANS = 3.0  # of the stripes, over which bounced light keeps them
_USUAL_MISFIT, _MAX_MISFIT = 1.2, 20.0  # squared sigmas for each degree of freedom
_BEND_AT_A_RIM, _MAX_BEND = 0.6, 3.0  # second differences of w
_SHARP_VARIANCE_PX = 0.4  # a wider blur than this scales the bend's term up
_GRAZING_COSINE = 0.25
_BESIDE_PX = 11  # the side of the square in which a jump is looked for
_JUMP_SLOPE = 5.0  # depth per pixel width across that square
_HARMLESS = "calibration", "subsurface", "print", "hidden"  # a hole would be no better than a point with such an error


@dataclass(frozen=True, eq=False)
class Uncertainty:
    terms: dict[str, np.ndarray]  # maps in w, under their names in `FACTORS`

    @classmethod
    def of(cls, estimate: Estimate, normals: np.ndarray, validation_mm: float) -> "Uncertainty":
        view, quiet = estimate.view, estimate.with_sensor_noise_only()
        seen, scale = quiet.linearised(), quiet.noise_scale.pixel
        present, precision = seen.information > 0, seen.information * seen.robust_weight / scale
        noise = 1 / np.sqrt(local_mean(precision, present, MISFIT_PX).clip(1e-3))
        misfit = np.minimum(seen.misfit / (scale * max(len(estimate.ambient.gains) - 1, 1)), _MAX_MISFIT)
        lean = mean_and_variance(np.nan_to_num(seen.w - estimate.w), precision, _LEAN_PX)
        terms = {
            "posterior": np.sqrt(estimate.variance),
            "noise": noise,
            "unresolved": _beyond_chance(*lean, present, _LEAN_PX),
            "misfit": noise * np.sqrt((local_mean(misfit, present, MISFIT_PX) - _USUAL_MISFIT).clip(0)),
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
        """Return the sigma by which a point may be left out. A rounded crease is better than a slit along it."""
        own = {name: term for name, term in self.terms.items() if name not in _HARMLESS}
        return np.sqrt(sum_variances(own | {"bend": own["bend"] / 2}))


def _beyond_chance(mean: np.ndarray, variance: np.ndarray, present: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return the size of a local mean, less what noise would give it."""
    return np.sqrt(cv2.GaussianBlur((mean**2 - _CHANCE * variance) * present, (0, 0), sigma_px).clip(0))


def _mirrored_stripes(estimate: Estimate, fading: Fading) -> np.ndarray:
    """Return the error from mirrored light that still has stripes, which favours the coarser waves.

    Deep in a corner that light is so sharp that the fade vanishes before the error does. There the fade beside the
    corner tells how much of the light is mirrored.
    """
    radian_w, present = estimate.view.radian_w, fading.precision > 0
    sigma_px = _FADE_PX * max(radian_w, 1) ** 0.5
    contrast = fading.mean_contrast(sigma_px)
    mean, variance = mean_and_variance(fading.fade - estimate.subsurface.fade * contrast, fading.precision, sigma_px)
    fade = _beyond_chance(mean.clip(0), variance, present, sigma_px / 2) * present
    inner, box = erode(present, pixels=3), (int(_CORNER_RADIANS * radian_w) | 1,) * 2
    beside = cv2.blur(cv2.dilate(np.minimum(fade / contrast, 1) * inner, np.ones(box, np.uint8)), box)
    return np.minimum(fade / np.sqrt(contrast), 1) * beside**2 * np.float32(radian_w)


def _bounced_stripes(estimate: Estimate, normals: np.ndarray) -> np.ndarray:
    """Return the error in an inside corner, where even a matt face's light keeps its stripes for a few radians."""
    radian_w, bounced = estimate.view.radian_w, estimate.ambient.bounced.clip(0, MAX_SHARE)
    sigma_px = _BOUNCE_RADIANS * radian_w
    turn = -np.nan_to_num(np.gradient(normals[..., 0], axis=1) + np.gradient(normals[..., 1], axis=0))
    inside = (cv2.GaussianBlur(turn, (0, 0), sigma_px) * np.float32(math.sqrt(math.pi) * sigma_px)).clip(0, 1)
    return bounced / (1 - bounced) * inside**2 * np.float32(radian_w)


def _beside_a_jump(depth_mm: np.ndarray, pixel_angle: float) -> np.ndarray:
    """Mark the pixels near a jump in depth, which may be held by the wrong surface."""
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
