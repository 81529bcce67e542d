"""This drives the stage controller of the LookUp3D scanner.

Its moves are relative and have no order to stop, so the driver never repeats one, and cuts each into short legs that it
can stop between. It says `ready` at a limit switch too, so its position is read after every leg.
"""

import re

from nelu3d.drivers.serial_link import SerialLink, cut_line
from nelu3d.drivers.stage.controller import Axis, Controller
from nelu3d.profiles.stage import LookUp3DSettings

CLOCK_HZ = 24_000  # the motor takes one step in every `m.divider` ticks
MIN_DIVIDER, MAX_DIVIDER = 6, 255  # the firmware's top speed, and what its one byte holds
LEG_S = 0.2


class LookUp3D(Controller[str]):
    def __init__(self, settings: LookUp3DSettings) -> None:
        self.axis = Axis.of(settings)
        self.link = SerialLink(settings, "LookUp3D stage", cut_line)
        self._steps_per_mm = settings.steps_per_mm
        self._divider = max(1, round(CLOCK_HZ / (settings.speed_mm_s * settings.steps_per_mm)))
        self._leg_steps = max(1, int(LEG_S * CLOCK_HZ / self._divider))
        # Stopping between legs costs time.
        self.speed = 0.5 * CLOCK_HZ / self._divider / settings.steps_per_mm
        self.homing_s = settings.travel_mm / self.speed + 5
        self._steps = self._leg_end = self._target = 0
        self._awaited: list[str] = []  # the replies still due, in order

    def connect(self) -> None:
        slowest, fastest = (CLOCK_HZ / divider / self._steps_per_mm for divider in (MAX_DIVIDER, MIN_DIVIDER))
        if self._divider > MAX_DIVIDER or self.axis.speed > fastest:
            raise self.fault(
                f"cannot move at {self.axis.speed:g} mm/s", f"Set speed_mm_s between {slowest:.3g} and {fastest:.3g}."
            )
        self.link.ask(b"m.homed\r", _parse_number)  # It may be homing itself, as it does at power-up.

    def start_homing(self) -> None:
        list(self.link.listen(0))
        self._steps = self._leg_end = self._target = 0
        self._awaited = ["homing", "homed"]
        # The same preparation as LookUp3D's own software, whose offset is also a fifth of a second of travel.
        self.link.write(f"m.divider {self._divider}\roffset {self._leg_steps}\rm.target 0\rhome\r".encode())

    def start_move(self, position: float) -> None:
        self._listen(0)
        self._target = round(position * self._steps_per_mm)

    def busy(self) -> bool:
        if self._awaited:
            self._listen(0)
            if not self._awaited:
                self._confirm_leg()
        if not self._awaited and self._steps != self._target:
            leg = max(-self._leg_steps, min(self._leg_steps, self._target - self._steps))
            self._leg_end, self._awaited = self._steps + leg, ["moving", "ready"]
            self.link.write(f"move {leg}\r".encode())
        return bool(self._awaited)

    def position(self) -> float:
        if not any(self._read("m.homed") for _ in range(2)):  # once could be noise
            raise self.was_reset()
        self._steps = self._leg_end = self._target = self._read("m.pos")
        return self._steps / self._steps_per_mm

    def brake(self) -> None:
        self._target = self._leg_end

    def halt(self) -> None:
        self.brake()
        if "homed" in self._awaited:
            raise self.fault("cannot be stopped while it is homing", "Home it again when it has stopped.")
        if self._awaited:
            self._listen(self.stopping_s())
        if self._awaited:
            raise self.link.no_answer()

    def _confirm_leg(self) -> None:
        self._steps = self._read("m.pos")
        if self._steps != self._leg_end:
            self._steps = self.link.ask_until_stable(lambda: self._read("m.pos"))
        short_mm = abs(self._steps - self._leg_end) / self._steps_per_mm
        if short_mm > self.axis.tolerance:
            raise self.fault(
                f"stopped {self._steps / self._steps_per_mm:.2f} mm from home, at a limit switch or by its buttons",
                "Lower travel_mm or clear its path, and home it again.",
            )
        if short_mm:  # The home switch may close a step early.
            self._target = self._leg_end = self._steps

    def _read(self, name: str) -> int:
        self._listen(0)  # Its answers are bare numbers, so none may be left over.

        def read(line: str) -> int | None:
            self._check_reply(line)
            return _parse_number(line)

        return self.link.ask(f"{name}\r".encode(), read)

    def _listen(self, seconds: float) -> None:
        for line in self.link.listen(seconds):
            self._check_reply(line)
            if self._awaited and line.endswith(self._awaited[0]):
                del self._awaited[0]
                if not self._awaited:
                    return

    def _check_reply(self, line: str) -> None:
        if "Boot reason" in line:
            self._awaited = []
            raise self.was_reset()


def _parse_number(line: str) -> int | None:
    return int(line) if re.fullmatch(r"[0-9]{1,10}", line) else None
