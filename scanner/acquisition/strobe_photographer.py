"""Photographing with the analog projector, which flashes its film and then a white LED, and triggers the camera."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.drivers.projector.contract import StrobeProjector
from nelu3d.scanner.acquisition.exposure import ExposureRules
from nelu3d.scanner.acquisition.photographer import REPEAT, Photographer

MAX_FLASH_US = 50_000  # that the strobe's sketch allows


class StrobePhotographer(Photographer):
    warms_up = spans_flicker = False
    first_exposure_us = 2_000.0
    pattern_set = "film"
    frames_per_capture = 2
    repeated, can_be_thorough = 0, False

    @property
    def strobe(self) -> StrobeProjector:
        return cast(StrobeProjector, self.devices.projector)

    @property
    def rules(self) -> ExposureRules:
        min_us, max_us = self.devices.camera.info.exposure_limits_us
        max_us = min(max_us, self.profile.exposure.longest_us, MAX_FLASH_US)
        return ExposureRules(min_us, max_us, None, None)

    def depends_on(self) -> dict[str, str]:
        return {"projector": "a strobe"}

    def flashes(self, pairs: int, progress: Progress) -> list[np.ndarray]:
        """Photograph pairs of flashes, in the order pattern, white, pattern, white."""
        progress.check()
        self._ready(progress)
        strobe = self.strobe
        return list(self.devices.camera.grab_triggered(2 * pairs, lambda: strobe.fire(pairs, self.exposure_us)))

    def white(self, progress: Progress) -> np.ndarray:
        return self.flashes(1, progress)[1]

    def dark(self, progress: Progress) -> np.ndarray:
        self._ready(progress)
        return self.devices.camera.grab(progress)

    def pattern(self, progress: Progress) -> np.ndarray:
        return self.flashes(1, progress)[0]

    def allow_for_lag(self, progress: Progress) -> None:
        """A flash has no lag."""

    def _sequence(self, progress: Progress) -> Iterator[tuple[str, np.ndarray]]:
        yield from zip(("pattern_00", "white", REPEAT), self.flashes(2, progress), strict=False)

    def _brightest(self, progress: Progress) -> np.ndarray:
        return np.maximum(*self.flashes(1, progress))  # the two LEDs differ, and either may be the brighter

    def _brightest_of(self, frames: dict[str, np.ndarray]) -> np.ndarray:
        return np.maximum(frames["white"], frames["pattern_00"])
