"""Reading each stop's photographs, and keeping as many as fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import psutil

from nelu3d.calibration.light.stop_light import StopLight
from nelu3d.core.capture import Capture, pattern_paths, read_white
from nelu3d.core.errors import Refusal
from nelu3d.core.sweep import Stop
from nelu3d.reconstruction.field.colour_table import are_phase_stepped
from nelu3d.reconstruction.field.fingerprint import Fingerprint
from nelu3d.reconstruction.field.response import GREEN, LINEAR, Response
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.threads import Made, count_at_once, read_ahead

_FINGERPRINT_STOPS = 12
_USUAL_PATTERNS, _SAMPLED_PIXELS = 3, 20_000
_BYTES_PER_VALUE = 16  # of a stop's patterns, while it is being read
# Of photographs, so that a sweep of ordinary length is decoded only once. The second is for large cameras.
_KEPT_BYTES, _KEPT_BYTES_PER_PIXEL = 350e6, 100


@dataclass(frozen=True, eq=False)
class Photographs:
    stops: list[Stop]
    typical: Capture  # the middle stop, with only its first patterns
    stored_patterns: int  # of that stop
    patterns: int  # that are read
    response: Response = LINEAR
    _kept: dict[int, Capture] = field(default_factory=dict)

    @classmethod
    def of(cls, stops: list[Stop]) -> "Photographs":
        middle = Capture.read(stops[len(stops) // 2].folder)
        photographs = cls(stops, middle.only(slice(_USUAL_PATTERNS)), len(middle.patterns), len(middle.patterns))
        photographs._keep(len(stops) // 2, middle)
        return photographs

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.response.linearise(self.typical))

    @property
    def channels(self) -> int:
        merged = self.typical.white.ndim == 2 or self.response.band_weights.size
        return self.patterns * (1 if merged else 3)

    def count_usual_patterns(self) -> int:
        """Count those that a quick scan takes too. If the recording does not say, they precede any fine waves."""
        typical = self.typical
        if typical.info.finer_patterns or self.patterns <= _USUAL_PATTERNS:
            return max(self.patterns - typical.info.finer_patterns, 1)
        green = replace(self, response=Response(band_weights=GREEN)) if typical.white.ndim == 3 else self
        light = green.light(len(self.stops) // 2)
        rows, columns = light.sound_pixels(_SAMPLED_PIXELS)
        here, above, left = light.at(rows - [[0], [1], [0]], columns - [[0], [0], [1]])[0]
        steps, finer = np.hypot(above - here, left - here), slice(_USUAL_PATTERNS, None)
        thorough = are_phase_stepped(here[:, finer], steps[:, finer]) and not are_phase_stepped(here, steps)
        return _USUAL_PATTERNS if thorough else self.patterns

    def with_finer(self) -> "Photographs":
        """Read every pattern, unless the sweep was resumed without its finer ones and has them at only some stops."""
        if all(len(pattern_paths(stop.folder)) != self.patterns for stop in self.stops):
            return replace(self, patterns=self.stored_patterns)
        return replace(self, typical=replace(self.typical, info=self.typical.without_finer().info))

    def name(self, index: int) -> str:
        return self.stops[index].folder.name

    def stored(self, index: int) -> Capture:
        capture = self._kept.get(index) or self._keep(index, Capture.read(self.stops[index].folder))
        count, white = len(capture.patterns), self.typical.white
        resumed = capture.usual_patterns == self.patterns == min(count, self.stored_patterns)
        if not (count == self.stored_patterns or resumed) or capture.white.shape != white.shape:
            raise Refusal(
                f"Stop {self.name(index)} has {_contents(count, capture.white)}, but stop "
                f"{self.name(len(self.stops) // 2)} has {_contents(self.stored_patterns, white)}.",
                "Restore the missing files, or remove that stop's folder.",
            )
        return capture.only(slice(self.patterns))

    def light(self, index: int, binning: int = 1) -> StopLight:
        capture = self.response.linearise(self.stored(index))
        exposure_us, gain_db = capture.info.exposure_us or self.typical.info.exposure_us or 1, capture.info.gain_db or 0
        return StopLight.of(capture, self.noise, binning, exposure_us * 10 ** (gain_db / 20))

    def each(self, read: Callable[[int], Made], indices: Iterable[int]) -> Iterator[Made]:
        """This is `map`, for a function that reads one stop."""
        at_once = count_at_once(_BYTES_PER_VALUE * self.typical.white.size * self.stored_patterns)
        return read_ahead(read, indices, at_once) if at_once > 1 else map(read, indices)

    def fingerprint(self) -> Fingerprint:
        def flash(index: int) -> np.ndarray:
            return self._kept[index].white if index in self._kept else read_white(self.stops[index].folder)

        return Fingerprint.of(read_ahead(flash, self.spread(_FINGERPRINT_STOPS)))

    def spread(self, max_count: int) -> list[int]:
        """Choose stops at even steps through the sweep."""
        return np.unique(np.linspace(0, len(self.stops) - 1, max_count).round().astype(int)).tolist()

    def _keep(self, index: int, capture: Capture) -> Capture:
        more = min(_KEPT_BYTES_PER_PIXEL * math.prod(capture.white.shape[:2]), psutil.virtual_memory().available / 4)
        if max(len(self._kept) + 1, 2) * capture.white.nbytes * (len(capture.patterns) + 2) < max(_KEPT_BYTES, more):
            self._kept[index] = capture
        return capture


def _contents(patterns: int, white: np.ndarray) -> str:
    height, width = white.shape[:2]
    return f"{patterns} {'mono' if white.ndim == 2 else 'colour'} patterns of {width} x {height}"
