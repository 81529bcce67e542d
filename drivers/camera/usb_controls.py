"""OpenCV sets a USB camera's controls, with numbers that mean something else on each back end.

A write may succeed and do nothing, and a read may give -1. Only pictures prove that a setting took: see the scanner's
camera proof.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.clock import Clock
from nelu3d.profiles.camera import UsbSettings

UNKNOWN = -1.0
_SIZES = (16_384, 16_384), (1920, 1080), (1280, 720)  # the largest, and then usual ones in case that is too slow
_TIMED_FRAMES = 3
_MAX_EXPOSURE_US = 1e6
_MAX_FOCUS = 1023
_HALVINGS = 5, 10, 20, 39, 78, 156, 312, 625, 1250, 2500, 5000, 10_000  # of a second, in V4L2's units
_TAKE_ONLY_HALVINGS = "LifeCam HD-3000", "LifeCam Cinema"  # though they accept, and read back, any exposure
# Other programs change these, and the camera keeps them. Each changes the lens or the tone curve.
_OPTICS_CONTROLS = {
    "focus": cv2.CAP_PROP_FOCUS,
    "zoom": cv2.CAP_PROP_ZOOM,
    "pan": cv2.CAP_PROP_PAN,
    "tilt": cv2.CAP_PROP_TILT,
    "brightness": cv2.CAP_PROP_BRIGHTNESS,
    "contrast": cv2.CAP_PROP_CONTRAST,
    "gamma": cv2.CAP_PROP_GAMMA,
}


@dataclass(frozen=True)
class Backend:
    api: int
    uncompressed: str  # its FOURCC
    manual_exposure: int
    exposure_us: Callable[[float], float]  # from the property's value
    exposure_values: range
    clamps: bool  # a value out of range becomes the nearest one, and is not rejected
    grab_waits: bool  # `grab` alone takes a frame from the queue


V4L2 = Backend(
    api=cv2.CAP_V4L2,
    uncompressed="YUYV",
    manual_exposure=1,
    exposure_us=lambda value: 100 * value,
    exposure_values=range(1, 10_001),
    clamps=True,
    grab_waits=True,
)
DIRECTSHOW = Backend(
    api=cv2.CAP_DSHOW,
    uncompressed="YUY2",
    manual_exposure=0,
    exposure_us=lambda value: 1e6 * 2**value,
    exposure_values=range(-14, 1),
    clamps=False,
    grab_waits=False,
)
BACKENDS = {"linux": V4L2, "win32": DIRECTSHOW}


class Controls:
    """Opening it chooses the picture's format, and turns off everything that the camera would adjust by itself."""

    def __init__(
        self, capture: cv2.VideoCapture, backend: Backend, settings: UsbSettings, model: str, clock: Clock
    ) -> None:
        self._capture, self._backend, self._clock = capture, backend, clock
        self.pixel_format, self.size = self._choose_format(settings)
        capture.read()  # some cameras change their controls when the stream starts
        self._lock_automatics()
        self._set_lowest(cv2.CAP_PROP_SHARPNESS)
        self._set_lowest(cv2.CAP_PROP_BACKLIGHT)
        capture.set(cv2.CAP_PROP_WB_TEMPERATURE, settings.white_balance_k)
        self._exposure_values = self._find_exposures(model)
        if settings.focus is not None and self.set_focus(settings.focus) != settings.focus:
            raise DeviceError(
                f"The camera's lens cannot be set to the focus {settings.focus}.",
                "Remove camera.focus from the profile.",
            )

    @property
    def frame_period_s(self) -> float:
        return 1 / (self._reported_rate_hz() or 30)

    @property
    def exposure_limits_us(self) -> tuple[float, float]:
        as_us, values = self._backend.exposure_us, self._exposure_values
        return as_us(values[0]), as_us(values[-1])

    @property
    def exposure_steps_us(self) -> tuple[float, ...]:
        """This is empty where the steps are too fine to matter."""
        values = self._exposure_values
        return () if len(values) > 2 * len(_HALVINGS) else tuple(map(self._backend.exposure_us, values))

    def set_exposure(self, exposure_us: float) -> float:
        as_us = self._backend.exposure_us
        wanted_us = min(max(exposure_us, 1), _MAX_EXPOSURE_US)
        value = min(self._exposure_values, key=lambda value: abs(math.log(as_us(value) / wanted_us)))
        self._capture.set(cv2.CAP_PROP_EXPOSURE, value)
        self._set_lowest(cv2.CAP_PROP_GAIN)  # which some raise by themselves with each new exposure
        taken = self._capture.get(cv2.CAP_PROP_EXPOSURE)
        return as_us(taken if taken != UNKNOWN and taken in self._exposure_values else value)

    def focus_positions(self) -> range:
        """The range is empty for a lens with no motor. Finding it moves the lens, which is then put back."""
        before = self._capture.get(cv2.CAP_PROP_FOCUS)
        if before == UNKNOWN:
            return range(0)
        tries = [0, *(end for bits in range(4, 11) for end in (2**bits - 6, 2**bits - 1)), _MAX_FOCUS]
        reached = [self.set_focus(position) for position in tries]
        self.set_focus(round(before))
        return range(min(reached), max(reached) + 1) if min(reached) < max(reached) else range(0)

    def set_focus(self, position: int) -> int:
        self._capture.set(cv2.CAP_PROP_FOCUS, position)
        return round(self._capture.get(cv2.CAP_PROP_FOCUS))

    def describe_optics(self) -> str:
        values = {name: self._capture.get(control) for name, control in _OPTICS_CONTROLS.items()}
        return ", ".join(f"{name} {value:g}" for name, value in values.items() if value != UNKNOWN)

    def _choose_format(self, settings: UsbSettings) -> tuple[str, tuple[int, int]]:
        plain, wanted = self._backend.uncompressed, settings.resolution
        codes = {None: (plain, "MJPG"), False: (plain,), True: ("MJPG",)}[settings.compressed]
        rates_hz, nearest = dict[tuple[str, tuple[int, int]], float](), set()
        for size in [wanted] if wanted else _SIZES:
            for code in codes:
                nearest.add(taken := self._set_format(code, size))
                if wanted in (None, taken) and (code, taken) not in rates_hz:
                    rates_hz[code, taken] = self._measure_rate_hz()
            if all(rate_hz >= settings.min_rate_hz for rate_hz in rates_hz.values()):
                break
        if not rates_hz:
            listed = " or ".join(f"[{width}, {height}]" for width, height in sorted(nearest))
            raise DeviceError(
                f"The camera does not offer that resolution. The nearest is {listed}.", "Correct camera.resolution."
            )
        best, size = max(
            rates_hz, key=lambda mode: (min(round(rates_hz[mode]), settings.min_rate_hz), math.prod(mode[1]))
        )
        size = self._set_format(best, size)
        code = (round(self._capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
        return code.decode() if code.isalnum() else best, size

    def _reported_rate_hz(self) -> float | None:
        rate_hz = self._capture.get(cv2.CAP_PROP_FPS)
        return rate_hz if 0.1 < rate_hz < 1000 else None

    def _measure_rate_hz(self) -> float:
        """Take the camera's word for it. DirectShow often has none, and then some frames are timed."""
        if rate_hz := self._reported_rate_hz():
            return rate_hz
        self._capture.read()
        began_s = self._clock.now()
        for _ in range(_TIMED_FRAMES):
            self._capture.read()
        return _TIMED_FRAMES / max(self._clock.now() - began_s, 1e-3)

    def _set_format(self, code: str, size: tuple[int, int]) -> tuple[int, int]:
        """The camera takes the nearest size that it has. V4L2 needs the format first, and DirectShow needs it last."""
        capture, fourcc = self._capture, cv2.VideoWriter.fourcc(*code)
        for _ in range(2):
            capture.set(cv2.CAP_PROP_FOURCC, fourcc)
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        capture.set(cv2.CAP_PROP_FOURCC, fourcc)
        return round(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))

    def _lock_automatics(self) -> None:
        self._capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, self._backend.manual_exposure)
        for name, control in (("white balance", cv2.CAP_PROP_AUTO_WB), ("focus", cv2.CAP_PROP_AUTOFOCUS)):
            self._capture.set(control, 0)
            if self._capture.get(control) == 1:  # off reads 0, or 2 under DirectShow
                raise DeviceError(
                    f"The camera keeps its automatic {name} on.",
                    "Turn it off in the maker's program and close that program, or use another camera.",
                )

    def _set_lowest(self, control: int) -> None:
        any(self._capture.set(control, value) for value in (0, 1))

    def _find_exposures(self, model: str) -> Sequence[int]:
        """OpenCV does not tell a control's range, so it is tried. A camera that answers nothing is given all of it."""
        values = self._backend.exposure_values
        tries: Sequence[int] = values
        if self._backend.clamps:
            tries = [values[0], *_HALVINGS, *(round(1.2 * value) for value in _HALVINGS[:-1])]
        taken = {}
        for value in tries:
            self._capture.set(cv2.CAP_PROP_EXPOSURE, value)
            taken[value] = round(self._capture.get(cv2.CAP_PROP_EXPOSURE))
        reached = sorted({value for value in taken.values() if value in values})
        low, high = (reached[0], reached[-1]) if len(reached) > 1 else (values[0], values[-1])
        if self._backend.clamps and any(name in model for name in _TAKE_ONLY_HALVINGS):
            return [value for value in _HALVINGS if low <= value <= high]
        rounds = len(reached) > 1 and any(
            low < asked < high and abs(got / asked - 1) > 0.1 for asked, got in taken.items()
        )
        return reached if self._backend.clamps and rounds else range(low, high + 1)
