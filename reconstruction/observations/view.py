"""A `View` holds a capture's observations at one resolution, each with its ray's line through the colour field."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.images import bin_pixels
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.light_rays import texel_at
from nelu3d.reconstruction.observations.lens import Lens
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations, Window


@dataclass(frozen=True, eq=False)
class View:
    window: Window
    binning: int
    observations: Observations
    rays: np.ndarray  # (height, width, 3)
    lines: np.ndarray  # (height, width, 4), through the points that the observations really describe
    table: ColourTable
    shift_px: np.ndarray  # (height, width, 2), from each pixel's centre to that point
    pixel_angle: float  # an observation's width over its depth
    has_black: bool
    blur_variance_px: float  # of the camera, in squares of these observations
    lens: Lens | None = None  # without one, the lines and the table allow for the blur, to first order

    @classmethod
    def of(cls, capture: Capture, noise: Noise, calibration: Calibration, window: Window, binning: int) -> "View":
        observations = Observations.of(capture, noise, window, binning, by_precision=True)
        rays = bin_pixels(calibration.camera.rays[window], binning).copy()
        blur_variance = (calibration.blur_variance_px + (binning**2 - 1) / 12) / binning**2
        shift_px = observations.brightness_slope() * np.float32(blur_variance)
        pixel_angle = binning / calibration.camera.focal_px
        shifted = cv2.scaleAdd(cv2.merge([shift_px, np.zeros_like(observations.signal)]), pixel_angle, rays)
        return cls(
            window,
            binning,
            observations,
            rays,
            calibration.light_rays.lines(shifted),
            calibration.binned_table(binning),
            shift_px,
            pixel_angle,
            capture.black is not None,
            blur_variance,
        )

    def through(self, lens: Lens, sharp_table: ColourTable) -> "View":
        """Return the view with each line through its pixel's centre, for rendering the blur in full."""
        lines = sharp_table.light_rays.lines(self.rays)
        return replace(self, lines=lines, table=sharp_table, shift_px=np.zeros_like(self.shift_px), lens=lens)

    @cached_property
    def texel_steps(self) -> np.ndarray:
        """Return how far u and v move (2, 2) for a pixel across and down, on a surface that faces the camera."""
        step = max(min(9, min(self.lines.shape[:2]) // 2), 1)
        texels = self.lines[::step, ::step, :2]
        return np.stack([np.median(np.diff(texels, axis=axis), (0, 1)) / step for axis in (1, 0)], 1)

    @cached_property
    def colour_slope(self) -> np.float32:
        """Return the usual length of the colour's change with w."""
        return np.float32(np.sqrt(self.table.squared_slopes.sum()) * np.median(np.abs(self.lines[::9, ::9, 2])))

    @property
    def radian_w(self) -> float:
        """Return the change in w over which the stripes move by a radian."""
        return float(np.sqrt(self.table.variances.sum()) / self.colour_slope)

    def texels(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (u, v) at which each ray meets the field at w."""
        return texel_at(np.moveaxis(self.lines, -1, 0), w)


def enlarge(image: np.ndarray, factor: int, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    larger = cv2.resize(image, None, fx=factor, fy=factor, interpolation=interpolation)
    return larger.reshape(*larger.shape[:2], *image.shape[2:])


def take_pixels(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Take pixels by their flat indices, which is several times quicker than by a mask."""
    return image.reshape(-1, *image.shape[2:]).take(pixels, 0)


def place_pixels(pixels: np.ndarray, shape: tuple[int, ...], values: np.ndarray, empty: float = 0) -> np.ndarray:
    """Make an image that has `values` at the flat indices `pixels`, and `empty` elsewhere."""
    image = np.full((shape[0] * shape[1], *values.shape[1:]), empty, np.float32)
    image[pixels] = values
    return image.reshape(*shape, *values.shape[1:])
