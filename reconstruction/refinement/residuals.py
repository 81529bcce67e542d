"""What a scan's own residuals say of its noise.

Demosaicking, sharpening and compression spread each pixel's noise over its neighbours, so that it averages away more
slowly. The part of a residual that no change of depth could give shows that, whatever the shape of the surface.
"""

from typing import NamedTuple

import cv2
import numpy as np

from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.light.nuisances import taken_up
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View

_SIDE_PX = 6
_SAMPLED_COLOURS, _LEAST_BLOCKS = 90_000, 30
_FREE = 30.0  # a prior so wide that it holds nothing
_LIMITS = 0.5, 30.0


class NoiseScale(NamedTuple):
    pixel: float = 1.0  # a pixel's variance, over what the sensor's noise and the model's error would give
    correlation: float = 1.0  # the further factor for a mean of many pixels


AS_EXPECTED = NoiseScale()


def noise_scale(view: View, w: np.ndarray, ambient: Ambient, model_sigma: float) -> NoiseScale:
    observations, channels = view.observations, len(ambient.gains)
    usable = (np.isfinite(w) & ~observations.white_clipped()).view(np.uint8)
    whole = cv2.erode(usable, np.ones((_SIDE_PX, _SIDE_PX), np.uint8), anchor=(0, 0), borderValue=0)
    corners = np.argwhere(whole[::_SIDE_PX, ::_SIDE_PX]) * _SIDE_PX
    if channels < 3 or len(corners) < _LEAST_BLOCKS:
        return AS_EXPECTED
    corners = corners[:: len(corners) // max(_SAMPLED_COLOURS // (channels * _SIDE_PX**2), 100) + 1]
    at = tuple((corners[:, None] + np.argwhere(np.ones((_SIDE_PX, _SIDE_PX)))).reshape(-1, 2).T)
    direct, jacobian, known = view.table.sample(view.lines[at], w[at])
    level = ambient.mix(direct, view.table.mean, at)
    variance = model_sigma**2 + ambient.model_sigma[at][:, None] ** 2
    root = np.sqrt(with_added_variance(observations.precision[at], variance) * known[:, None])
    by_gain = level * np.sqrt(observations.gain_variance[at])[:, None] * root
    # Independent noise of the expected size goes through the same sums, as the measure of comparison.
    chance = np.random.default_rng(0).standard_normal((len(root), channels + 1), np.float32)
    expected = chance[:, 1:] * (root > 0) + chance[:, :1] * by_gain
    both = np.stack([(observations.colour[at] / ambient.gains - level) * root, expected], -1)
    basis = taken_up(
        np.eye(channels, dtype=np.float32), _FREE * jacobian * root, _FREE * (view.table.mean - direct) * root
    )
    left = (both - basis.swapaxes(1, 2) @ (basis @ both)).reshape(len(corners), -1, channels, 2)
    single, summed = (
        np.median(energy, 0) + 1e-9 for energy in (np.square(left).sum((1, 2)), np.square(left.sum(1)).sum(1))
    )
    pixel, block = np.clip([single[0] / single[1], summed[0] / summed[1]], *_LIMITS).tolist()
    return NoiseScale(pixel, max(block / pixel, 1))
