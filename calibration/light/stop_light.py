"""One stop's light as normalised colours, with the weight that each pixel deserves.

The colours are made a few patterns at a time, since those of many patterns would not fit in memory together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.images import bin_pixels
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations

_MIN_SIGNAL_TO_NOISE = 3.0
_EDGE_SLOPE = 0.08  # of log brightness per pixel; steeper is the edge of some ink, which shifts the colour
_EDGE_WEIGHT = 50  # enough to know a light ray that no stop saw better, and too little to harm the others
_GROUP_VALUES, _MIN_GROUP_PATTERNS = 12_000_000, 3


@dataclass(frozen=True, eq=False)
class StopLight:
    capture: Capture  # linear
    noise: Noise
    binning: int
    observations: Observations  # under the first group of patterns
    weight: np.ndarray  # (height, width), about 1 / variance of the colour; 0 where it cannot be used
    on_ink_edge: np.ndarray  # (height, width)
    exposure: float  # with the gain, in any unit

    @classmethod
    def of(cls, capture: Capture, noise: Noise, binning: int, exposure: float) -> "StopLight":
        observations = Observations.of(_groups(capture)[0], noise, binning=binning)
        ratio = cv2.blur(observations.signal_to_noise, (3, 3))
        edges = cv2.morphologyEx(ratio, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 2 * _EDGE_SLOPE * ratio + 2
        unusable = observations.white_clipped() | (ratio < _MIN_SIGNAL_TO_NOISE)
        clipped = reduce(np.maximum, capture.patterns) >= capture.clip_level
        if clipped.any():
            unusable |= bin_pixels(np.atleast_3d(clipped).max(2).astype(np.float32), binning) > 0
        edges, weight = cv2.dilate(edges.view(np.uint8), None).view(np.bool_), ratio**2
        np.minimum(weight, _EDGE_WEIGHT, out=weight, where=edges)
        weight *= cv2.dilate(unusable.view(np.uint8), None) == 0
        return cls(capture, noise, binning, observations, weight, edges, exposure)

    def sound(self) -> np.ndarray:
        """Mark where the board is white and well lit."""
        sample = self.weight[::4, ::4]
        bright = self.weight > 0.1 * np.percentile(sample[sample > 0], 90) if sample.any() else False
        return bright & ~self.on_ink_edge

    def sound_pixels(self, max_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of some sound pixels whose neighbours are sound too."""
        rows, columns = np.nonzero(cv2.erode(self.sound().view(np.uint8), None, borderValue=0))
        return rows[:: len(rows) // max_count + 1], columns[:: len(rows) // max_count + 1]

    def groups(self) -> Iterator[Observations]:
        yield self.observations
        for capture in _groups(self.capture)[1:]:
            yield Observations.of(capture, self.noise, binning=self.binning)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the colour and the precision (..., k) of those pixels."""
        parts = [(group.colour[rows, columns], group.precision[rows, columns]) for group in self.groups()]
        colour, precision = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return colour, precision

    def mix_down(self) -> np.ndarray:
        """Mix four channels that keep the distances between colours, on average, however many there were."""
        channels = len(self.capture.patterns) * np.atleast_3d(self.capture.white).shape[2]
        mix = np.eye(4) if channels <= 4 else np.linalg.qr(np.random.default_rng(0).standard_normal((channels, 4)))[0]
        mixed = np.zeros((self.weight.size, 4), np.float32)
        for group in self.groups():
            own, mix = np.split(mix, [group.colour.shape[2]])
            mixed += group.colour.clip(-0.5, 1.5).reshape(len(mixed), -1) @ np.float32(own)
        return mixed.reshape(*self.weight.shape, 4)


def _groups(capture: Capture) -> list[Capture]:
    step = max(_GROUP_VALUES // capture.white.size, _MIN_GROUP_PATTERNS)
    return [capture.only(slice(first, first + step)) for first in range(0, len(capture.patterns), step)]
