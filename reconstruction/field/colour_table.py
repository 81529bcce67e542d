"""The frozen colour field is baked into a table, which the solvers read millions of times."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.field.light_rays import LightRays, texel_at
from nelu3d.threads import parallel_for, parallel_map

# Patterns within these three bounds are treated as phase-stepped waves.
_MIN_CHANNELS = 8
_MAX_BAND = 2.5  # the highest frequency over the lowest
_MAX_RIPPLE = 0.12  # the standard deviation of the channels' mean, over that of one channel


@dataclass(frozen=True, eq=False)
class ColourTable:
    values: np.ndarray  # (knots, rows, columns, k); the knots span the sweep's w
    known: np.ndarray  # (rows, columns), where the sweep saw the light
    light_rays: LightRays
    open_ended: bool = True  # the end knots hold beyond the sweep, as they do along light rays

    @property
    def middle(self) -> np.ndarray:
        """Return the colours (rows, columns, k) in the middle of the sweep."""
        return self.values[len(self.values) // 2]

    @property
    def knot_from_w(self) -> tuple[float, float]:
        """Return the scale and offset that turn w into a fractional knot index."""
        near, far = self.light_rays.w_range
        scale = (len(self.values) - 1) / (far - near)
        return float32(scale), float32(-near * scale)

    @cached_property
    def mean(self) -> np.ndarray:
        """Return each channel's average, which is roughly what light looks like once it has been scattered."""
        return self.middle[:, ::7][self.known[:, ::7]].mean(0, float).astype(np.float32)

    @cached_property
    def variances(self) -> np.ndarray:
        return self.middle[:, ::7][self.known[:, ::7]].var(0, float).astype(np.float32)

    @cached_property
    def squared_slopes(self) -> np.ndarray:
        """Return the mean square of each channel's change from one texel to the next along u."""
        steps = np.diff(self.middle, axis=1)[self.known[:, 1:] & self.known[:, :-1]]
        return np.square(steps[::7]).mean(0, float).astype(np.float32) + np.float32(1e-12)

    @property
    def depth_weights(self) -> np.ndarray:
        """Return each channel's usual share in deciding a depth."""
        return self.squared_slopes / self.squared_slopes.sum()

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Return each channel's RMS frequency along u, in radians per texel."""
        return np.sqrt(self.squared_slopes / (self.variances + np.float32(1e-9)))

    @cached_property
    def fineness(self) -> np.ndarray:
        """Return each channel's squared frequency over their mean, less 1. A blur takes contrast in proportion."""
        return self.frequencies**2 / np.mean(self.frequencies**2) - 1

    @cached_property
    def phase_stepped(self) -> bool:
        known = self.known[:, 1::7] & self.known[:, :-1:7]
        here, further = self.middle[:, :-1:7][known], self.middle[:, 1::7][known]
        return self.open_ended and are_phase_stepped(here, further - here)

    @cached_property
    def planes(self) -> np.ndarray:
        """Lay the table out for the search as (k, knots, rows, columns), with NaN where unknown and on the rim."""
        planes = np.moveaxis(self.values, -1, 0).copy()
        planes[:, :, ~self.known] = planes[:, :, [0, -1]] = planes[:, :, :, [0, -1]] = np.nan
        if not self.open_ended:
            planes[:, [0, -1]] = np.nan
        return planes

    def blurred(self, sigma_texels: np.ndarray) -> "ColourTable":
        if not sigma_texels.any():
            return self
        across, down = sigma_texels.tolist()
        values = np.empty_like(self.values)
        parallel_map(lambda n: cv2.GaussianBlur(self.values[n], (0, 0), across, values[n], down), range(len(values)))
        return replace(self, values=values)

    def sharpened(self, sigma_texels: np.ndarray) -> "ColourTable":
        """Undo `blurred`, to second order in the contrast that it takes."""
        values = np.empty_like(self.values)

        def sharpen(knot: int) -> None:
            once = replace(self, values=self.values[knot : knot + 1]).blurred(sigma_texels)
            np.subtract(self.values[knot], once.values[0], out=values[knot])
            values[knot] *= 3
            values[knot] += once.blurred(sigma_texels).values[0]

        parallel_map(sharpen, range(len(values)))
        return replace(self, values=values)

    def sample(self, lines: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the colour (n, k) at w (n,) on each line (n, 4), its slope along the ray, and where it is known."""
        colour, slope = np.empty((2, len(w), self.values.shape[-1]), np.float32)
        known = np.empty(len(w), np.bool_)
        parallel_for(_sample, len(w), self.values, self.known, self.knot_from_w, lines, w, colour, slope, known)
        return colour, slope, known


def are_phase_stepped(colours: np.ndarray, steps: np.ndarray) -> bool:
    """Say whether the patterns are waves of like frequency that add up to an even light.

    `colours` (n, k) are samples of the light, and `steps` their changes over one short distance.
    """
    if colours.shape[1] < _MIN_CHANNELS or len(colours) < colours.shape[1]:
        return False
    variances = colours.var(0) + 1e-12
    frequencies = np.sqrt(np.square(steps).mean(0) / variances)
    even = colours.mean(1).var() < _MAX_RIPPLE**2 * variances.mean()
    return bool(even and frequencies.max() < _MAX_BAND * frequencies.min())


@inlined
def look_up(
    values: np.ndarray,
    known: np.ndarray,
    knot_from_w: tuple,
    line: tuple,
    w: float,
    colour: np.ndarray,
    slope: np.ndarray,
    at: int,
) -> bool:
    """Write the trilinear colour and its slope along the ray to row `at`. Returns whether the light is known."""
    knots, rows, columns, channels = values.shape
    (u, v), du, dv = texel_at(line, w), line[2], line[3]
    if not (0 <= u < columns - 1 and 0 <= v < rows - 1 and known[uint64(v + 0.5), uint64(u + 0.5)]):
        return False
    free = w * knot_from_w[0] + knot_from_w[1]
    knot = min(max(free, float32(0)), float32(knots - 1.001))
    dknot = knot_from_w[0] if knot == free else float32(0)
    i, j, n, one = uint64(u), uint64(v), uint64(knot), uint64(1)
    a, b, c = u - float32(i), v - float32(j), knot - float32(n)
    for channel in range(uint64(channels)):
        value, rate = float32(0), float32(0)
        for up in range(uint64(2)):
            top, bottom = values[n + up, j, i, channel], values[n + up, j + one, i, channel]
            top_step = values[n + up, j, i + one, channel] - top
            bottom_step = values[n + up, j + one, i + one, channel] - bottom
            top, bottom = top + a * top_step, bottom + a * bottom_step
            flat = top + b * (bottom - top)
            weight = c if up else float32(1) - c
            value += weight * flat
            rate += weight * (du * (top_step + b * (bottom_step - top_step)) + dv * (bottom - top))
            rate += flat * (dknot if up else -dknot)
        colour[at, channel], slope[at, channel] = value, rate
    return True


@kernel
def _sample(
    start: int,
    stop: int,
    values: np.ndarray,
    known: np.ndarray,
    knot_from_w: tuple,
    lines: np.ndarray,
    w: np.ndarray,
    colour: np.ndarray,
    slope: np.ndarray,
    found: np.ndarray,
) -> None:
    for n in range(start, stop):
        line = lines[n, 0], lines[n, 1], lines[n, 2], lines[n, 3]
        found[n] = look_up(values, known, knot_from_w, line, w[n], colour, slope, n)
        if not found[n]:
            colour[n], slope[n] = 0, 0
