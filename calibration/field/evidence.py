"""What the sweep says about each light ray, summed stop by stop so that no sweep is too long for memory."""

from dataclasses import dataclass

import numpy as np
from nelu3d.calibration.field.layout import Layout
from nelu3d.calibration.field.stops import StopLight
from nelu3d.reconstruction.compute.threads import inlined, kernel, parallel_for
from nelu3d.reconstruction.field.colour_field import TERMS, depth_terms
from numba import float32, uint64

_KNOWN_TO = 0.05  # the standard error of a light ray's colour, past which it counts as unknown
_FOCUS_CHANGE = 0.02  # the size expected of the terms in w, which decides them where few stops saw a light ray


@dataclass(frozen=True, eq=False)
class Slice:
    """One stop, resampled to the field's texels."""

    colour: np.ndarray  # (texels, k)
    weight: np.ndarray  # (texels,)
    along: float  # -1 to 1 through the sweep

    @classmethod
    def of(cls, light: StopLight, pixel_maps: np.ndarray, layout: Layout, along: float) -> "Slice":
        colour = np.zeros((layout.rows * layout.columns, light.readings.colour.shape[2]), np.float32)
        weight = np.zeros(len(colour), np.float32)
        parallel_for(
            _resample, layout.rows, light.readings.colour, light.weight, pixel_maps, layout.stretch, colour, weight
        )
        return cls(colour, weight, along)


class Evidence:
    """The normal equations of each texel's polynomial in w. Least squares on them is least squares on the pixels."""

    def __init__(self, texels: int, channels: int) -> None:
        self.gram = np.zeros((texels, TERMS, TERMS), np.float32)
        self.moments = np.zeros((texels, TERMS, channels), np.float32)

    def add(self, part: Slice, gains: np.ndarray) -> None:
        terms = depth_terms(np.array([part.along]))[0]
        parallel_for(
            _add, len(self.gram), part.colour, part.weight, np.float32(1 / gains), terms, self.gram, self.moments
        )

    def mean_slice(self) -> Slice:
        weight = self.gram[:, 0, 0]
        return Slice(self.moments[:, 0] / np.maximum(weight, 1e-9)[:, None], weight, 0)

    def solve(self) -> np.ndarray:
        """Each texel's best coefficients, (texels, TERMS, k)."""
        coefficients = np.empty_like(self.moments)
        parallel_for(_solve, len(self.gram), self.gram, self.moments, coefficients)
        return coefficients

    def known(self) -> np.ndarray:
        return self.gram[:, 0, 0] > _KNOWN_TO**-2


@inlined
def _cubic(t: float) -> tuple:
    """Catmull-Rom weights, which neither blur nor shift a smooth image."""
    half, one = float32(0.5), float32(1)
    before, after = -half * t * (one - t) * (one - t), -half * t * t * (one - t)
    return before, one - t - before - before + after, t + before - after - after, after


@kernel
def _resample(
    start: int,
    stop: int,
    image: np.ndarray,
    image_weight: np.ndarray,
    pixel_maps: np.ndarray,
    stretch: int,
    colour: np.ndarray,
    weight: np.ndarray,
) -> None:
    height, width, channels = image.shape
    columns = pixel_maps.shape[2]
    for row in range(start, stop):
        for column in range(columns):
            texel, least = uint64(row * columns + column), float32(np.inf)
            # Every sample counts alike, or a slanted stripe would be read off centre.
            for sample in range(row * stretch, (row + 1) * stretch):
                x, y = pixel_maps[0, sample, column], pixel_maps[1, sample, column]
                inside = 1 <= x < width - 2 and 1 <= y < height - 2
                least = min(least, image_weight[uint64(y + 0.5), uint64(x + 0.5)] if inside else float32(0))
            if least == 0:
                continue
            weight[texel] = least * stretch
            for sample in range(row * stretch, (row + 1) * stretch):
                x, y = pixel_maps[0, sample, column], pixel_maps[1, sample, column]
                across, down = _cubic(x - np.floor(x)), _cubic(y - np.floor(y))
                left, top = uint64(x - 1), uint64(y - 1)
                for channel in range(uint64(channels)):
                    total = float32(0)
                    for j in range(uint64(4)):
                        for i in range(uint64(4)):
                            total += down[j] * across[i] * image[top + j, left + i, channel]
                    colour[texel, channel] += total / float32(stretch)


@kernel
def _add(
    start: int,
    stop: int,
    colour: np.ndarray,
    weight: np.ndarray,
    scales: np.ndarray,
    terms: np.ndarray,
    gram: np.ndarray,
    moments: np.ndarray,
) -> None:
    for texel in range(start, stop):
        for i in range(TERMS):
            for j in range(TERMS):
                gram[texel, i, j] += weight[texel] * terms[i] * terms[j]
            for channel in range(len(scales)):
                moments[texel, i, channel] += weight[texel] * terms[i] * colour[texel, channel] * scales[channel]


@kernel
def _solve(start: int, stop: int, gram: np.ndarray, moments: np.ndarray, coefficients: np.ndarray) -> None:
    """Gauss-Jordan on each texel: far quicker than a library call for a million tiny systems."""
    system = np.empty((TERMS, TERMS + moments.shape[2]))
    for texel in range(start, stop):
        for i in range(TERMS):
            for j in range(system.shape[1]):
                system[i, j] = gram[texel, i, j] if j < TERMS else moments[texel, i, j - TERMS]
            system[i, i] += _FOCUS_CHANGE**-2 if i else 1e-6
        for pivot in range(TERMS):
            for i in range(TERMS):
                factor = system[i, pivot] / system[pivot, pivot] if i != pivot else 0.0
                for j in range(system.shape[1]):
                    system[i, j] -= factor * system[pivot, j]
        for i in range(TERMS):
            for channel in range(moments.shape[2]):
                coefficients[texel, i, channel] = system[i, TERMS + channel] / system[i, i]
