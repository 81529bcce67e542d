"""The fade is how much more contrast fine stripes have lost than coarse ones. The flash's edges show the blur too.

Grey ambient light takes the same share from all. Whatever blurs the stripes takes more from the finer: a lens that is
out of focus, a translucent body, or a face close by that mirrors them.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.observations.neighbourhoods import smooth_mean

_MIN_CONTRAST = 0.03
_NARROW_PX, _WIDE_PX = 1.0, 2.5  # sigmas of two further blurs
_SOBEL_VARIANCE_PX = 1 / 3  # square pixels, by which the Sobel derivative itself blurs
_MIN_STEP = 0.3  # the height of a strong edge, as a share of the brightness nearby
_MIN_EDGE_PIXELS = 30


@dataclass(frozen=True, eq=False)
class Fading:
    """These maps hold each pixel's own fade and contrast, as defined in `Linearisation`."""

    fade: np.ndarray
    precision: np.ndarray  # of that; 0 where there is no surface
    contrast: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate, seen: Linearisation | None = None) -> "Fading":
        """Measure the fade. `seen` is the estimate's linearisation, if there is one already."""
        view = estimate.view
        if seen is None or not view.table.phase_stepped:  # the fitted light would have taken the fade up
            plain = replace(Ambient.none(view), gains=estimate.ambient.gains)
            seen = Linearisation.of(view, estimate.w, plain, estimate.model_sigma, free=True)
        precision = seen.fade_information * seen.robust_weight / np.float32(estimate.noise_scale.correlation)
        return cls(seen.fade, precision, seen.contrast)

    def mean_contrast(self, sigma_px: float) -> np.ndarray:
        return smooth_mean(self.contrast, self.precision > 0, sigma_px).clip(_MIN_CONTRAST)


def measure_edge_variance_px(flash: np.ndarray) -> float:
    """Measure the blur of the sharpest strong edges by how a further blur flattens them. It is infinite with none."""
    narrow, wide = (
        cv2.magnitude(*(cv2.Sobel(blurred, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))))
        for blurred in (cv2.GaussianBlur(flash, (0, 0), sigma) for sigma in (_NARROW_PX, _WIDE_PX))
    )
    bright = np.maximum(cv2.dilate(flash, None, iterations=5), np.percentile(flash, 75))
    crest = (narrow > 0.98 * cv2.dilate(narrow, None)) & (wide * _WIDE_PX * np.sqrt(2 * np.pi) > _MIN_STEP * bright / 2)
    if np.count_nonzero(crest) < _MIN_EDGE_PIXELS:
        return np.inf
    squared = np.maximum(narrow[crest] / wide[crest], 1.01) ** 2
    variances = (_WIDE_PX**2 - squared * _NARROW_PX**2) / (squared - 1) - _SOBEL_VARIANCE_PX
    return float(np.percentile(variances, q=25))
