"""The projector and the camera, working in step. Each kind of projector has a photographer of its own."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

import numpy as np

from nelu3d.core.capture import FINEST_PERIOD, Capture, CaptureInfo
from nelu3d.core.errors import Refusal
from nelu3d.core.images import mono_if_grey
from nelu3d.core.progress import Progress
from nelu3d.drivers.devices import Devices
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.exposure import GOOD_LEVELS, Brightness, Excess, Exposure, ExposureRules
from nelu3d.scanner.acquisition.steadiness import Take
from nelu3d.scanner.patterns.families import FINE_WAVES

TRIES = 3
REPEAT = "repeat"

OnFrame = Callable[[str, np.ndarray], object]

log = logging.getLogger(__name__)


class Photographer(ABC):
    warms_up: bool  # whether the light drifts after it has been turned on
    spans_flicker: bool  # whether exposures can be fitted to the flicker of the room light
    first_exposure_us: float

    def __init__(self, devices: Devices, profile: RigProfile, build: dict[str, str]) -> None:
        """`build` is what a calibration depends on that only a simulated rig can tell."""
        self.devices, self.profile, self._build = devices, profile, build
        self.lag_frames = profile.lag_frames
        self.pulses = profile.is_dlp  # whether the light needs whole frames; None until that has been measured
        self.exposure_us = self.first_exposure_us
        self._excess: Excess | None = None
        self.gain_db = profile.exposure.gain_db
        self._camera_is_set = False
        self._fine_period_px: float | None = None

    # What differs from one kind of projector to the next

    @property
    @abstractmethod
    def rules(self) -> ExposureRules: ...

    @property
    @abstractmethod
    def pattern_set(self) -> str: ...

    @property
    @abstractmethod
    def frames_per_capture(self) -> int: ...

    @property
    @abstractmethod
    def can_be_thorough(self) -> bool:
        """Return whether the devices and the profile allow fine waves after the usual patterns."""

    @property
    @abstractmethod
    def repeated(self) -> int:
        """Return the index of the pattern that is photographed first, and again last."""

    @abstractmethod
    def depends_on(self) -> dict[str, str]:
        """Return what a calibration depends on in the projector and its patterns."""

    @abstractmethod
    def white(self, progress: Progress) -> np.ndarray: ...

    @abstractmethod
    def dark(self, progress: Progress) -> np.ndarray:
        """Photograph the scene with the least light that the projector can give."""

    @abstractmethod
    def pattern(self, progress: Progress) -> np.ndarray:
        """Photograph the scene under the repeated pattern."""

    @abstractmethod
    def allow_for_lag(self, progress: Progress) -> None:
        """Wait longer from now on, if the projector turns out slower than the profile says."""

    @abstractmethod
    def _sequence(self, progress: Progress) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the frames of one take, by their files' names. The repeated pattern comes before white."""

    def study_light(self, progress: Progress) -> Exposure:
        """Measure what the profile leaves open about the light, and expose. The scene must stand still."""
        return self.expose(progress)

    def _measure_excess(self, progress: Progress) -> Excess | None:
        return None

    def _brightest(self, progress: Progress) -> np.ndarray:
        """Take a new frame in which each pixel is as bright as it gets in a capture."""
        return self.white(progress)

    def _brightest_of(self, frames: dict[str, np.ndarray]) -> np.ndarray:
        """Make such a frame from those of a take, up to its white one."""
        return frames["white"]

    # What they share

    def forget(self) -> None:
        """After a fault, the devices may be in any state."""
        self._camera_is_set = False

    @contextmanager
    def with_fine_waves(self, period_px: float | None) -> Iterator[None]:
        """Add fine waves of this finest period to every take within the block. None adds none."""
        before, self._fine_period_px = self._fine_period_px, period_px if self.can_be_thorough else None
        try:
            yield
        finally:
            self._fine_period_px = before

    @property
    def finer_patterns(self) -> int:
        return FINE_WAVES if self._fine_period_px else 0

    def recall(self, lag_frames: int, pulses: bool | None, exposure_us: float | None) -> None:
        """Start from what a calibration found out about the light."""
        self.lag_frames = max(self.lag_frames, lag_frames)
        if self.profile.is_dlp is None and pulses is not None:
            self.pulses = pulses
        if exposure_us and not self._camera_is_set:
            self.exposure_us = exposure_us

    def set_exposure(self, exposure_us: float) -> None:
        if not self._camera_is_set:
            self.gain_db = self.devices.camera.set_gain(self.profile.exposure.gain_db)
        self.exposure_us = self.devices.camera.set_exposure(exposure_us)
        self._camera_is_set = True

    def expose(self, progress: Progress, region: np.ndarray | None = None) -> Exposure:
        """Find the longest exposure at which white does not clip, starting from the last one."""
        ceiling_us, self._excess = np.inf, None
        unclipped: Exposure | None = None
        for tries_left in reversed(range(12)):
            exposure = self._judge(self._brightest(progress), region)
            if exposure.brightness.level > GOOD_LEVELS[1]:
                ceiling_us = 0.95 * self.exposure_us
            else:
                unclipped = exposure
            better_us = self._better_us(exposure, ceiling_us)
            if better_us is None or not tries_left:
                break
            self.set_exposure(better_us)
        if better_us and unclipped:  # a camera that moves in steps, and does not say so, may have no good exposure
            exposure = unclipped
            self.set_exposure(exposure.exposure_us)
        elif self._is_too_bright(exposure):
            self._excess = self._measure_excess(progress)
            exposure = Exposure.judge(self.exposure_us, exposure.brightness, self.profile, self._excess)
        log.info("%s", exposure)
        return exposure

    def is_well_exposed(self, brightness: Brightness) -> bool:
        """Return whether `expose` would leave the exposure as it is."""
        return self._better_us(Exposure(self.exposure_us, brightness, None)) is None

    def take(self, progress: Progress, on_frame: OnFrame = lambda stem, frame: None, adapt: bool = False) -> Take:
        """`on_frame` gets each frame at once, under its file's name. `adapt` starts over if white is badly exposed."""
        time, frames = datetime.now().astimezone(), {}
        for stem, frame in self._sequence(progress):
            frames[stem] = frame
            if stem == "white":
                exposure = self._judge(self._brightest_of(frames))
                if adapt and (self._better_us(exposure) or self._is_too_bright(exposure)):
                    self.expose(progress)
                    return self.take(progress, on_frame)
            if stem != REPEAT:
                on_frame(stem, frame)
        frames = dict(zip(frames, mono_if_grey(list(frames.values())), strict=True))  # as they will be read back
        patterns = tuple(frames[stem] for stem in sorted(frames) if stem.startswith("pattern"))
        capture = Capture(frames["white"], patterns, frames.get("black"), info=self.capture_info(time))
        return Take(capture, self.repeated, frames[REPEAT], self.devices.camera.info, exposure)

    def rig_facts(self) -> dict[str, str]:
        """Return what a calibration made now would depend on. Exposure and gain are not among these."""
        camera = self.devices.camera.info
        left, top, width, height = camera.region
        facts = {
            "camera": f"{camera.model} {camera.serial}",
            "camera's region": f"{width} x {height} at {left}, {top}",
            "pixel format": camera.pixel_format,
        }
        if camera.optics:
            facts["camera's lens setting"] = camera.optics
        return facts | self.depends_on() | self._build

    def capture_info(self, time: datetime) -> CaptureInfo:
        camera, period_px = self.devices.camera.info, self._fine_period_px
        return CaptureInfo(
            exposure_us=self.exposure_us,
            gain_db=self.gain_db,
            black_level=camera.black_level,
            clip_level=camera.clip_level,
            pattern_set=self.pattern_set,
            rig=self.rig_facts() | ({FINEST_PERIOD: f"{period_px:g} pixels"} if period_px else {}),
            time=time,
            drift_limit_mm=self.profile.accuracy.drift_limit_mm,
            finer_patterns=self.finer_patterns,
            simulated=bool(self._build),
        )

    def take_steady(
        self, progress: Progress, on_frame: OnFrame = lambda stem, frame: None, needs_light: bool = True
    ) -> tuple[Take, Refusal | None]:
        """Expose, and take until nothing changes in mid-capture. Return the last take, and what spoils it."""
        if self.devices.camera.info.live and not self._camera_is_set:
            self.expose(progress)
        for attempt in range(TRIES):
            if attempt == 1 and self.devices.camera.info.live:
                self.allow_for_lag(progress)
            take = self.take(progress, on_frame, adapt=True)
            problem = take.problem(needs_light)
            if not problem or (needs_light and take.exposure.problem):
                break
            log.warning("Try %d: %s", attempt + 1, problem.cause)
        return take, problem

    def _ready(self, progress: Progress) -> None:
        if not self._camera_is_set:
            fixed_us = self.profile.exposure.exposure_us
            self.set_exposure(
                self.rules.require_whole_frames(fixed_us) if fixed_us else self.rules.round_down(self.exposure_us)
            )

    def _judge(self, frame: np.ndarray, region: np.ndarray | None = None) -> Exposure:
        brightness = Brightness.of(frame, self.devices.camera.info, region)
        return Exposure.judge(self.exposure_us, brightness, self.profile, self._excess)

    def _is_too_bright(self, exposure: Exposure) -> bool:
        return exposure.brightness.clips and self.devices.camera.info.live and not self.profile.exposure.exposure_us

    def _better_us(self, exposure: Exposure, ceiling_us: float = np.inf) -> float | None:
        return None if self.profile.exposure.exposure_us else self.rules.choose_next(exposure, ceiling_us)
