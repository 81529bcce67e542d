"""Smoothing the evidence across the stripes, as far as stops that it does not hold say is an improvement.

A little noise in the field is a lot of noise in its slope, which is what turns colour into depth.
"""

import cv2
import numpy as np
from nelu3d.calibration.field.evidence import Slice
from nelu3d.reconstruction.field.colour_field import TERMS, depth_terms

_SIGMAS = (0.0, 1.0, 1.6, 2.5, 4.0, 6.5, 10.0)  # texels
_ROWS_TRIED = 16


def denoise(coefficients: np.ndarray, weight: np.ndarray, witnesses: list[Slice]) -> None:
    """Change `coefficients`, (rows, columns, TERMS, k), in place. Each term of each channel gets its own width."""
    rows, columns, _, channels = coefficients.shape
    tried = slice(None, None, max(rows // _ROWS_TRIED, 1))
    sample, present = coefficients[tried], np.minimum(weight / np.median(weight[weight > 0]), 0.1)
    terms = depth_terms(np.array([part.along for part in witnesses]))
    trust = np.stack([part.weight.reshape(rows, columns)[tried] for part in witnesses]) * (present[tried] == 0.1)
    left = np.stack([part.colour.reshape(rows, columns, -1)[tried] for part in witnesses])
    left -= np.einsum("st,yxtk->syxk", terms, sample)
    for term in range(TERMS):
        # The witnesses' weighted error, as a parabola in the change to this term.
        pull = np.einsum("s,syx,syxk->yxk", terms[:, term], trust, left)
        resistance = np.einsum("s,syx->yx", terms[:, term] ** 2, trust)[..., None]
        changes = np.stack([_smoothed(sample[:, :, term], present[tried], s) - sample[:, :, term] for s in _SIGMAS])
        chosen = np.argmin((changes * (resistance * changes - 2 * pull)).sum((1, 2), float), 0)
        for channel in range(channels):
            plane = coefficients[:, :, term, channel, None]
            plane[:] = _smoothed(plane, present, _SIGMAS[chosen[channel]])
        left -= terms[:, term, None, None, None] * np.take_along_axis(changes, chosen[None, None, None], 0)


def _smoothed(values: np.ndarray, weight: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian along u, with what it takes from smooth shapes put back."""
    if not sigma:
        return values
    taps = cv2.getGaussianKernel(2 * int(3 * sigma) + 1, sigma)

    def blurred(image: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(image, -1, taps, np.ones(1)).reshape(image.shape)

    weight = weight[..., None]
    total = blurred(weight) + np.float32(1e-12)
    once = blurred(values * weight) / total
    return once + blurred((values - once) * weight) / total
