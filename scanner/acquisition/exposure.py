"""How bright a frame is, and which exposures the light allows."""

import math
from dataclasses import dataclass

import numpy as np

from core.errors import Refusal
from drivers.camera.contract import CameraInfo

TARGET_LEVEL = 0.8
GOOD_LEVELS = (0.6, 0.92)
DARK_LEVEL = 0.04
CLIPPED_SHARE_LIMIT = 0.01  # glints may clip; surfaces may not
_SAMPLES = 100_000


@dataclass(frozen=True)
class Brightness:
    level: float  # of all but the brightest thousandth, from 0 at black to 1 at clipping
    clipped_share: float

    @classmethod
    def of(cls, frame: np.ndarray, info: CameraInfo, region: np.ndarray | None = None) -> "Brightness":
        step = max(1, math.isqrt(frame.shape[0] * frame.shape[1] // _SAMPLES))
        values = brightest_channel(frame[::step, ::step])
        if region is not None and region[::step, ::step].any():
            values = values[region[::step, ::step]]
        level = (float(np.percentile(values, 99.9)) - info.black_level) / (info.clip_level - info.black_level)
        return cls(level, float(np.mean(values >= info.clip_level)))

    @property
    def clips(self) -> bool:
        return self.clipped_share > CLIPPED_SHARE_LIMIT


@dataclass(frozen=True)
class Exposure:
    exposure_us: float
    brightness: Brightness
    problem: str  # empty, or what is wrong and what to do

    def require_usable(self) -> None:
        if self.problem:
            raise Refusal(self.problem)


@dataclass(frozen=True)
class ExposureRules:
    shortest_us: float
    longest_us: float
    frame_us: float | None  # a DLP builds each grey level over one frame
    flicker_us: float | None

    def allowed(self, wanted_us: float) -> float:
        """The longest allowed exposure that is no longer than `wanted_us`, or else the shortest of all."""
        wanted_us = min(max(wanted_us, self.shortest_us), self.longest_us)
        unit_us = self.frame_us or self.flicker_us
        if unit_us is None or (self.frame_us is None and wanted_us < unit_us):
            return wanted_us
        most = max(1, math.floor(wanted_us / unit_us + 0.005))  # cameras round 16,666.7 us down
        if self.frame_us and self.flicker_us:
            for frames in range(most, math.ceil(most / 2) - 1, -1):  # worth at most half of the light
                if abs(math.remainder(frames * unit_us / self.flicker_us, 1)) < 0.03:
                    return frames * unit_us
        return most * unit_us


def brightest_channel(frame: np.ndarray) -> np.ndarray:
    return frame if frame.ndim == 2 else np.maximum(np.maximum(frame[..., 0], frame[..., 1]), frame[..., 2])
