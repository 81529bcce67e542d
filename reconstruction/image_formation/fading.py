"""How much more contrast fine stripes have lost than coarse ones.

Grey ambient light takes the same share from all. Whatever blurs the stripes takes more from the finer: a lens that is
out of focus, a translucent body, or a face close by that mirrors them.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.observations.contrast import smooth_mean
from nelu3d.reconstruction.refinement.gauss_newton import Estimate

_MIN_CONTRAST = 0.03


@dataclass(frozen=True, eq=False)
class Fading:
    """Each pixel's own, as in `Linearisation`."""

    fade: np.ndarray
    precision: np.ndarray  # of that; 0 where there is no surface
    contrast: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate, seen: Linearisation | None = None) -> "Fading":
        """`seen` is the estimate's linearisation, if there is one already."""
        view = estimate.view
        if seen is None or not view.table.phase_stepped:  # the fitted light would have taken the fade up
            plain = replace(Ambient.none(view), gains=estimate.ambient.gains)
            seen = Linearisation.of(view, estimate.w, plain, estimate.model_sigma, free=True)
        precision = seen.fade_information * seen.robust_weight / np.float32(estimate.noise_scale.correlation)
        return cls(seen.fade, precision, seen.contrast)

    def mean_contrast(self, sigma_px: float) -> np.ndarray:
        return smooth_mean(self.contrast, self.precision > 0, sigma_px).clip(_MIN_CONTRAST)


def mean_and_variance(values: np.ndarray, precision: np.ndarray, sigma_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Over a bell, and the variance that independent noise gives that mean."""
    total = cv2.GaussianBlur(precision, (0, 0), sigma_px).clip(1e-3)
    return cv2.GaussianBlur(precision * values, (0, 0), sigma_px) / total, np.float32(
        1 / (4 * np.pi * sigma_px**2)
    ) / total
