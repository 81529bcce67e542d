"""Proof from pictures that the camera obeys its exposure and adjusts nothing by itself.

A webcam may accept a setting and ignore it. The proof shows white bars, and changes only the light between them.
Light that bounces pushes the bars the same way as their surround, and a camera that adjusts pushes them the other way.
"""

import cv2
import numpy as np

from nelu3d.core.errors import DeviceError
from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.exposure import advise_dimming
from nelu3d.scanner.acquisition.focusing import measure_sharpness
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.screen_photographer import ScreenPhotographer

TASK = "Testing the camera"
SETTLE_S = 1.5  # an automatic adjustment has gone most of its way by then
_GRID_WIDTH_PX = 320
_MIN_PIXELS = 50
_ADJUSTED = 0.03  # a change of the bars' counts or colour that neither noise nor flicker explains
_DOUBLED = 1.06  # twice the exposure raises the counts by more than this under any tone curve
_BANDED = 0.02
_HUNTING = 0.1
_FOCUS_LOOKS = 5
_TURN_OFF = "Turn that off on the camera or in its maker's program, or use another camera."


class CameraProof:
    """Something pale should stand still in the light, and have been exposed for. Each test raises what it finds."""

    def __init__(self, photographer: ScreenPhotographer, progress: Progress) -> None:
        self._photographer, self._progress = photographer, progress
        self._camera, self._slides = photographer.devices.camera, photographer.slides
        self._bars = self._slides.white * (np.arange(self._slides.mode.width) * 24 // self._slides.mode.width % 4 == 1)
        self._on_bars = np.zeros(0, bool)

    def require_all(self) -> list[str]:
        """Return the settings that were seen to hold. A linear camera reads back its automatics, and is believed."""
        info = self._camera.info
        tests = (
            []
            if info.linear
            else [self._test_evenness, self._test_brightness, self._test_white_balance, self._test_focus]
        )
        tests += [self._test_exposure] if info.live else []
        proven = [name for test in self._progress.track(TASK, tests) for name in test()]
        return list(dict.fromkeys(proven))

    def _test_brightness(self) -> list[str]:
        white, bars = (self._settled(image).max(-1) for image in (self._slides.white, self._bars))
        self._on_bars = cv2.erode(np.uint8((bars > 0.7 * white) & (white > 0.15)), np.ones((3, 3), np.uint8)) > 0
        usable = self._on_bars & (white < 0.93)
        if usable.sum() < _MIN_PIXELS:
            return []
        if (rise := float(np.median(bars[usable] / white[usable])) - 1) > _ADJUSTED:
            raise DeviceError(
                f"The camera keeps adjusting its {self._find_automatic()}: a steady light read {rise:.0%} brighter "
                "when the rest of the picture went dark.",
                "Turn off its low-light and backlight compensation too, and the projector's dynamic contrast. "
                f"{'If it still adjusts, use another camera.' if self._camera.info.live else 'Use manual mode (M).'}",
            )
        return ["exposure", "gain"]

    def _find_automatic(self) -> str:
        """If the exposure is obeyed, a short one is made up for by gain, which shows as noise."""
        if not self._camera.info.live:
            return "exposure or ISO"
        noises = []
        for exposure_us in (2500, 20_000):
            first, second = self._at(exposure_us, self._slides.white), self._look(self._slides.white)
            noises.append(float(np.std(first - second)))
        return "gain" if noises[0] > 1.5 * noises[1] else "exposure"

    def _test_white_balance(self) -> list[str]:
        if self._camera.info.pixel_format.startswith(("Mono", "GREY")) or self._on_bars.sum() < _MIN_PIXELS:
            return []
        redness = []
        for surround in ((255, 0, 0), (0, 0, 255)):
            colours = self._settled(np.maximum(self._bars[..., None], np.array(surround, np.uint8)))[self._on_bars]
            redness.append(float(np.median((colours[:, 0] + 0.01) / (colours[:, -1] + 0.01))))
        if redness[0] < (1 - _ADJUSTED) * redness[1]:
            raise DeviceError(
                "The camera keeps adjusting its white balance: white turned blue when red was shown beside it.",
                _TURN_OFF,
            )
        return ["white balance"]

    def _test_focus(self) -> list[str]:
        """An automatic focus hunts when the picture has just changed."""
        if self._on_bars.sum() < _MIN_PIXELS:
            return []
        live, sharpness = self._camera.info.live, []
        if live:
            self._settled(self._slides.black)
        for look in range(_FOCUS_LOOKS if live else 2):
            sharpness.append(measure_sharpness(self._photographer.photograph(self._bars, self._progress)))
            self._wait(0.1 * (look + 1))  # unevenly, so as not to fall in step with it
        if (change := 1 - min(sharpness) / max(*sharpness, 1e-9)) > _HUNTING:
            raise DeviceError(
                f"The camera keeps adjusting its focus: the sharpness of a still scene changed by {change:.0%}.",
                _TURN_OFF,
            )
        return ["focus"]

    def _test_exposure(self) -> list[str]:
        """Many cameras obey only up to the length of one frame, so a failure is followed down to its end."""
        rules, usual_us = self._photographer.rules, self._photographer.exposure_us
        shorter_us = rules.round_down(usual_us / 2)
        longer_us = min(2 * usual_us, self._camera.info.exposure_limits_us[1])
        short_us, long_us = (shorter_us, usual_us) if shorter_us < 0.6 * usual_us else (longer_us / 2, longer_us)
        if (obeys := self._obeys(short_us, long_us)) is None:
            return []
        if obeys:
            return ["exposure"]
        limit_us = short_us
        while limit_us > max(2 * rules.min_us, 1000):
            if self._obeys(limit_us / 2, limit_us):
                raise DeviceError(
                    f"The camera ignores its exposure above about {limit_us / 1000:.3g} ms.",
                    f"Set exposure.longest_us = {limit_us / 2:.0f}, or lower the camera's frame rate.",
                )
            limit_us /= 2
        raise DeviceError(
            f"The camera ignores its exposure: the picture is the same at {short_us / 1000:.3g} ms and at "
            f"{long_us / 1000:.3g} ms.",
            "Turn off its automatic exposure in the maker's program and close that program, or use another camera.",
        )

    def _obeys(self, short_us: float, long_us: float) -> bool | None:
        """Return whether the exposure is obeyed, or None if the picture is too dark or clips too much to tell."""
        for image in (self._slides.white, self._slides.white // 3):
            short, long = self._at(short_us, image), self._at(long_us, image)
            if (usable := (short + long > 0.1) & (short < 0.85)).sum() >= _MIN_PIXELS:
                return bool(long[usable].sum() > _DOUBLED * short[usable].sum())
        return None

    def _test_evenness(self) -> list[str]:
        """A rolling shutter turns flicker into bands, which fall elsewhere in each frame."""
        whites = []
        for index in range(4 if self._camera.info.live else 2):
            self._wait(0.037 * index)
            whites.append(self._look(self._slides.white).mean(-1))
        lit = (mean := np.mean(whites, 0)) > 0.3 * np.percentile(mean, 99.5)
        rows = lit.sum(1) >= _MIN_PIXELS / 2
        shares = [(white * lit).sum(1)[rows] / (mean * lit).sum(1)[rows] for white in whites]
        if rows.any() and (depth := max(np.ptp(np.percentile(share, [3, 97])) for share in shares)) > _BANDED:
            raise DeviceError(
                f"Bands of {depth:.0%} run through the picture, because the light flickers while the rows are read.",
                "Turn off the room light, or set exposure.mains_hz. For a DLP, set projector.dlp = true. If the bands "
                f"stay, the exposure must be longer. {advise_dimming(self._photographer.profile)}",
            )
        return []

    def _at(self, exposure_us: float, image: np.ndarray) -> np.ndarray:
        """Photograph at another exposure, which stays set."""
        self._photographer.set_exposure(exposure_us)
        return self._settled(image)

    def _settled(self, image: np.ndarray) -> np.ndarray:
        if not self._camera.info.linear:
            self._photographer.show(image)
            self._wait(SETTLE_S)
        return self._look(image)

    def _look(self, image: np.ndarray) -> np.ndarray:
        """Return counts (rows, columns, bands), from 0 at black to 1 at clipping."""
        frame, info = self._photographer.photograph(image, self._progress), self._camera.info
        small = bin_pixels(frame.astype(np.float32), max(1, frame.shape[1] // _GRID_WIDTH_PX))
        return (np.atleast_3d(small) - info.black_level) / (info.clip_level - info.black_level)

    def _wait(self, seconds: float) -> None:
        self._photographer.devices.clock.sleep(seconds, self._progress)


def prove_camera(photographer: Photographer, progress: Progress) -> list[str]:
    """Expose for what is in view, and return the settings that hold. A strobe cannot show the test's bars."""
    if not isinstance(photographer, ScreenPhotographer):
        return []
    exposure_us = photographer.study_light(progress).exposure_us
    try:
        return CameraProof(photographer, progress).require_all()
    finally:
        photographer.set_exposure(exposure_us)
