"""Reading each stop's photographs, and keeping as many as fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import psutil

from nelu3d.calibration.light.stop_light import StopLight
from nelu3d.core.capture import Capture, white_path
from nelu3d.core.errors import Refusal
from nelu3d.core.images import read_image
from nelu3d.core.sweep import Stop
from nelu3d.reconstruction.compute.threads import Made, read_ahead
from nelu3d.reconstruction.field.fingerprint import Fingerprint
from nelu3d.reconstruction.field.phase_steps import are_phase_stepped
from nelu3d.reconstruction.field.response import GREEN, LINEAR, Response
from nelu3d.reconstruction.observations.noise import Noise

_FINGERPRINT_STOPS = 12
_USUAL_PATTERNS, _TELLING_PIXELS = 3, 20_000
_READ_AHEAD_VALUES = 60_000_000  # in a stop's patterns; larger stops are read one at a time
# Of photographs, so that a sweep of ordinary length is decoded only once. The second is for large cameras.
_KEPT_BYTES, _KEPT_BYTES_PER_PIXEL = 350e6, 100


@dataclass(frozen=True, eq=False)
class Photographs:
    stops: list[Stop]
    response: Response = LINEAR
    usual_patterns: int | None = None  # if it is set, the finer ones after these are not read
    _kept: dict[int, Capture] = field(default_factory=dict)

    @cached_property
    def typical(self) -> Capture:
        return self._read(len(self.stops) // 2)

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.response.linearise(self.typical.only(slice(_USUAL_PATTERNS))))

    @property
    def channels(self) -> int:
        merged = self.typical.white.ndim == 2 or self.response.band_weights.size
        return len(self.typical.patterns) * (1 if merged else 3)

    def count_usual_patterns(self) -> int:
        """Those that a quick scan takes too. Where a recording does not say, they are what precedes any fine waves."""
        typical = self.typical
        if typical.info.finer_patterns or len(typical.patterns) <= _USUAL_PATTERNS:
            return typical.usual_patterns
        green = replace(self, response=Response(band_weights=GREEN)) if typical.white.ndim == 3 else self
        light = green.light(len(self.stops) // 2)
        rows, columns = light.sound_pixels(_TELLING_PIXELS)
        here, above, left = light.at(rows - [[0], [1], [0]], columns - [[0], [0], [1]])[0]
        steps, finer = np.hypot(above - here, left - here), slice(_USUAL_PATTERNS, None)
        thorough = are_phase_stepped(here[:, finer], steps[:, finer]) and not are_phase_stepped(here, steps)
        return _USUAL_PATTERNS if thorough else len(typical.patterns)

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
        exposure_us, gain_db = capture.info.exposure_us or self.typical.info.exposure_us or 1, capture.info.gain_db or 0
        return StopLight.of(capture, self.noise, binning, exposure_us * 10 ** (gain_db / 20))

    def each(self, read: Callable[[int], Made], indices: Iterable[int]) -> Iterator[Made]:
        """`map`, for a function that reads one stop."""
        stop = self._whole(len(self.stops) // 2) if self.usual_patterns else self.typical
        return (read_ahead if stop.white.size * len(stop.patterns) < _READ_AHEAD_VALUES else map)(read, indices)

    def fingerprint(self) -> Fingerprint:
        def flash(index: int) -> np.ndarray:
            return self._kept[index].white if index in self._kept else read_image(white_path(self.stops[index].folder))

        return Fingerprint.of(read_ahead(flash, self.spread(_FINGERPRINT_STOPS)))

    def spread(self, most: int) -> list[int]:
        """Stops at even steps through the sweep."""
        return np.unique(np.linspace(0, len(self.stops) - 1, most).round().astype(int)).tolist()

    def _read(self, index: int) -> Capture:
        capture = self._whole(index)
        return capture.with_usual_patterns(self.usual_patterns).without_finer() if self.usual_patterns else capture

    def _whole(self, index: int) -> Capture:
        capture = self._kept.get(index) or Capture.read(self.stops[index].folder)
        more = min(_KEPT_BYTES_PER_PIXEL * math.prod(capture.white.shape[:2]), psutil.virtual_memory().available / 4)
        if (len(self._kept) + 1) * capture.white.nbytes * (len(capture.patterns) + 2) < max(_KEPT_BYTES, more):
            self._kept[index] = capture
        return capture


def _contents(capture: Capture) -> str:
    height, width = capture.white.shape[:2]
    return f"{len(capture.patterns)} {'mono' if capture.white.ndim == 2 else 'colour'} patterns of {width} x {height}"
