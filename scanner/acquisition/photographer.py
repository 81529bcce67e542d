"""The projector and the camera, working in step."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import cast

import cv2
import numpy as np
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.drivers.projector.contract import ScreenMode, ScreenProjector, StrobeProjector
from nelu3d.drivers.rig import Rig
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.exposure import DARK_LEVEL, GOOD_LEVELS, Brightness, Exposure, ExposureRules
from nelu3d.scanner.acquisition.steadiness import compare, on_grid
from nelu3d.scanner.patterns import PatternSet, make_patterns

from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.progress import Progress

TRIES = 3
LONGEST_LAG_FRAMES = 96
LONGEST_FLASH_US = 50_000  # that the strobe's sketch allows
_REPEAT = "repeat"
OnFrame = Callable[[str, np.ndarray], object]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Take:
    """A capture, with its first pattern photographed again at the end to show whether anything changed."""

    capture: Capture
    witness: int  # which pattern that is
    repeat: np.ndarray
    camera: CameraInfo
    exposure: Exposure

    def problem(self, needs_light: bool = True) -> str:
        capture = self.capture
        first = capture.patterns[self.witness]
        problem = compare(on_grid(first, self.camera), on_grid(self.repeat, self.camera)).problem
        if problem or not needs_light:
            return problem
        dark = first if capture.black is None else capture.black
        added = np.abs(capture.white[::8, ::8].astype(np.float32) - dark[::8, ::8])
        if np.percentile(added, 99.9) < DARK_LEVEL * self.camera.clip_level:
            return (
                "The camera does not see the projector's light. Check that it is on, uncapped and aimed at the scene."
            )
        return ""


@dataclass(frozen=True, eq=False)
class _Slides:
    mode: ScreenMode
    patterns: PatternSet
    witness: int
    white: np.ndarray
    black: np.ndarray


class Photographer:
    def __init__(self, rig: Rig, profile: RigProfile) -> None:
        self.rig, self.profile = rig, profile
        self.lag_frames = profile.lag_frames
        self.exposure_us = 2_000.0 if profile.is_strobe else 10_000.0
        self.gain_db = profile.exposure.gain_db
        self._slides: _Slides | None = None
        self._shown: np.ndarray | None = None
        self._shown_at_s = 0.0
        self._camera_is_set = False

    def forget(self) -> None:
        """After a fault, the devices may be in any state."""
        self._shown, self._camera_is_set = None, False

    @property
    def screen(self) -> ScreenProjector:
        return cast(ScreenProjector, self.rig.projector)

    @property
    def slides(self) -> _Slides:
        mode = self.screen.mode
        if self._slides is None or self._slides.mode != mode:
            patterns = make_patterns(self.profile.patterns, mode.width, mode.height)
            black = np.zeros((mode.height, mode.width), np.uint8)
            self._slides = _Slides(mode, patterns, _most_striped(patterns), black + 255, black)
        return self._slides

    @property
    def rules(self) -> ExposureRules:
        shortest_us, longest_us = self.rig.camera.info.exposure_limits_us
        settings = self.profile.exposure
        return ExposureRules(
            shortest_us,
            min(longest_us, settings.longest_us, LONGEST_FLASH_US if self.profile.is_strobe else np.inf),
            1e6 / self.screen.mode.refresh_hz if self.profile.is_dlp else None,
            1e6 / (2 * settings.mains_hz) if settings.mains_hz and not self.profile.is_strobe else None,
        )

    def set_exposure(self, exposure_us: float) -> None:
        if not self._camera_is_set:
            self.gain_db = self.rig.camera.set_gain(self.profile.exposure.gain_db)
        self.exposure_us = self.rig.camera.set_exposure(exposure_us)
        self._camera_is_set = True

    def show(self, image: np.ndarray) -> None:
        if image is not self._shown:
            self.screen.show(image)
            self._shown, self._shown_at_s = image, self.rig.clock.now()

    def photograph(self, image: np.ndarray, progress: Progress, lag_frames: int | None = None) -> np.ndarray:
        self._ready()
        self.show(image)
        lag_s = (self.lag_frames if lag_frames is None else lag_frames) / self.slides.mode.refresh_hz
        self.rig.clock.sleep(self._shown_at_s + lag_s - self.rig.clock.now(), progress)
        return self.rig.camera.grab()

    def flashes(self, pairs: int, progress: Progress) -> list[np.ndarray]:
        """Pattern, white, pattern, white, ... from a strobe."""
        progress.check()
        self._ready()
        strobe = cast(StrobeProjector, self.rig.projector)
        return list(self.rig.camera.grab_triggered(2 * pairs, lambda: strobe.fire(pairs, self.exposure_us)))

    def white(self, progress: Progress) -> np.ndarray:
        return self.flashes(1, progress)[1] if self.profile.is_strobe else self.photograph(self.slides.white, progress)

    def witness(self, progress: Progress) -> np.ndarray:
        if self.profile.is_strobe:
            return self.flashes(1, progress)[0]
        return self.photograph(self.slides.patterns.images[self.slides.witness], progress)

    def expose(self, progress: Progress, region: np.ndarray | None = None) -> Exposure:
        """Find the longest exposure at which white does not clip, starting from the last one."""
        ceiling_us = np.inf
        for tries_left in reversed(range(12)):
            frame = np.maximum(*self.flashes(1, progress)) if self.profile.is_strobe else self.white(progress)
            exposure = self._judge(frame, region)
            if exposure.brightness.level > GOOD_LEVELS[1]:
                ceiling_us = 0.95 * self.exposure_us
            better_us = self._better_us(exposure, ceiling_us)
            if better_us is None or not tries_left:
                break
            self.set_exposure(better_us)
        log.info("%s", exposure)
        return exposure

    def take(self, progress: Progress, on_frame: OnFrame = lambda stem, frame: None, adapt: bool = False) -> Take:
        """`on_frame` gets each frame at once, under its file's name. `adapt` starts over if white is badly exposed."""
        time, frames = datetime.now().astimezone(), {}
        for stem, frame in self._sequence(progress):
            frames[stem] = frame
            if stem == "white":
                exposure = self._judge(np.maximum(frame, frames["pattern_00"]) if self.profile.is_strobe else frame)
                if adapt and self._better_us(exposure):
                    self.expose(progress)
                    return self.take(progress, on_frame)
            if stem != _REPEAT:
                on_frame(stem, frame)
        patterns = tuple(frames[stem] for stem in sorted(frames) if stem.startswith("pattern"))
        capture = Capture(frames["white"], patterns, frames.get("black"), info=self.capture_info(time))
        witness = 0 if self.profile.is_strobe else self.slides.witness
        return Take(capture, witness, frames[_REPEAT], self.rig.camera.info, exposure)

    def capture_info(self, time: datetime) -> CaptureInfo:
        camera = self.rig.camera.info
        return CaptureInfo(
            exposure_us=self.exposure_us,
            gain_db=self.gain_db,
            black_level=camera.black_level,
            clip_level=camera.clip_level,
            pattern_set="film" if self.profile.is_strobe else self.slides.patterns.name,
            time=time,
        )

    def steady_take(
        self, progress: Progress, on_frame: OnFrame = lambda stem, frame: None, needs_light: bool = True
    ) -> tuple[Take, str]:
        """Expose, and take until nothing changes in mid-capture. Returns the last take, and what spoils it."""
        for attempt in range(TRIES):
            if attempt == 1:
                self.allow_for_lag(progress)
            take = self.take(progress, on_frame, adapt=True)
            problem = take.problem(needs_light)
            if not problem or (needs_light and take.exposure.problem):
                break
            log.warning("Try %d: %s", attempt + 1, problem)
        return take, problem

    def measure_lag(self, progress: Progress) -> int | None:
        """Frames until the light has followed the picture, both up and down. None if it does not follow steadily."""

        def level(image: np.ndarray, lag_frames: int) -> float:
            return float(self.photograph(image, progress, lag_frames)[::4, ::4].mean())

        slides = self.slides
        dark, bright = level(slides.black, LONGEST_LAG_FRAMES), level(slides.white, LONGEST_LAG_FRAMES)
        for lag in (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
            errors = []
            for image, settled in ((slides.black, dark), (slides.white, bright)):
                errors.append(abs(level(image, lag) - settled))
                self.rig.clock.sleep(self._shown_at_s + 1.1 - self.rig.clock.now(), progress)
            if max(errors) < 0.02 * (bright - dark):
                return lag
        return None

    def allow_for_lag(self, progress: Progress) -> None:
        """Wait longer from now on, if the projector turns out slower than the profile says."""
        if not self.profile.is_strobe and (lag := self.measure_lag(progress)) and lag + 2 > self.lag_frames:
            self.lag_frames = lag + 2
            log.warning("The projector lags by %d frames. Set projector.lag_frames = %d.", lag, self.lag_frames)

    def _sequence(self, progress: Progress) -> Iterator[tuple[str, np.ndarray]]:
        """The witness comes first and last, and stays up between captures, so that the first costs no wait."""
        if self.profile.is_strobe:
            yield from zip(("pattern_00", "white", _REPEAT), self.flashes(2, progress), strict=False)
            return
        slides = self.slides
        images = {f"pattern_{index:02d}": image for index, image in enumerate(slides.patterns.images)}
        first = f"pattern_{slides.witness:02d}"
        # The last witness follows black. If the first did too, light that comes late would spoil both alike.
        if self._shown is not images[first] and self._shown is not slides.white:
            self.white(progress)
        order = {first: images[first], "white": slides.white} | images | {"black": slides.black, _REPEAT: images[first]}
        for stem, image in order.items():
            yield stem, self.photograph(image, progress)

    def _ready(self) -> None:
        if not self._camera_is_set:
            fixed_us = self.profile.exposure.exposure_us
            self.set_exposure(self.rules.checked(fixed_us) if fixed_us else self.rules.allowed(self.exposure_us))

    def _judge(self, frame: np.ndarray, region: np.ndarray | None = None) -> Exposure:
        return Exposure.judged(self.exposure_us, Brightness.of(frame, self.rig.camera.info, region), self.profile)

    def _better_us(self, exposure: Exposure, ceiling_us: float = np.inf) -> float | None:
        return None if self.profile.exposure.exposure_us else self.rules.better(exposure, ceiling_us)


def _most_striped(patterns: PatternSet) -> int:
    """The pattern with the most edges that are broad enough for any camera to see."""
    small = (cv2.resize(image, (160, 120), interpolation=cv2.INTER_AREA).astype(int) for image in patterns.images)
    return int(np.argmax([sum(np.abs(np.diff(image, axis=axis)).mean() for axis in (0, 1)) for image in small]))
