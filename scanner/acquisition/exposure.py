"""How bright a frame is, and which exposures the light allows."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.profiles.camera import FolderSettings, UsbSettings
from nelu3d.profiles.rig import RigProfile

TARGET_LEVEL = 0.8
GOOD_LEVELS = (0.6, 0.92)
DARK_LEVEL = 0.04
MAX_CLIPPED_SHARE = 0.01  # glints may clip; surfaces may not
_SAMPLES = 100_000
_SHOULDER = 0.97  # of the range. Above it a tone curve is nearly flat, and compression blurs what has clipped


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
        level = float(linearise(np.percentile(values, [99.9]), info)[0])
        return cls(level, float(np.mean(values >= clip_counts(info))))

    @property
    def clips(self) -> bool:
        return self.clipped_share > MAX_CLIPPED_SHARE


@dataclass(frozen=True)
class Excess:
    """The light is too bright by this much for the shortest exposure that it allows."""

    stops: int
    whole_frames: bool


def advise_dimming(profile: RigProfile, stops: int | None = None) -> str:
    amount = f"{stops} stop{'s' * (stops > 1)}" if stops else "a stop or two"
    nd_filter = f"a neutral-density filter of {amount}{f' (ND{2**stops})' if stops else ''} over the camera's lens"
    if isinstance(profile.camera, UsbSettings) or (profile.virtual and profile.virtual.webcam):
        return f"Fix {nd_filter}."  # a webcam has no iris, and its gain is at the lowest
    first = "Lower exposure.gain_db. If that is not enough, close" if profile.exposure.gain_db else "Close"
    return f"{first} the lens's iris by {amount}, or fix {nd_filter}."


@dataclass(frozen=True)
class Exposure:
    exposure_us: float
    brightness: Brightness
    problem: Refusal | None

    @classmethod
    def judge(
        cls, exposure_us: float, brightness: Brightness, profile: RigProfile, excess: Excess | None = None
    ) -> "Exposure":
        """Judge an exposure that is fixed, or the best that could be found."""
        fixed, problem = profile.exposure.exposure_us, None
        clipping = f"{brightness.clipped_share:.0%} of the white image clips"
        if isinstance(profile.camera, FolderSettings):
            if brightness.clips:
                problem = Refusal(f"{clipping}.", "Shorten the shutter time on the camera, or lower its ISO.")
            elif brightness.level < DARK_LEVEL:
                remedy = "Take off the lens cap and check that the projector is on, or lengthen the shutter time."
                problem = Refusal("The photograph shows almost no light.", remedy)
        elif brightness.clips and fixed:
            problem = Refusal(f"{clipping}.", "Shorten exposure.exposure_us in the profile, or leave it out.")
        elif brightness.clips:
            limit = "the shortest exposure"
            if excess and excess.whole_frames:
                limit += " that spans whole frames, as a DLP's light needs"
            problem = Refusal(
                f"{clipping} even at {exposure_us / 1000:.3g} ms, {limit}.",
                f"{advise_dimming(profile, excess.stops if excess else None)} Then calibrate.",
            )
        elif brightness.level < DARK_LEVEL:
            setting = "exposure_us" if fixed else "longest_us"
            gain = "" if isinstance(profile.camera, UsbSettings) else " or exposure.gain_db"
            problem = Refusal(
                f"The camera sees almost no light at {exposure_us / 1000:.3g} ms.",
                f"Take off the lens caps and check that the projector is on, or raise exposure.{setting}{gain}.",
            )
        return cls(exposure_us, brightness, problem)

    def require_usable(self) -> None:
        if self.problem:
            raise self.problem


@dataclass(frozen=True)
class ExposureRules:
    min_us: float
    max_us: float
    frame_us: float | None  # a DLP builds each grey level over one frame
    flicker_us: float | None
    steps_us: tuple[float, ...] = ()  # of a camera that has no others

    def round_down(self, wanted_us: float) -> float:
        """Return the longest allowed exposure that is no longer than `wanted_us`, or else the shortest of all."""
        wanted_us = min(max(wanted_us, self.min_us), self.max_us)
        if self.steps_us:
            steps_us = self._usable_steps_us()
            return max((step for step in steps_us if step <= 1.005 * wanted_us), default=steps_us[0])
        unit_us = self.frame_us or self.flicker_us
        if unit_us is None or (self.frame_us is None and wanted_us < unit_us):
            return wanted_us
        max_units = max(1, math.floor(wanted_us / unit_us + 0.005))  # cameras round 16,666.7 us down
        if self.frame_us and self.flicker_us:
            for frames in range(max_units, math.ceil(max_units / 2) - 1, -1):  # worth at most half of the light
                if abs(math.remainder(frames * unit_us / self.flicker_us, 1)) < 0.03:
                    return frames * unit_us
        return max_units * unit_us

    def _usable_steps_us(self) -> list[float]:
        """Of powers of two, only a quarter of a second and its multiples are whole frames at 60 Hz."""
        steps_us = [step for step in self.steps_us if step <= 1.005 * self.max_us] or [self.steps_us[0]]
        if not (frame_us := self.frame_us):
            return steps_us
        misfits = {step: abs(math.remainder(step, frame_us)) / step for step in reversed(steps_us)}
        return [step for step in steps_us if misfits[step] < 0.005] or [min(misfits, key=misfits.__getitem__)]

    def choose_next(self, exposure: Exposure, ceiling_us: float) -> float | None:
        """Return the exposure to try next, or None if this one is good or cannot be bettered."""
        level = exposure.brightness.level
        if GOOD_LEVELS[0] <= level <= GOOD_LEVELS[1]:
            return None
        factor = 0.4 if level > 0.99 else TARGET_LEVEL / max(level, 0.02)
        better_us = self.round_down(min(exposure.exposure_us * factor, ceiling_us))
        return None if math.isclose(better_us, exposure.exposure_us, rel_tol=0.02) else better_us

    def require_whole_frames(self, fixed_us: float) -> float:
        if (
            self.frame_us
            and abs(fixed_us / self.frame_us - (frames := max(1, round(fixed_us / self.frame_us)))) > 0.005
        ):
            raise Refusal(
                f"An exposure of {fixed_us:.0f} us is not a whole number of the projector's frames, which spoils "
                "a DLP's grey levels.",
                f"Set exposure.exposure_us to {frames * self.frame_us:.0f}, or leave it out.",
            )
        return fixed_us


def brightest_channel(frame: np.ndarray) -> np.ndarray:
    return frame if frame.ndim == 2 else np.maximum(np.maximum(frame[..., 0], frame[..., 1]), frame[..., 2])


def clip_counts(camera: CameraInfo) -> float:
    """Counts at or above this have clipped."""
    if camera.linear:
        return camera.clip_level
    return camera.black_level + _SHOULDER * (camera.clip_level - camera.black_level)


def linearise(counts: np.ndarray, camera: CameraInfo) -> np.ndarray:
    """Convert counts to rough amounts of light: float32, from 0 at black to 1 at clipping.

    A camera that is not linear is taken to follow sRGB. That is near enough to expose and to compare two frames by.
    The calibration measures the true curve, and measurements use only that.
    """
    black, clip = np.float32(camera.black_level), np.float32(clip_counts(camera))
    if camera.linear:
        return (counts.astype(np.float32) - black) / (clip - black)
    if counts.dtype == np.uint8 and counts.ndim > 1:
        return cv2.LUT(counts, _linearising_table(camera))
    encoded = (counts.astype(np.float32) - black) / (clip - black)
    return np.where(encoded < 0.04045, encoded / 12.92, ((np.maximum(encoded, 0) + 0.055) / 1.055) ** 2.4)


@lru_cache(maxsize=2)
def _linearising_table(camera: CameraInfo) -> np.ndarray:
    return linearise(np.arange(256), camera)
