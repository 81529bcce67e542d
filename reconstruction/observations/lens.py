"""Through the camera's blur, a pixel shows a mean of the light around it, in which brighter points count for more."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

_THREE_TAP_VARIANCE = 0.5  # square pixels; a wider blur needs more taps
_REACH_SIGMAS = 2.2
# This share of the shift is left as error, since neither an edge's place in a pixel nor the blur's shape is known.
_SHIFT_SIGMA_SCALE = 0.15


@dataclass(frozen=True, eq=False)
class Lens:
    taps: np.ndarray  # of the blur, along either axis
    gain: np.ndarray  # (height, width), the direct light under the flash, before the blur
    variance_w: np.ndarray  # (height, width), of the error that the model leaves, as where that gain is steep
    # The surface is continued into the pixels around it, whose light is blurred in too. These are flat indices.
    margin: np.ndarray
    nearest: np.ndarray  # for each, the nearest pixel of the surface
    rise_w: np.ndarray  # from there

    @classmethod
    def of(
        cls, variance_px: float, direct: np.ndarray, present: np.ndarray, gradient: np.ndarray, shift_w: np.ndarray
    ) -> "Lens":
        """Model the blur. `direct` is the photographed direct light, and `gradient` is that of w where `present`.

        `shift_w` is the error that the blur would cause if it were ignored.
        """
        taps = _taps(variance_px)
        gain = _deconvolve(np.maximum(direct, np.float32(1e-3)), taps, rounds=3)
        distance, label = cv2.distanceTransformWithLabels(
            (~present).view(np.uint8), cv2.DIST_C, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        margin = np.flatnonzero((distance > 0) & (distance <= len(taps) // 2))
        nearest = np.flatnonzero(present)[label.ravel()[margin] - 1]
        apart = np.subtract(np.unravel_index(margin, present.shape), np.unravel_index(nearest, present.shape))
        rise_w = (gradient.reshape(-1, 2)[nearest] * apart[::-1].T).sum(1, np.float32)
        return cls(taps, gain, (_SHIFT_SIGMA_SCALE * shift_w) ** 2, margin, nearest, rise_w)

    def continue_surface(self, w: np.ndarray) -> np.ndarray:
        continued = w.copy()
        continued.ravel()[self.margin] = w.ravel()[self.nearest] + self.rise_w
        return continued

    def trace_back(self, values: np.ndarray) -> np.ndarray:
        """Apply the blur's transpose, which shares each pixel's value among the points whose light it gathered."""
        return self.gain * _blur(values / _blur(self.gain, self.taps), self.taps)


def _taps(variance_px: float) -> np.ndarray:
    if variance_px <= _THREE_TAP_VARIANCE:
        return np.array([variance_px / 2, 1 - variance_px, variance_px / 2], np.float32)
    reach = math.ceil(_REACH_SIGMAS * math.sqrt(variance_px))
    return cv2.getGaussianKernel(2 * reach + 1, math.sqrt(variance_px), cv2.CV_32F).ravel()


def _deconvolve(blurred: np.ndarray, taps: np.ndarray, rounds: int) -> np.ndarray:
    """Undo the blur by Richardson and Lucy's iteration."""
    sharp = blurred
    for _ in range(rounds):
        sharp = sharp * blurred / _blur(sharp, taps)
    return sharp


def _blur(image: np.ndarray, taps: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(image, -1, taps, taps)
