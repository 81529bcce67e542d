"""Gauss-Newton on depth: each pixel is linearised alone, and patches of surface average the steps."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nelu3d.core.images import binned
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.lens import Lens
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.patches import smooth
from nelu3d.reconstruction.refinement.residuals import AS_EXPECTED, NoiseScale, noise_scale

_OUTLIER_SIGMAS = 3.5
_CLIPPED_SHIFT_W = 5.0
_FIELD_SIGMA = 0.001  # of a colour: the field's own roughness


class SubsurfaceBias(NamedTuple):
    """Of light below a translucent surface."""

    bias_w: np.ndarray | float  # by which w lies too deep
    sigma_w: np.ndarray | float  # of that
    fade: np.ndarray | float  # that it causes, as a share of the contrast
    scattering_mm: float  # the length that light runs between scatterings, in the largest such region


OPAQUE = SubsurfaceBias(0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A surface, as w at each of a view's observations. NaN is no surface."""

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
        """At the centre of each pixel, which is not quite the point that its observation describes."""
        shift = self.view.shift_px
        return self.w - self.gradient[..., 0] * shift[..., 0] - self.gradient[..., 1] * shift[..., 1]

    def depth_mm(self) -> np.ndarray:
        """Camera z."""
        return self.view.table.light_rays.depth_mm(self.view.rays, self.centre_w() - self.subsurface.bias_w)

    def binned(self, view: View) -> "Estimate":
        """The same surface, on a binned view of the same window."""
        shrink, gradient = partial(binned, factor=view.binning), binned(self.gradient, view.binning) * view.binning
        w = shrink(self.centre_w()) + np.einsum("yxi,yxi->yx", gradient, view.shift_px)
        subsurface = self.subsurface._replace(bias_w=shrink(np.zeros_like(self.w) + self.subsurface.bias_w))
        scale = self.noise_scale._replace(correlation=1.0)
        maps = w, gradient, shrink(self.variance)
        return Estimate(view, self.ambient.resampled(shrink), self.model_sigma, *maps, scale, subsurface)

    def blur_shift_w(self) -> np.ndarray:
        """The error that the camera's blur would cause where the brightness changes, if it were ignored."""
        view = self.view
        shift_px = view.observations.brightness_slope() * np.float32(view.blur_variance_px)
        return np.einsum("yxi,yxi->yx", shift_px, view.texel_steps[0] / view.lines[..., 2:3] + self.gradient)

    def through_lens(self, calibration: Calibration) -> "Estimate":
        """The same surface, to be rendered with the camera's blur in full."""
        view = self.view
        direct = view.observations.signal * (1 - self.ambient.share if view.table.phase_stepped else 1)
        shift_w = self.blur_shift_w()
        shift_w[view.observations.near_clipping()] = _CLIPPED_SHIFT_W
        lens = Lens.of(view.blur_variance_px, direct, np.isfinite(self.w), self.gradient, shift_w)
        return replace(self, view=view.through(lens, calibration.sharp_table), w=self.centre_w())

    def with_sensor_noise_only(self) -> "Estimate":
        """The model's errors are smooth, so they must not be counted as noise against a small feature."""
        ambient = replace(self.ambient, model_sigma=np.zeros(self.w.shape, np.float32))
        scale = noise_scale(self.view, self.w, ambient, _FIELD_SIGMA)
        return replace(self, ambient=ambient, model_sigma=_FIELD_SIGMA, noise_scale=scale)


def gauss_newton_step(
    view: View,
    w: np.ndarray,
    ambient: Ambient,
    model_sigma: float,
    converged: bool = True,
    degree: int = 2,
    sizes: int = 4,
    scale: NoiseScale = AS_EXPECTED,
) -> Estimate:
    """One step. Once the surface has converged, a pixel whose step is very long is taken for an outlier."""
    linearisation = Linearisation.of(view, w, ambient, model_sigma)
    weight = weight_of(linearisation, w) if converged else linearisation.information * linearisation.robust_weight
    smoothed = smooth(linearisation.w, weight / scale.pixel, degree, sizes, scale.correlation)
    return Estimate(view, ambient, model_sigma, *smoothed, scale)


def weight_of(linearisation: Linearisation, converged_w: np.ndarray) -> np.ndarray:
    weight = linearisation.information * linearisation.robust_weight
    return weight / np.fmax((linearisation.w - converged_w) ** 2 * weight / _OUTLIER_SIGMAS**2, 1)
