"""Reading each stop's photographs as normalised colours, with the weight that each pixel deserves."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
import psutil

from nelu3d.core.capture import Capture, white_path
from nelu3d.core.errors import Refusal
from nelu3d.core.images import read_image
from nelu3d.core.sweep import Stop
from nelu3d.reconstruction.compute.threads import read_ahead
from nelu3d.reconstruction.field.fingerprint import Fingerprint
from nelu3d.reconstruction.field.response import LINEAR, Response
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations

_MIN_SIGNAL_TO_NOISE = 3.0
_EDGE_SLOPE = 0.08  # of log brightness per pixel; steeper is the edge of some ink, which shifts the colour
_EDGE_WEIGHT = 50  # enough to know a light ray that no stop saw better, and too little to harm the others
_FINGERPRINT_STOPS = 12
# Of photographs, so that a sweep of ordinary length is decoded only once. The second is for large cameras.
_KEPT_BYTES, _KEPT_BYTES_PER_PIXEL = 350e6, 100


@dataclass(frozen=True, eq=False)
class StopLight:
    observations: Observations
    weight: np.ndarray  # (height, width), about 1 / variance of the colour; 0 where it cannot be used
    on_ink_edge: np.ndarray  # (height, width)
    exposure: float  # with the gain, in any unit

    def sound(self) -> np.ndarray:
        """Where the board is white and well lit."""
        sample = self.weight[::4, ::4]
        return (
            self.weight > 0.1 * np.percentile(sample[sample > 0], 90) if sample.any() else False
        ) & ~self.on_ink_edge


@dataclass(frozen=True, eq=False)
class Photographs:
    stops: list[Stop]
    response: Response = LINEAR
    _kept: dict[int, Capture] = field(default_factory=dict)

    @cached_property
    def typical(self) -> Capture:
        return self._read(len(self.stops) // 2)

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.response.linearise(self.typical))

    @property
    def channels(self) -> int:
        merged = self.typical.white.ndim == 2 or self.response.band_weights.size
        return len(self.typical.patterns) * (1 if merged else 3)

    def name(self, index: int) -> str:
        return self.stops[index].folder.name

    def stored(self, index: int) -> Capture:
        capture = self._read(index)
        if len(capture.patterns) != len(self.typical.patterns) or capture.white.shape != self.typical.white.shape:
            raise Refusal(
                f"Stop {self.name(index)} has {_contents(capture)}, but stop {self.name(len(self.stops) // 2)} has "
                f"{_contents(self.typical)}.",
                "Restore the missing files, or remove that stop's folder.",
            )
        return capture

    def light(self, index: int, binning: int = 1) -> StopLight:
        capture = self.response.linearise(self.stored(index))
        observations = Observations.of(capture, self.noise, binning=binning)
        ratio = cv2.blur(observations.signal_to_noise, (3, 3))
        edges = cv2.morphologyEx(ratio, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 2 * _EDGE_SLOPE * ratio + 2
        unusable = observations.white_clipped() | (ratio < _MIN_SIGNAL_TO_NOISE)
        if any(frame.max() >= capture.clip_level for frame in capture.patterns):
            unusable |= ~observations.precision.all(2)
        edges, weight = cv2.dilate(edges.view(np.uint8), None).view(np.bool_), ratio**2
        np.minimum(weight, _EDGE_WEIGHT, out=weight, where=edges)
        exposure = (capture.info.exposure_us or self.typical.info.exposure_us or 1) * 10 ** (
            (capture.info.gain_db or 0) / 20
        )
        return StopLight(observations, weight * (cv2.dilate(unusable.view(np.uint8), None) == 0), edges, exposure)

    def fingerprint(self) -> Fingerprint:
        def flash(index: int) -> np.ndarray:
            return self._kept[index].white if index in self._kept else read_image(white_path(self.stops[index].folder))

        return Fingerprint.of(read_ahead(flash, self.spread(_FINGERPRINT_STOPS)))

    def spread(self, most: int) -> list[int]:
        """Stops at even steps through the sweep."""
        return np.unique(np.linspace(0, len(self.stops) - 1, most).round().astype(int)).tolist()

    def _read(self, index: int) -> Capture:
        capture = self._kept.get(index) or Capture.read(self.stops[index].folder)
        more = min(_KEPT_BYTES_PER_PIXEL * math.prod(capture.white.shape[:2]), psutil.virtual_memory().available / 4)
        if (len(self._kept) + 1) * capture.white.nbytes * (len(capture.patterns) + 2) < max(_KEPT_BYTES, more):
            self._kept[index] = capture
        return capture


def _contents(capture: Capture) -> str:
    height, width = capture.white.shape[:2]
    return f"{len(capture.patterns)} {'mono' if capture.white.ndim == 2 else 'colour'} patterns of {width} x {height}"
