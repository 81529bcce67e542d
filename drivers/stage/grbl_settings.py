"""A GRBL controller stores numbered settings. FluidNC has only some of them, and gives the others names."""

import re

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.serial_link import TRIES, SerialLink
from nelu3d.drivers.stage import grbl_replies as replies

AXES = "XYZABC"
# Numbers of the $ settings. Those from 100 on are for X, and are followed by the other axes'.
IDLE_DELAY, INCHES, SOFT_LIMITS = 1, 13, 20
HOMING, HOMING_REVERSED, LOCATE_RATE, SEEK_RATE, PULL_OFF = 22, 23, 24, 25, 27
STEPS, MAX_RATE, ACCELERATION, MAX_TRAVEL = 100, 110, 120, 130
ALWAYS_HOLD = 255  # as an idle delay
_FLUIDNC_IDLE_DELAY = "/stepping/idle_ms"


class StoredSettings:
    def __init__(self, link: SerialLink[str], is_fluidnc: bool) -> None:
        self._link, self._is_fluidnc = link, is_fluidnc
        self._numbered = link.ask_until_stable(self._read_numbered)
        self._users_idle_delay: float | None = None

    def get(self, number: int) -> float:
        return self._numbered.get(number, 0)

    def get_positive(self, number: int) -> float:
        if self.get(number) <= 0:
            raise DeviceError(
                f"{self._link.label} has no usable setting ${number}.",
                "Set it above 0, and check the profile's axis.",
            )
        return self.get(number)

    def homing_s(self, axis: int) -> float:
        """The switch is sought over 1.5 times the travel, and then found again slowly within 5 pull-offs."""
        if self._is_fluidnc:
            names = "homing/seek_mm_per_min", "homing/feed_mm_per_min", "motor0/pulloff_mm"
            seek, locate, pull_off = (self._read_named(f"/axes/{AXES[axis].lower()}/{name}") for name in names)
            if not (seek and locate):
                return 0  # this axis does not home
        else:
            seek, locate, pull_off = self.get_positive(SEEK_RATE), self.get_positive(LOCATE_RATE), self.get(PULL_OFF)
        seek = min(seek, self.get_positive(MAX_RATE + axis))
        return 60 * (1.5 * self.get(MAX_TRAVEL + axis) / seek + 5 * pull_off / locate) + 2

    def axes(self) -> list[int]:
        return [axis for axis in range(len(AXES)) if MAX_RATE + axis in self._numbered]

    def hold_motors(self) -> None:
        """By default a motor is released 25 ms after a move, and its load can creep while it is photographed."""
        if (found := self._read_idle_delay()) == ALWAYS_HOLD:
            return
        self._users_idle_delay = found
        self._set_idle_delay(ALWAYS_HOLD)
        if self._read_idle_delay() != ALWAYS_HOLD:
            raise DeviceError(
                f"{self._link.label} releases its motor after each move, and refuses to change that.",
                "Set $1=255, or idle_ms: 255 in FluidNC's configuration.",
            )

    def restore(self) -> None:
        delay, self._users_idle_delay = self._users_idle_delay, None
        if delay is not None:
            self._set_idle_delay(delay, tries=1)

    def _read_idle_delay(self) -> float:
        if self._is_fluidnc:
            return self._read_named(_FLUIDNC_IDLE_DELAY)
        return self._link.ask_until_stable(self._read_numbered)[IDLE_DELAY]

    def _set_idle_delay(self, delay_ms: float, tries: int = TRIES) -> None:
        """GRBL hears nothing while it writes its memory, so the answer is awaited."""
        order = f"${_FLUIDNC_IDLE_DELAY if self._is_fluidnc else IDLE_DELAY}={delay_ms:.0f}\n"
        self._link.ask(order.encode(), lambda line: replies.ends_answer(line) or None, tries)

    def _read_numbered(self) -> dict[int, float]:
        stored: dict[int, float] = {}
        # A lost line must not read as 0: that could reverse the stage.
        needed = {INCHES, HOMING, HOMING_REVERSED} | (set() if self._is_fluidnc else {IDLE_DELAY})

        def collect(line: str) -> dict[int, float] | None:
            if found := replies.parse_setting(line):
                stored[found[0]] = found[1]
            return stored if replies.is_ok(line) and stored.keys() >= needed else None

        return self._link.ask(b"$$\n", collect)

    def _read_named(self, name: str) -> float:
        """Return 0 where the configuration has no such item."""

        def ask() -> float:
            values = [0.0]

            def read(line: str) -> float | None:
                if found := re.search(rf"\${name}=({replies.NUMBER})$", line, re.IGNORECASE):
                    values.append(float(found[1]))
                return values[-1] if replies.ends_answer(line) else None

            return self._link.ask(f"${name}\n".encode(), read)

        return self._link.ask_until_stable(ask)
