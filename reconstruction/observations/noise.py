"""A sensor's noise is read off the photographs themselves, so that no threshold is a fixed number of counts."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nelu3d.core.capture import Capture

# Blind to anything that is straight along either axis, which is most of what a photograph holds.
_ROUGHNESS = (np.outer([1, -2, 1], [1, -2, 1]) / 6).astype(np.float32).ravel()
_KEPT_SHARE, _KEPT_ENERGY = 0.8, 0.4377  # the mean square of the smallest 80% of unit Gaussian noise


@dataclass(frozen=True)
class Noise:
    """A pixel's variance, in square counts, is max(offset + slope * counts, floor)."""

    slope: float
    offset: float
    floor: float

    @classmethod
    def of(cls, capture: Capture) -> "Noise":
        frames = [capture.white, *capture.patterns[:3], *([] if capture.black is None else [capture.black])]
        blocks = np.concatenate([_sample_blocks(frame, count=30_000) for frame in frames], 1)
        quantum = max(int(np.gcd.reduce(blocks[:, ::7].ravel())), 1)
        blocks = blocks.compress(blocks.max(0) < capture.clip_level, 1).astype(np.float32)
        floor = quantum**2 / 12
        level, energy = blocks.mean(0), (_ROUGHNESS @ blocks) ** 2
        bands = np.floor(12 * np.sqrt(level / max(level.max(initial=0), 1)))
        levels, variances = [], []
        for members in (bands == band for band in range(13)):
            if members.sum() >= 100:
                smallest = np.sort(energy[members])[: int(_KEPT_SHARE * members.sum())]
                levels.append(level[members].mean())
                variances.append(max(smallest.mean() / _KEPT_ENERGY, floor))
        if len(levels) < 3:
            return cls(0.0, 0.0, float(max(variances, default=floor)))
        # Texture only ever adds to a band's figure, so the median slope is safer than a fitted line.
        slope = max(np.median(np.subtract(variances[1:], variances[0]) / np.subtract(levels[1:], levels[0])), 0)
        return cls(float(slope), float(variances[0] - slope * levels[0]), float(variances[0]))

    def times(self, gain: float) -> "Noise":
        return Noise(self.slope * gain, self.offset * gain, self.floor * gain)


def _sample_blocks(frame: np.ndarray, count: int) -> np.ndarray:
    """Sample about `count` blocks of 3 x 3 pixels, as (9, n)."""
    grey = frame if frame.ndim == 2 else frame[..., 1]
    stride = max(round((grey.size / count) ** 0.5), 1)
    return sliding_window_view(grey, (3, 3))[::stride, ::stride].transpose(2, 3, 0, 1).reshape(9, -1)
