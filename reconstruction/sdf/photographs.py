"""A view's photographs are packed small here, with all that a merge needs to render any surface against them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nelu3d.core.images import bin_pixels
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.field.light_rays import LightRays
from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.estimate import Estimate, NoiseScale
from nelu3d.reconstruction.observations.lens import Lens
from nelu3d.reconstruction.observations.normalised import Observations, Window
from nelu3d.reconstruction.observations.view import View, place_pixels
from nelu3d.reconstruction.sdf.rays import describe_start


@dataclass(frozen=True, eq=False)
class Photographs:
    """The arrays have a row for each pixel at which the view's own solve found a surface."""

    pixels: np.ndarray  # flat indices into the lens's maps
    w: np.ndarray
    bias_w: np.ndarray  # of light below the surface
    colour: np.ndarray  # (n, k), less the tint of the ambient light
    root_precision: np.ndarray  # (n, k)
    maps: np.ndarray  # (3, n): the gain's variance, the ambient share and its sigma
    start: np.ndarray  # (2, n), as from `describe_start`
    gains: np.ndarray
    model_sigma: float
    noise_scale: NoiseScale
    lens: Lens
    window: Window
    binning: int
    blur_variance_px: float
    light_rays: LightRays  # which have followed the projector's drift
    thorough: bool

    @classmethod
    def of(cls, estimate: Estimate, calibration: Calibration, own_variance_w: np.ndarray) -> "Photographs":
        """Pack a solved view. `own_variance_w` is that of the errors that other views do not share."""
        quiet = estimate.through_lens(calibration).with_sensor_noise_only()
        view, ambient, seen = quiet.view, quiet.ambient, quiet.view.observations
        assert view.lens
        at = np.isfinite(quiet.w)
        return cls(
            np.flatnonzero(at).astype(np.int32),
            quiet.w[at],
            np.broadcast_to(np.float32(estimate.subsurface.bias_w), at.shape)[at],
            (seen.colour[at] - ambient.gains * ambient.tint[at]).clip(-9, 9).astype(np.float16),
            np.sqrt(seen.precision[at]).astype(np.float16),
            np.stack([image[at] for image in (seen.gain_variance, ambient.share, ambient.share_sigma)]),
            np.stack([image[at] for image in describe_start(estimate)]),
            ambient.gains,
            quiet.model_sigma,
            quiet.noise_scale,
            replace(view.lens, variance_w=view.lens.variance_w + np.nan_to_num(own_variance_w)),
            view.window,
            view.binning,
            view.blur_variance_px,
            calibration.light_rays,
            view.table.phase_stepped,
        )

    def rays(self, calibration: Calibration) -> np.ndarray:
        return bin_pixels(calibration.camera.rays[self.window], self.binning).reshape(-1, 3)[self.pixels]

    def unpack(self, calibration: Calibration, w: np.ndarray) -> Estimate:
        """Rebuild the view's estimate, with the surface at this w."""
        shape = self.lens.gain.shape

        image = partial(place_pixels, self.pixels, shape)

        if calibration.summary.channels != len(self.gains):
            calibration = calibration.only_finer if self.thorough else calibration.without_finer
        (gain_variance, share, share_sigma), zero = map(image, self.maps), np.zeros(shape, np.float32)
        seen = Observations(image(self.colour), image(self.root_precision) ** 2, gain_variance, zero, zero)
        rays, flat = bin_pixels(calibration.camera.rays[self.window], self.binning), np.zeros((*shape, 2), np.float32)
        lines, pixel_angle = self.light_rays.lines(rays), self.binning / calibration.camera.focal_px
        parts = seen, rays, lines, calibration.sharp_table, flat, pixel_angle, True, self.blur_variance_px, self.lens
        view = View(self.window, self.binning, *parts)
        ambient = replace(Ambient.none(view), share=share, share_sigma=share_sigma, gains=self.gains)
        return Estimate(view, ambient, self.model_sigma, image(w, np.nan), flat, zero, self.noise_scale)
