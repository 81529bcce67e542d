"""A capture is cut into small square tiles, each of which is judged as one piece of surface."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations

SIDE = 16  # binned pixels
OFFSETS = np.stack(np.meshgrid(*[np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2] * 2), -1).reshape(-1, 2)  # x, y
MIN_TILES = 6  # tiles, for any verdict

_TILES_ACROSS = 33  # along the longer side of the image
_MIN_STEP = 12  # binned pixels between tiles
_RIM = 2  # pixels that the gradient needs
_MIN_SIGNAL_TO_NOISE = 4  # of the flash in a usable pixel
_MODEL_SIGMA = 0.01  # of a colour; less noise than this earns a pixel little more weight
_DERIVATIVE = np.array([1, -8, 0, 8, -1], np.float32) / 12  # a central difference falls 15% short on fine stripes


@dataclass(frozen=True, eq=False)
class Tiles:
    """Captures of one size are cut alike, so an index names the same tile in all of them."""

    colour: np.ndarray  # (height, width, k), binned
    precision: np.ndarray  # of each colour
    weight: np.ndarray  # (height, width), from 0 where dark or clipped to 1 where noise no longer matters
    light: np.ndarray  # (height, width): the flash, for each unit of exposure and gain
    binning: int

    @classmethod
    def of(cls, capture: Capture, binning: int) -> "Tiles":
        """Bin a capture, which must be linear, and weigh its pixels."""
        seen, info = Observations.of(capture, Noise.of(capture), binning=binning), capture.info
        usable = (seen.signal_to_noise > _MIN_SIGNAL_TO_NOISE) & ~seen.white_clipped()
        squared = np.square(_MODEL_SIGMA * seen.signal_to_noise)
        light = seen.signal / np.float32((info.exposure_us or 1) * 10 ** ((info.gain_db or 0) / 20))
        return cls(seen.colour, seen.precision, usable * squared / (1 + squared), light, binning)

    @cached_property
    def corners(self) -> np.ndarray:
        """Return the first column and row of each tile, (tiles, 2)."""
        step = max(_MIN_STEP, max(self.weight.shape) // _TILES_ACROSS)
        starts = [np.arange(_RIM, side - SIDE - _RIM + 1, step) for side in self.weight.shape[::-1]]
        return np.stack(np.meshgrid(*starts), -1).reshape(-1, 2)

    @property
    def centres_px(self) -> np.ndarray:
        """Return each tile's centre in unbinned camera pixels."""
        return (self.corners + SIDE / 2) * self.binning - 0.5

    def lit(self, share: float = 0.9) -> np.ndarray:
        """Find the tiles in which this share of the pixels is neither dark nor clipped."""
        return np.flatnonzero(self.cut(self.weight > 0, np.arange(len(self.corners))).mean(1) >= share)

    def noise(self, which: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return the variance that the sensor gives a colour in each of the chosen tiles."""
        return (shares[:, None] @ (1 / (1 + self.cut(self.precision, which))))[:, 0].mean(1)

    def cut(self, image: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Cut the chosen tiles out of a binned image, as (tiles, pixels, ...)."""
        width = image.shape[1]
        within = (np.arange(SIDE)[:, None] * width + np.arange(SIDE)).ravel()
        return image.reshape(-1, *image.shape[2:]).take((self.corners[which] @ (1, width))[:, None] + within, 0)


def gradients(colour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the image's derivatives along x and along y."""
    across, down = (cv2.filter2D(colour, -1, taps) for taps in (_DERIVATIVE[None], _DERIVATIVE[:, None]))
    return across.reshape(colour.shape), down.reshape(colour.shape)


def subtract_means(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Centre each channel of `values` (tiles, pixels, k). `shares` (tiles, pixels) add up to 1 in each tile."""
    return values - shares[:, None] @ values


def mean_product(one: np.ndarray, other: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Average the product over each tile's pixels and channels."""
    return (shares[:, None] @ (one * other))[:, 0].mean(1)


def stripe_normals(across: np.ndarray, down: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the unsigned direction (tiles, 2) in which the colour changes most, from its two gradients."""
    xx, xy, yy = (mean_product(*pair, shares) for pair in ((across, across), (across, down), (down, down)))
    angle = np.arctan2(2 * xy, xx - yy) / 2
    return np.stack([np.cos(angle), np.sin(angle)], 1)


def smooth_variance(left: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Estimate the residual's variance without its noise, which is independent two pixels apart."""
    square = (left * np.sqrt(shares)[..., None]).reshape(len(left), SIDE, SIDE, -1)
    pairs = square[:, 2:] * square[:, :-2], square[:, :, 2:] * square[:, :, :-2]
    return np.maximum(*(pair.sum((1, 2)).mean(1) for pair in pairs)) * SIDE / (SIDE - 2)
