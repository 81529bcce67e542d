"""Putting back the pimples, pits and creases that are too small for any patch to follow."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.refinement.gauss_newton import Estimate

_SIZES_PX = 2.0, 0.9  # sigmas of the bells that are tried, in this order
_LEAST_SIGMAS = 4.2  # by which a feature must stand out
_SURROUNDINGS_PX = 31  # where those are all rough, as in a dark corner, a feature must stand out from them
_RIM_PX = 2  # along a silhouette, where pixels mix two surfaces
_GAIN = 1.4  # since a bell flattens a feature of its own size
_OF_DETAIL = 0.45  # the error that is left


def with_small_features(estimate: Estimate) -> Estimate:
    """Where neighbouring pixels all lean the same way, beyond the scan's own noise, they are followed."""
    linearisation = estimate.linearised()
    inner = cv2.erode(np.isfinite(linearisation.w).view(np.uint8), None, iterations=_RIM_PX).view(np.bool_)
    if not inner[::3, ::3].any():
        return estimate
    weight = linearisation.information * linearisation.robust_weight * inner
    left, detail = np.where(inner, linearisation.w - estimate.w, 0), np.zeros_like(weight)
    for sigma_px in _SIZES_PX:
        total = cv2.GaussianBlur(weight, (0, 0), sigma_px) + np.float32(1e-6)
        lean = cv2.GaussianBlur(weight * (left - detail), (0, 0), sigma_px) / total
        squared_sigmas = lean**2 * total
        squared_sigmas /= np.median(squared_sigmas[::3, ::3][inner[::3, ::3]]) / np.float32(0.455) + np.float32(1e-9)
        squared_sigmas /= local_mean(np.minimum(squared_sigmas, 9), inner, _SURROUNDINGS_PX).clip(1) ** 1.5
        sure = cv2.dilate(squared_sigmas, None) / _LEAST_SIGMAS**2
        detail += _GAIN * lean * inner * cv2.blur(1 - 1 / np.maximum(sure, 1) ** 2, (3, 3))
    return replace(estimate, w=estimate.w + detail, variance=estimate.variance + (_OF_DETAIL * detail) ** 2)
