"""How far stray light may have moved each point: one standard deviation of w, on binned pixels.

Each term is the error that one cause would give. The factors were fitted to the errors of rendered, path-traced and
photographed scans.
"""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.reconstruction.light.ambient import Ambient, Bounce
from nelu3d.reconstruction.light.lit_surface import LitSurface
from nelu3d.reconstruction.light.metal import metal_of
from nelu3d.reconstruction.observations.contrast import smooth_mean
from nelu3d.reconstruction.observations.view import View

_OF_OFFSETS, _OF_GREY = 0.65, 0.012
_OF_MATTE_STRIPES, _OF_METAL_STRIPES, _OF_UNSEEN, _OF_UNEXPLAINED = 0.6, 0.12, 0.7, 0.04
_OF_UNTRACED, _OF_MISSHAPEN = 0.045, 0.1
_SURROUNDINGS_PX, _NEAR_PX = 13, 5
_LEAST_SHARE, _NEAR_STRIPES = 0.04, 0.03
_TELLING_SHARE = 0.1  # of stray light on a fiftieth of the surface; with less, a metal is not looked for


def with_stray_error(view: View, w: np.ndarray, sure: np.ndarray, ambient: Ambient, bounce: Bounce | None) -> Ambient:
    """`sure` marks the pixels by which the material is judged, if nothing has been traced."""
    if bounce is None:
        return _untraced(view, w, sure, ambient)
    roughness, bounced, stripes = bounce.roughness, ambient.bounced, ambient.stripes
    in_colour = (_OF_OFFSETS * ambient.offsets) ** 2 + (_OF_GREY * bounced**2) ** 2
    if roughness:
        in_colour += (_OF_METAL_STRIPES * stripes) ** 2 + (_OF_UNSEEN * bounce.unseen * bounced) ** 2
    else:  # strong stripes come from so near that they are nearly a point's own
        in_colour += (_OF_MATTE_STRIPES * stripes / (1 + stripes / _NEAR_STRIPES)) ** 2
    variance = in_colour / (1 - ambient.share).clip(_LEAST_SHARE, 1) ** 2
    if bounce.unexplained is not None:
        variance += (_OF_UNEXPLAINED * _worst_of(bounce.unexplained, _NEAR_PX)) ** 2
    return replace(ambient, stray_sigma=np.sqrt(variance) / view.colour_slope, roughness=roughness)


def _untraced(view: View, w: np.ndarray, sure: np.ndarray, ambient: Ambient) -> Ambient:
    """Mirrored stripes can restore the contrast, so the worst of the surroundings stands for each point."""
    stray, present = ambient.bounced.clip(0, 1), sure & np.isfinite(w)
    worst = _worst_of(stray, _SURROUNDINGS_PX)
    sigma, metal = _OF_UNTRACED * worst**2 / (1.05 - worst), None
    if present.any() and np.percentile(stray[present][::3], 98) > _TELLING_SHARE:
        metal = metal_of(surface := LitSurface(view, w), (1 - stray) * sure)
    if metal:
        # On a surface that stray light has bent, the shading no longer agrees with the stripes' contrast.
        expected = smooth_mean(metal.direct_share(surface).clip(0, 2), surface.present, 1)
        gap = np.abs(1 - stray - expected) * surface.present / np.minimum(1 - stray, expected).clip(_LEAST_SHARE, 1)
        sigma = np.hypot(sigma / 2, _OF_MISSHAPEN * _worst_of(gap, _NEAR_PX) * worst)
    sigma = np.hypot(sigma, _OF_OFFSETS * ambient.offsets / (1 - ambient.share).clip(_LEAST_SHARE, 1))
    return replace(ambient, stray_sigma=sigma / view.colour_slope, roughness=metal.roughness if metal else None)


def _worst_of(values: np.ndarray, side: int) -> np.ndarray:
    return cv2.blur(cv2.dilate(values, np.ones((side, side), np.uint8)), (side, side))
