"""Photographs are normalised to the field's colour, (pattern - black) / (white - black), with its uncertainty."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import float32

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.observations.neighbourhoods import dilate
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.threads import parallel_for

Window = tuple[slice, slice]
WHOLE: Window = (slice(None), slice(None))
_MAX_BIAS = 0.05  # the largest correction to a colour for the bias of weighing by precision
_CLIPPED_GAIN_VARIANCE = 1.0  # a clipped white leaves the pixel's gain unknown


@dataclass(frozen=True, eq=False)
class Observations:
    colour: np.ndarray  # (height, width, k)
    precision: np.ndarray  # (height, width, k), 1 / variance; 0 where clipped or unlit
    gain_variance: np.ndarray  # (height, width), of the factor that the white image puts on every channel
    signal: np.ndarray  # (height, width), white - black in counts
    signal_to_noise: np.ndarray  # (height, width)

    @classmethod
    def of(
        cls, capture: Capture, noise: Noise, window: Window = WHOLE, binning: int = 1, by_precision: bool = False
    ) -> "Observations":
        """Each observation is the mean of `binning` x `binning` pixels of the window; a part block is dropped.

        Noise that darkens an observation also makes it look more precise. `by_precision` is for those that will be
        averaged by their precision, and cancels that bias.
        """
        main = cls._of_exposure(capture, noise, window, binning, by_precision)
        if not capture.brackets:
            return main
        exposures = [part.info.exposure_us for part in (capture, *capture.brackets)]
        if not all(exposures):
            raise Refusal(
                "A scan with brackets needs exposure_us in each capture.json.", "Add it, or remove brackets/."
            )
        others = [cls._of_exposure(bracket, noise, window, binning, by_precision) for bracket in capture.brackets]
        return _merge_exposures([main, *others], np.array(exposures, np.float32))

    @classmethod
    def _of_exposure(
        cls, capture: Capture, noise: Noise, window: Window, binning: int, by_precision: bool
    ) -> "Observations":
        def stack(*frames: np.ndarray) -> np.ndarray:
            planes = [np.atleast_3d(frame[window]) for frame in frames]
            return np.stack(planes).astype(np.uint16, copy=False)

        white, patterns = stack(capture.white)[0], stack(*capture.patterns)
        level = capture.info.black_level or 0
        black = np.full_like(white, level) if capture.black is None else stack(capture.black)[0]
        size = white.shape[0] // binning, white.shape[1] // binning
        maps = [np.empty((*size, len(patterns) * white.shape[2]), np.float32) for _ in range(2)]
        maps += [np.empty(size, np.float32) for _ in range(3)]
        sensor = tuple(map(np.float32, (noise.slope, noise.offset, noise.floor, capture.clip_level)))
        parallel_for(_normalise, size[0], white, black, patterns, binning, by_precision, sensor, *maps)
        return cls(*maps)

    def white_clipped(self) -> np.ndarray:
        return self.gain_variance >= _CLIPPED_GAIN_VARIANCE

    def near_clipping(self) -> np.ndarray:
        """Mark the pixels in and beside a clipped highlight, where the lens's blur has unknown weights."""
        return dilate(self.white_clipped(), 2)

    def clipped_to_fewer_than(self, channels: int) -> np.ndarray:
        """Mark where white is clipped, and fewer than `channels` are left to tell depth from brightness."""
        short = self.white_clipped()
        short[short] = np.count_nonzero(self.precision[short], axis=1) < channels
        return short

    def brightness_slope(self) -> np.ndarray:
        """Return the gradient of log(signal), (height, width, 2).

        A blurred pixel gathers more light from its brighter side, so it reports the colour of a point that lies the
        blur's variance times this gradient away from its centre.
        """
        level = np.maximum(self.signal, 3 * self.signal / np.maximum(self.signal_to_noise, 1e-3)) + 1e-6
        slopes = [cv2.Sobel(self.signal, -1, *order, ksize=1, scale=0.5) / level for order in ((1, 0), (0, 1))]
        return np.clip(cv2.merge(slopes), -3, 3)


def with_added_variance(precision: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    """Return what is left of a precision once a further, independent error is allowed for."""
    return precision / (1 + precision * variance)


def _merge_exposures(parts: list[Observations], exposures: np.ndarray) -> Observations:
    """Average the exposures by their precision, where their white is not clipped. Signal is in the first's counts."""
    weights = np.stack([np.maximum(part.signal_to_noise, 1e-3) ** 2 * ~part.white_clipped() for part in parts])
    weights[np.argmin(exposures)][~weights.any(0)] = 1
    shares = weights / weights.sum(0)
    colour, precision = np.zeros((2, *parts[0].colour.shape), np.float32)
    gain_variance, signal, squared_ratio = np.zeros((3, *weights.shape[1:]), np.float32)
    for part, share, exposure in zip(parts, shares, exposures, strict=True):
        used = part.precision * (share > 0)[..., None]
        colour += used * part.colour
        precision += used
        gain_variance += share**2 * part.gain_variance
        signal += share * part.signal * (exposures[0] / exposure)
        squared_ratio += (share > 0) * part.signal_to_noise * np.abs(part.signal_to_noise)
    return Observations(colour / (precision + 1e-12), precision, gain_variance, signal, np.sqrt(squared_ratio.clip(0)))


@kernel
def _normalise(
    start: int,
    stop: int,
    white: np.ndarray,
    black: np.ndarray,
    patterns: np.ndarray,
    binning: int,
    by_precision: bool,
    sensor: tuple,
    colour: np.ndarray,
    precision: np.ndarray,
    gain_variance: np.ndarray,
    signal: np.ndarray,
    signal_to_noise: np.ndarray,
) -> None:
    slope, offset, floor, clip = sensor
    bands, width = white.shape[2], signal.shape[1]
    share = float32(1 / binning**2)
    # One row of block means, and of their variances, for black, white and then each pattern.
    means, variances = np.empty((2, len(patterns) + 2, width), np.float32)
    for y in range(start, stop):
        signal[y], signal_to_noise[y], gain_variance[y] = 0, 0, 0
        for band in range(bands):
            for index in range(len(means)):
                frame = black if index == 0 else white if index == 1 else patterns[index - 2]
                mean, summed = means[index], variances[index]
                mean[:], summed[:] = 0, 0
                for down in range(binning):
                    for across in range(binning):
                        row = frame[y * binning + down, across::binning, band]
                        for x in range(width):
                            counts = float32(row[x])
                            mean[x] += counts * share
                            pixel_variance = max(offset + slope * counts, floor) * share * share
                            summed[x] += pixel_variance if counts < clip else float32(np.inf)
            for x in range(width):
                span, clipped = means[1, x] - means[0, x], variances[1, x] == np.inf
                white_variance = (offset + slope * clip + floor) * share if clipped else variances[1, x]
                if variances[0, x] == np.inf:  # clipped even with the projector dark
                    span, variances[0, x] = float32(0), floor
                signal_to_noise[y, x] += span / np.sqrt((white_variance + variances[0, x]) * float32(bands))
                signal[y, x] += max(span, float32(0)) / float32(bands)
                scale = float32(1) / span if span > 0 else float32(0)
                # One white divides every channel of a mono camera; each band of a colour camera has its own.
                shared, own = (white_variance, float32(0)) if bands == 1 else (float32(0), white_variance)
                gain_variance[y, x] += float32(_CLIPPED_GAIN_VARIANCE) if clipped else min(shared * scale * scale, 0.3)
                for index in range(len(patterns)):
                    value = (means[index + 2, x] - means[0, x]) * scale
                    variance = variances[index + 2, x] + own * value**2 + variances[0, x] * (float32(1) - value) ** 2
                    usable = span > 0 and variance < np.inf and not (clipped and bands > 1)
                    if usable and by_precision:
                        shot = slope * share * scale * (variances[index + 2, x] - own * value**3) / variance
                        bias = value * (white_variance + own + own) * scale * scale + shot
                        value += min(max(bias, float32(-_MAX_BIAS)), float32(_MAX_BIAS))
                    colour[y, x, index * bands + band] = value
                    precision[y, x, index * bands + band] = span * span / variance if usable else float32(0)
