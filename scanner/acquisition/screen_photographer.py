"""Photographing with a DLP or LCD projector, which shows one image after another, each some frames late."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.drivers.projector.contract import ScreenMode, ScreenProjector
from nelu3d.scanner.acquisition.exposure import Excess, Exposure, ExposureRules
from nelu3d.scanner.acquisition.light_probe import LightProbe
from nelu3d.scanner.acquisition.photographer import REPEAT, Photographer
from nelu3d.scanner.acquisition.steadiness import bin_to_grid, compare_frames
from nelu3d.scanner.patterns import PatternSet, fine_waves, make_patterns

MAX_LAG_FRAMES = 96

log = logging.getLogger(__name__)
_fine_waves = lru_cache(maxsize=1)(fine_waves)


@dataclass(frozen=True, eq=False)
class Slides:
    mode: ScreenMode
    patterns: PatternSet
    repeated: int
    white: np.ndarray
    black: np.ndarray


class ScreenPhotographer(Photographer):
    warms_up = spans_flicker = True
    first_exposure_us = 10_000.0

    _slides: Slides | None = None
    _shown: np.ndarray | None = None
    _shown_at_s = 0.0
    _has_probed = False

    @property
    def screen(self) -> ScreenProjector:
        return cast(ScreenProjector, self.devices.projector)

    @property
    def slides(self) -> Slides:
        mode = self.screen.mode
        if self._slides is None or self._slides.mode != mode:
            patterns = make_patterns(self.profile.patterns, mode.width, mode.height)
            black = np.zeros((mode.height, mode.width), np.uint8)
            self._slides = Slides(mode, patterns, _find_most_striped(patterns), black + 255, black)
        return self._slides

    @property
    def rules(self) -> ExposureRules:
        min_us, max_us = self.devices.camera.info.exposure_limits_us
        settings = self.profile.exposure
        return ExposureRules(
            min_us,
            min(max_us, settings.longest_us),
            None if self.pulses is False else 1e6 / self.screen.mode.refresh_hz,
            1e6 / (2 * settings.mains_hz) if settings.mains_hz else None,
            self.devices.camera.info.exposure_steps_us,
        )

    @property
    def pattern_set(self) -> str:
        return self.slides.patterns.name

    @property
    def frames_per_capture(self) -> int:
        return 2 + len(self.slides.patterns.images) + self.finer_patterns

    @property
    def can_be_thorough(self) -> bool:
        patterns = self.profile.patterns  # if the camera is not live, each further pattern is a press of its shutter
        return patterns.is_default_set and (self.devices.camera.info.live if patterns.finer is None else patterns.finer)

    @property
    def repeated(self) -> int:
        return self.slides.repeated

    def depends_on(self) -> dict[str, str]:
        mode, patterns = self.slides.mode, self.slides.patterns
        return {
            "projector": f"{mode.width} x {mode.height} at {mode.refresh_hz:.0f} Hz",
            "pattern set": f"{patterns.name} ({patterns.fingerprint})",
        }

    def forget(self) -> None:
        super().forget()
        self._shown = None

    def show(self, image: np.ndarray) -> None:
        if image is not self._shown:
            self.screen.show(image)
            self._shown, self._shown_at_s = image, self.devices.clock.now()

    def _probe(self, progress: Progress) -> LightProbe:
        def photograph_grey(level: int) -> np.ndarray:
            return self.photograph(self.show_grey(level), progress, MAX_LAG_FRAMES)

        return LightProbe(self, photograph_grey, self.screen.mode.refresh_hz, progress)

    def show_grey(self, level: int) -> np.ndarray:
        if self._shown is None or not (self._shown == level).all():
            self.show(self.slides.black + np.uint8(level))
        assert self._shown is not None
        return self._shown

    def photograph(self, image: np.ndarray, progress: Progress, lag_frames: int | None = None) -> np.ndarray:
        self._ready(progress)
        self.show(image)
        clock, camera = self.devices.clock, self.devices.camera
        lag_s = (self.lag_frames if lag_frames is None else lag_frames) / self.slides.mode.refresh_hz
        clock.sleep(self._shown_at_s + lag_s - clock.now(), progress)
        frame = camera.grab(progress)
        if not camera.info.live:  # its exposure is whatever the user set on it, and only a photograph tells
            self.exposure_us = camera.info.exposure_limits_us[0]
        return frame

    def white(self, progress: Progress) -> np.ndarray:
        return self.photograph(self.slides.white, progress)

    def dark(self, progress: Progress) -> np.ndarray:
        return self.photograph(self.slides.black, progress)

    def pattern(self, progress: Progress) -> np.ndarray:
        return self.photograph(self.slides.patterns.images[self.repeated], progress)

    def measure_lag(self, progress: Progress) -> int | None:
        """Count the frames until the light follows the picture, up and down. Return None if it is not steady."""

        def level(image: np.ndarray, lag_frames: int) -> float:
            return float(self.photograph(image, progress, lag_frames)[::4, ::4].mean())

        slides, clock = self.slides, self.devices.clock
        dark, bright = level(slides.black, MAX_LAG_FRAMES), level(slides.white, MAX_LAG_FRAMES)
        for lag in (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
            errors = []
            for image, settled in ((slides.black, dark), (slides.white, bright)):
                errors.append(abs(level(image, lag) - settled))
                clock.sleep(self._shown_at_s + 1.1 - clock.now(), progress)
            if max(errors) < 0.02 * (bright - dark):
                return lag
        return None

    def allow_for_lag(self, progress: Progress) -> None:
        if (lag := self.measure_lag(progress)) and lag + 2 > self.lag_frames:
            self.lag_frames = lag + 2
            log.warning("The projector lags by %d frames. Set projector.lag_frames = %d.", lag, self.lag_frames)

    def study_light(self, progress: Progress) -> Exposure:
        if self.profile.is_dlp is None:
            self._probe_pulses(progress)
        return super().study_light(progress)

    def _ready(self, progress: Progress) -> None:
        if self.pulses is None and not self._has_probed:
            self._probe_pulses(progress)
        super()._ready(progress)

    def _probe_pulses(self, progress: Progress) -> None:
        self._has_probed, usual_us = True, self.exposure_us
        if self.devices.camera.info.live:
            self.pulses = self._probe(progress).finds_pulses()
            log.info("Whether the light comes in pulses: %s", self.pulses)
            self.photograph(self.slides.white, progress, MAX_LAG_FRAMES)  # the lag may not be known yet
            self.exposure_us = usual_us
            super().forget()

    def _measure_excess(self, progress: Progress) -> Excess:
        shortest_us = self.exposure_us
        stops = self._probe(progress).count_excess_stops(shortest_us)
        self.set_exposure(shortest_us)
        return Excess(stops, self.pulses is not False)

    def _sequence(self, progress: Progress) -> Iterator[tuple[str, np.ndarray]]:
        """The repeated pattern stays up between captures, so that the first frame costs no wait."""
        slides = self.slides
        patterns = slides.patterns.images
        if period_px := self._fine_period_px:
            patterns += _fine_waves(self.profile.patterns, slides.mode.width, slides.mode.height, period_px)
        images = {f"pattern_{index:02d}": image for index, image in enumerate(patterns)}
        first = f"pattern_{slides.repeated:02d}"
        if not self.devices.camera.info.live:
            self.set_exposure(self.exposure_us)  # the user may have set another since the last capture
        # The repeat frame follows black. If the first frame did too, light that comes late would spoil both alike.
        elif self._shown is not images[first] and self._shown is not slides.white:
            self.white(progress)
        order = {first: images[first], "white": slides.white} | images | {"black": slides.black, REPEAT: images[first]}
        frame = None
        for stem, image in order.items():
            before, frame = frame, self.photograph(image, progress)
            if before is not None and self._is_second_press(before, frame):
                log.warning("The photograph for %s shows the picture before it, so it is taken again", stem)
                frame = self.photograph(image, progress)
            yield stem, frame

    def _is_second_press(self, before: np.ndarray, frame: np.ndarray) -> bool:
        """A shutter that is pressed twice sends a second file, which may arrive when the next picture is up."""
        camera = self.devices.camera.info
        if camera.live:
            return False
        return compare_frames(bin_to_grid(before, camera), bin_to_grid(frame, camera)).problem is None


def _find_most_striped(patterns: PatternSet) -> int:
    """Return the pattern with the most edges that are broad enough for any camera to see."""
    small = (cv2.resize(image, (160, 120), interpolation=cv2.INTER_AREA).astype(int) for image in patterns.images)
    return int(np.argmax([sum(np.abs(np.diff(image, axis=axis)).mean() for axis in (0, 1)) for image in small]))
