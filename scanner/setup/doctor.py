"""Tests of a rig, each with its fix. A fault never hides the next one, and nothing moves."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.limits import require_disk
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.camera_proof import prove_camera
from nelu3d.scanner.acquisition.exposure import DARK_LEVEL
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.screen_photographer import MAX_LAG_FRAMES, ScreenPhotographer
from nelu3d.scanner.acquisition.steadiness import bin_to_grid
from nelu3d.scanner.scanner import Scanner

log = logging.getLogger(__name__)
MAX_FLICKER = 0.005  # of white, from frame to frame
MAX_GAMMA_ERROR = 0.04
MAX_BRIGHTNESS_CHANGE = 0.03


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    text: str  # what was measured; for a fault, also what to do
    actions: tuple[Action, ...] = ()


def examine(scanner: Scanner, progress: Progress | None = None) -> list[Finding]:
    """Something pale and matt, such as the board, should stand still in the volume."""
    progress = progress or Progress()
    findings = [Finding(state.name.capitalize(), state.connected, state.detail) for state in scanner.connect()]
    can_look = findings[0].ok and findings[1].ok
    if scanner.profile.turntable:
        findings += [Finding("Turntable", state.connected, state.detail) for state in scanner.connect(["turntable"])]

    def run(subject: str, test: Callable[[], str]) -> bool:
        try:
            findings.append(Finding(subject, True, test()))
        except Refusal as refusal:
            findings.append(Finding(subject, False, refusal.text, refusal.actions))
        log.info("%s", findings[-1])
        return findings[-1].ok

    run("Workspace", lambda: _test_disk_room(scanner))
    if can_look:
        with scanner.guard.using(progress):
            kind = ScreenLightTests if isinstance(scanner.photographer, ScreenPhotographer) else LightTests
            light = kind(scanner.photographer, progress)
            if run("Light", light.is_seen):
                tests = light.tests()
                for subject in progress.track("Testing the light", list(tests)):
                    run(subject, tests[subject])
            if scanner.calibrations.active():
                run("Calibration", lambda: _test_calibration(scanner))
            else:
                findings.append(Finding("Calibration", True, "None yet.", (Action.calibrate,)))
    return findings


def _test_disk_room(scanner: Scanner) -> str:
    require_disk(scanner.workspace.home, 500e6, "A calibration with a few scans")
    return str(scanner.workspace.home)


def _test_calibration(scanner: Scanner) -> str:
    kept = scanner.usable_calibration()
    return f"{kept.age_days:.0f} days old, validation error {kept.summary.repeatability_mm:.3f} mm"


class LightTests:
    """Each returns what it measured, or raises a refusal. Levels run from 0 at black to 1 at clipping."""

    def __init__(self, photographer: Photographer, progress: Progress) -> None:
        self._photographer, self._progress = photographer, progress
        self._profile, self._devices = photographer.profile, photographer.devices
        self._lit = np.zeros(0, bool)

    def tests(self) -> dict[str, Callable[[], str]]:
        """Return the tests that can follow `is_seen`, by their subjects."""
        camera = self._devices.camera.info
        tests = {"Exposure": self.exposure} | ({"Flicker": self.flicker} if camera.live else {})
        return tests | ({"Linearity": self.linearity} if camera.linear else {})

    def is_seen(self) -> str:
        self._settle(lit=True)
        self._exposure = self._photographer.study_light(self._progress)
        white = self._white()
        self._settle(lit=False)
        light = white - self._dark()
        strongest = float(np.percentile(light, 99.5))
        if strongest < DARK_LEVEL:
            raise Refusal(
                "The camera does not see the projector's light.",
                "Take off the lens caps, put the board where both point, darken the room, and check that the "
                "profile names the projector and not another device.",
            )
        lit = light > 0.3 * strongest
        self._lit = lit & (white < 0.95) if (lit & (white < 0.95)).any() else lit
        return f"The camera sees the projector's light in {lit.mean():.0%} of its image."

    def exposure(self) -> str:
        self._exposure.require_usable()
        level, exposure_ms = self._exposure.brightness.level, self._exposure.exposure_us / 1000
        whole = " Exposures span whole frames, as a DLP's light needs." if self._photographer.pulses else ""
        return f"White reaches {level:.0%} at {exposure_ms:.3g} ms.{whole}"

    def flicker(self) -> str:
        white = self._series(self._white)
        flicker = float(np.ptp(white) / white.mean())
        if flicker <= MAX_FLICKER:
            return f"White varies by {flicker:.2%} from frame to frame."
        start = f"White varies by {flicker:.1%} from frame to frame"
        if np.ptp(self._series(self._dark)) < np.ptp(white) / 2:
            raise Refusal(
                f"{start}, and the projector is the cause.",
                "Let it warm up and turn off its eco mode. If it is a DLP, set projector.dlp = true.",
            )
        wobble = {hz: np.ptp(self._at(1e6 / (2 * hz), lambda: self._series(self._dark))) for hz in (50, 60)}
        mains_hz = min(wobble, key=lambda hz: wobble[hz])
        untried = self._profile.exposure.mains_hz != mains_hz and self._photographer.spans_flicker
        setting = f", or set exposure.mains_hz = {mains_hz}" if untried else ""
        raise Refusal(
            f"{start}, because the room light flickers with the {mains_hz} Hz mains.", f"Turn it off{setting}."
        )

    def linearity(self) -> str:
        """Twice the exposure must give twice the counts."""
        short_us, look = self._doubling()
        times_us = short_us, 2 * short_us
        short, long = (self._at(time_us, lambda: np.mean([look() for _ in range(4)], 0)) for time_us in times_us)
        usable = self._lit & (long < 0.95) & (short > 0.01)
        if not usable.any():
            raise Refusal(
                "It could not be measured, since the picture is too dark or clips.", "Correct the exposure first."
            )
        power = float(np.log2(long[usable].mean() / short[usable].mean()))
        if abs(power - 1) > MAX_GAMMA_ERROR:
            raise Refusal(
                f"Twice the exposure gives {2**power:.2f} times the counts, so the camera is not linear.",
                "Turn off its gamma and look-up table, and set camera.black_level to what it reads in the dark.",
            )
        return f"Twice the exposure gives {2**power:.2f} times the counts."

    def _white(self) -> np.ndarray:
        return bin_to_grid(self._photographer.white(self._progress), self._devices.camera.info)

    def _dark(self) -> np.ndarray:
        return bin_to_grid(self._photographer.dark(self._progress), self._devices.camera.info)

    def _settle(self, lit: bool) -> None:
        """Wait out the longest lag that the projector could have, since its own is not known yet."""

    def _doubling(self) -> tuple[float, Callable[[], np.ndarray]]:
        """Return an exposure that can be doubled without clipping, and how to photograph at it."""
        return self._photographer.exposure_us / 2, self._white

    def _series(self, look: Callable[[], np.ndarray]) -> np.ndarray:
        """Return mean levels at uneven intervals, so that they cannot fall in step with a flicker."""
        levels = []
        for index in range(10):
            self._devices.clock.sleep(0.0013 * index, self._progress)
            levels.append(look()[self._lit].mean())
        return np.array(levels)

    def _at(self, exposure_us: float, measure: Callable[[], np.ndarray]) -> np.ndarray:
        usual_us = self._photographer.exposure_us
        self._photographer.set_exposure(exposure_us)
        try:
            return measure()
        finally:
            self._photographer.set_exposure(usual_us)


class ScreenLightTests(LightTests):
    """A projector on a video cable may also lag, and may change its brightness with the picture."""

    _photographer: ScreenPhotographer

    def tests(self) -> dict[str, Callable[[], str]]:
        """A camera with a tone curve cannot add light up, and one that is not live would wear out its shutter."""
        camera = self._devices.camera.info
        tests = ({"Lag": self.lag} if camera.live else {}) | {"Settings": self.settings} | super().tests()
        return tests | ({"Brightness": self.dynamic_contrast} if camera.linear else {})

    def settings(self) -> str:
        held = prove_camera(self._photographer, self._progress)
        return f"These settings stay fixed: {', '.join(held)}." if held else "The picture is too poor to tell."

    def lag(self) -> str:
        lag, allowed = self._photographer.measure_lag(self._progress), self._profile.lag_frames
        if lag is None:
            raise Refusal(
                "The light does not settle within a second of a new picture.", "Turn off the projector's eco mode."
            )
        self._photographer.lag_frames = max(self._photographer.lag_frames, lag + 2)
        if lag > allowed:
            raise Refusal(
                f"The light lags the picture by up to {lag} frames, and the profile waits for {allowed}.",
                f"Set projector.lag_frames = {lag + 2}.",
            )
        return f"The light follows the picture within {lag} frames, and the profile waits for {allowed}."

    def dynamic_contrast(self) -> str:
        """What half of the picture adds must not depend on the other half. Bounced light adds up too, and cancels."""
        slides = self._photographer.slides
        columns = np.arange(slides.mode.width) * 16 // slides.mode.width % 2 == 0
        bars = slides.white * columns
        white, black, even, odd = (self._look(image) for image in (slides.white, slides.black, bars, 255 - bars))
        change = float(1 - (even + odd - 2 * black)[self._lit].mean() / (white - black)[self._lit].mean())
        if abs(change) > MAX_BRIGHTNESS_CHANGE:
            raise Refusal(
                f"The projector changes its brightness by {abs(change):.0%} with the picture.",
                "Turn off dynamic contrast, auto iris and eco mode in its menu.",
            )
        return f"The projector's brightness changes by {abs(change):.1%} with the picture."

    def _look(self, image: np.ndarray, lag_frames: int | None = None) -> np.ndarray:
        return bin_to_grid(self._photographer.photograph(image, self._progress, lag_frames), self._devices.camera.info)

    def _settle(self, lit: bool) -> None:
        slides = self._photographer.slides
        self._look(slides.white if lit else slides.black, MAX_LAG_FRAMES)

    def _doubling(self) -> tuple[float, Callable[[], np.ndarray]]:
        if not self._photographer.rules.frame_us:
            return super()._doubling()
        grey = self._photographer.slides.black + np.uint8(140)  # a DLP cannot go below one frame, so it is dimmed
        return self._photographer.exposure_us, lambda: self._look(grey)
