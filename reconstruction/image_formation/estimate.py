"""An `Estimate` is a surface as one view sees it, with the light and the noise that were found along with it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from nelu3d.core.images import bin_pixels
from nelu3d.reconstruction.compute.nuisances import project_onto_nuisances
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.observations.lens import Lens
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View

_SIDE_PX = 6  # of the blocks in which noise is measured
_SAMPLED_COLOURS, _MIN_BLOCKS = 90_000, 30
_FREE_SIGMA = 30.0  # a prior sigma so wide that it holds nothing
_SCALE_RANGE = 0.5, 30.0  # the smallest and largest noise scale
_CLIPPED_SHIFT_W = 5.0  # the blur's shift that is assumed beside a clipped highlight
_FIELD_SIGMA = 0.001  # of a colour: the field's own roughness


class NoiseScale(NamedTuple):
    pixel: float = 1.0  # a pixel's variance, over what the sensor's noise and the model's error would give
    correlation: float = 1.0  # the further factor for a mean of many pixels


AS_EXPECTED = NoiseScale()


class SubsurfaceBias(NamedTuple):
    """Light that sinks into a translucent surface makes it seem to lie deeper."""

    bias_w: np.ndarray | float  # by which w lies too deep
    sigma_w: np.ndarray | float  # of that
    fade: np.ndarray | float  # that it causes, as a share of the contrast
    scattering_mm: float  # the length that light runs between scatterings, in the largest such region


OPAQUE = SubsurfaceBias(0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The surface is given as w at each of a view's observations. NaN is no surface."""

    view: View
    ambient: Ambient
    model_sigma: float  # the error in a colour that was allowed for, beyond the sensor's noise
    w: np.ndarray
    gradient: np.ndarray  # (height, width, 2), of w across and down
    variance: np.ndarray  # of w
    noise_scale: NoiseScale
    subsurface: SubsurfaceBias = OPAQUE

    def linearised(self) -> Linearisation:
        return Linearisation.of(self.view, self.w, self.ambient, self.model_sigma)

    def centre_w(self) -> np.ndarray:
        """Return w at the centre of each pixel, which is not quite the point that its observation describes."""
        shift = self.view.shift_px
        return self.w - self.gradient[..., 0] * shift[..., 0] - self.gradient[..., 1] * shift[..., 1]

    def depth_mm(self) -> np.ndarray:
        """Return the camera z of each pixel's centre, corrected for subsurface light."""
        return self.view.table.light_rays.depth_mm(self.view.rays, self.centre_w() - self.subsurface.bias_w)

    def binned(self, view: View) -> "Estimate":
        """Resample the surface onto a binned view of the same window."""
        shrink, gradient = (
            partial(bin_pixels, factor=view.binning),
            bin_pixels(self.gradient, view.binning) * view.binning,
        )
        w = shrink(self.centre_w()) + np.einsum("yxi,yxi->yx", gradient, view.shift_px)
        subsurface = self.subsurface._replace(bias_w=shrink(np.zeros_like(self.w) + self.subsurface.bias_w))
        scale = self.noise_scale._replace(correlation=1.0)
        maps = w, gradient, shrink(self.variance)
        return Estimate(view, self.ambient.resampled(shrink), self.model_sigma, *maps, scale, subsurface)

    def blur_shift_w(self) -> np.ndarray:
        """Return the error that the camera's blur would cause where the brightness changes, if it were ignored."""
        view = self.view
        shift_px = view.observations.brightness_slope() * np.float32(view.blur_variance_px)
        return np.einsum("yxi,yxi->yx", shift_px, view.texel_steps[0] / view.lines[..., 2:3] + self.gradient)

    def through_lens(self, calibration: Calibration) -> "Estimate":
        """Return the same surface, set up to be rendered with the camera's blur in full."""
        view = self.view
        direct = view.observations.signal * (1 - self.ambient.share if view.table.phase_stepped else 1)
        shift_w = self.blur_shift_w()
        shift_w[view.observations.near_clipping()] = _CLIPPED_SHIFT_W
        lens = Lens.of(view.blur_variance_px, direct, np.isfinite(self.w), self.gradient, shift_w)
        return replace(self, view=view.through(lens, calibration.sharp_table), w=self.centre_w())

    def with_sensor_noise_only(self) -> "Estimate":
        """Leave the model's errors out of the noise. They are smooth, and must not count against a small feature."""
        ambient = replace(self.ambient, model_sigma=np.zeros(self.w.shape, np.float32))
        scale = measure_noise_scale(self.view, self.w, ambient, _FIELD_SIGMA)
        return replace(self, ambient=ambient, model_sigma=_FIELD_SIGMA, noise_scale=scale)


def measure_noise_scale(view: View, w: np.ndarray, ambient: Ambient, model_sigma: float) -> NoiseScale:
    """Measure the residual noise that no depth or share explains, against what the sensor alone would give."""
    observations, channels = view.observations, len(ambient.gains)
    usable = (np.isfinite(w) & ~observations.white_clipped()).view(np.uint8)
    whole = cv2.erode(usable, np.ones((_SIDE_PX, _SIDE_PX), np.uint8), anchor=(0, 0), borderValue=0)
    corners = np.argwhere(whole[::_SIDE_PX, ::_SIDE_PX]) * _SIDE_PX
    if channels < 3 or len(corners) < _MIN_BLOCKS:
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
    basis = project_onto_nuisances(
        np.eye(channels, dtype=np.float32),
        _FREE_SIGMA * jacobian * root,
        _FREE_SIGMA * (view.table.mean - direct) * root,
    )
    left = (both - basis.swapaxes(1, 2) @ (basis @ both)).reshape(len(corners), -1, channels, 2)
    single, summed = (
        np.median(energy, 0) + 1e-9 for energy in (np.square(left).sum((1, 2)), np.square(left.sum(1)).sum(1))
    )
    pixel, block = np.clip([single[0] / single[1], summed[0] / summed[1]], *_SCALE_RANGE).tolist()
    return NoiseScale(pixel, max(block / pixel, 1))
