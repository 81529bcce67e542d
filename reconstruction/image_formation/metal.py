"""A metal is told by its flash photograph, and the stripes that its faces mirror onto each other are traced.

One metal of one roughness is assumed. It gives off different light in each direction, so unlike a matte surface's,
its light cannot be read from the photographs and is worked out from the field.
"""

from typing import NamedTuple

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.lit_surface import LitSurface, with_flash
from nelu3d.reconstruction.image_formation.transport import Gloss
from nelu3d.reconstruction.observations.neighbourhoods import erode, sample_pixels

_ROUGHNESSES = (0.09, 0.13, 0.18, 0.25, 0.35, 0.5, 0.7)
_MIN_PIXELS = 200
# These bound a metal's misfit over a matte surface's. A tie goes to the metal, since a missed one leaves false surface.
_TIE, _CLEAR_WIN = 1.05, 0.9
_PATCH_RADIANS = 3  # of the stripes: the side of a patch over which the ripples that noise puts in the normals cancel
_MAX_LOG_ERROR = 0.5  # caps one pixel's error in the logarithm of the flash
_USUAL_REFLECTANCE, _REFLECTANCES = 0.8, (0.15, 1.0)
_TRIED_REFLECTANCES = 0.2, 0.35, 0.55, 0.8
_MIN_MIRRORED = 0.25  # of mirrored light, for a pixel to count towards the reflectance


class Metal(NamedTuple):
    roughness: float
    strength: float  # the flash's counts for a shading of 1

    def direct_share(self, surface: LitSurface, normals: np.ndarray | None = None, at: tuple = (...,)) -> np.ndarray:
        """Return the share of the flash that would be direct at those pixels, if they had those normals."""
        signal = np.maximum(cv2.medianBlur(surface.view.observations.signal, 3)[at], 1)
        return np.float32(self.strength) * surface.shading(self.roughness, normals, at) / signal

    def trace_mirrored(self, surface: LitSurface, judged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts mirrored to each pixel, the flash first, and its share of unseen surroundings.

        The reflectance is what makes up the flash at the `judged` pixels.
        """
        direct, signal = self.direct_share(surface), np.maximum(surface.view.observations.signal, 1)
        beam = (surface.falloff * np.float32(self.strength))[..., None] * with_flash(surface.projected[0])
        gloss = Gloss(self.roughness, _USUAL_REFLECTANCE)
        found = surface.gather(np.zeros_like(beam), beam, gloss, by_gloss=True, averaged=600)
        light = found.of_gloss / np.float32(_USUAL_REFLECTANCE**2)
        share, reflectance = light[..., 0] / signal, _USUAL_REFLECTANCE
        informative = judged & surface.present & (share > _MIN_MIRRORED)
        if np.count_nonzero(informative) > _MIN_PIXELS:  # light from unseen faces only ever adds
            reflectance = np.clip(np.percentile((1 - direct[informative]) / share[informative], 30), *_REFLECTANCES)
        return np.float32(reflectance) * light, found.unseen


def detect_metal(surface: LitSurface, seen_share: np.ndarray) -> Metal | None:
    """Fit a metal, or return None if matte fits better. `seen_share` is the direct share that the contrast shows."""
    observations = surface.view.observations
    usable = erode(surface.present & ~observations.white_clipped())
    at = sample_pixels(usable & (seen_share > 0.1), max_count=1500)
    if len(at[0]) < _MIN_PIXELS:
        return None
    signal, seen, beam = observations.signal[at], seen_share[at], surface.falloff[..., None]
    patches = _label_patches(at, _PATCH_RADIANS * surface.view.radian_w / surface.view.binning)

    def direct_fit(roughness: float) -> tuple[float, float]:
        return _level_and_spread(signal * seen / surface.shading(roughness, at=at), seen**4, patches)

    def misfit(roughness: float) -> float:
        """Sum the errors in the direct light, the total light and the direct share. A roughness of 0 means matte."""
        (strength, spread), direct = direct_fit(roughness), surface.shading(roughness, at=at)
        found = surface.gather_at(at, observations.signal[..., None], beam, roughness, _USUAL_REFLECTANCE)
        stray = (found.of_gloss / _USUAL_REFLECTANCE**2 if roughness else found.of_matte / strength)[:, 0]
        return spread + min(
            _level_and_spread(signal / total, seen, patches)[1]
            + float(np.average(np.abs(seen - direct / total), weights=seen))
            for total in (direct + reflectance * stray for reflectance in _TRIED_REFLECTANCES)
        )

    if min(direct_fit(roughness)[1] for roughness in _ROUGHNESSES) > _TIE * direct_fit(0)[1]:
        return None
    min_misfit, roughness = min((misfit(roughness), roughness) for roughness in _ROUGHNESSES)
    max_ratio = _CLEAR_WIN if roughness == max(_ROUGHNESSES) else _TIE  # a matte surface picks the broadest lobe too
    return Metal(roughness, direct_fit(roughness)[0]) if min_misfit < max_ratio * misfit(0) else None


def _label_patches(at: tuple, side_px: float) -> np.ndarray:
    rows, columns = (np.floor_divide(along, side_px).astype(int) for along in at)
    return rows * (columns.max() + 1) + columns


def _level_and_spread(ratios: np.ndarray, weight: np.ndarray, patches: np.ndarray) -> tuple[float, float]:
    """Return the median ratio, and the patches' mean departure from it.

    A gloss magnifies the noise in the normals, so pixel by pixel it would lose to a matte surface.
    """
    logarithms = np.log(ratios)
    middle = np.quantile(logarithms, 0.5, weights=weight, method="inverted_cdf")
    errors = (logarithms - middle).clip(-_MAX_LOG_ERROR, _MAX_LOG_ERROR)
    return float(np.exp(middle)), float(np.abs(np.bincount(patches, weight * errors)).sum() / weight.sum())
