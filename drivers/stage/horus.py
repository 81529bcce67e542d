"""This drives a Ciclop turntable. Its Horus firmware is a fork of GRBL 0.9 that counts in degrees and seconds."""

import re
import time
from contextlib import suppress
from typing import NamedTuple

from nelu3d.core.errors import DeviceError
from nelu3d.drivers import serial_link
from nelu3d.drivers.serial_link import NoAnswer, SerialLink, cut_line
from nelu3d.drivers.stage.controller import Axis, Controller
from nelu3d.drivers.stage.grbl import HOLD, RESET, STATUS
from nelu3d.drivers.stage.grbl_replies import NUMBER
from nelu3d.drivers.stage.grbl_settings import ACCELERATION, MAX_RATE, STEPS
from nelu3d.profiles.stage import HorusSettings

POWER_ON, POWER_OFF = "M17", "M18"
_LAST_STEP_S = 0.1  # longer than the pause before the last step of a ramp


class Status(NamedTuple):
    state: str
    angle_deg: float


class Horus(Controller[str]):
    finds_home, homing_s = False, 0.0

    def __init__(self, settings: HorusSettings) -> None:
        self.axis = Axis.of(settings)
        self.link = SerialLink(settings, "Ciclop turntable", cut_line, settings.baud)
        self._oks_due = 0

    def connect(self) -> None:
        if not self.link.wait_for(_parse_banner, serial_link.BOOT_S):
            self.halt()
        stored = self.link.ask_until_stable(self._read_settings)
        self.step = 1 / stored[STEPS]
        self.speed = min(self.axis.speed, stored[MAX_RATE])
        self.ramp_s = self.speed / stored[ACCELERATION]

    def start_homing(self) -> None:
        self._send(POWER_ON)

    def start_move(self, position: float) -> None:
        self._send(POWER_ON, f"G1 X{position:.3f} F{self.speed:.2f}")  # a reset forgets that the motor should hold

    def busy(self) -> bool:
        """Unlike GRBL's, a move's ok comes once it has ended."""
        for line in self.link.listen(0):
            self._check_reply(line)
            self._oks_due -= line.endswith("ok")
        return self._oks_due > 0

    def position(self) -> float:
        return self._read_status().angle_deg

    def brake(self) -> None:
        self.link.write(HOLD)

    def halt(self) -> None:
        """A hold shows as Queue while its last steps are still being made, so the angle must be seen to rest."""
        deadline, before = time.monotonic() + self.stopping_s(), None
        with suppress(NoAnswer):
            while time.monotonic() < deadline:
                status = self.link.ask(HOLD + STATUS, _parse_status, tries=2)
                if status == before and status.state not in ("Run", "Hold"):
                    break
                before = status
                time.sleep(_LAST_STEP_S)
        self.link.ask(RESET, _parse_banner)
        self._oks_due = 0

    def close(self) -> None:
        with suppress(DeviceError):
            self.link.ask(f"{POWER_OFF}\n".encode(), lambda line: line.endswith("ok") or None, tries=1)
        super().close()

    def _send(self, *lines: str) -> None:
        self._oks_due = len(lines)
        self.link.write("".join(f"{line}\n" for line in lines).encode())

    def _read_status(self) -> Status:
        def read(line: str) -> Status | None:
            self._check_reply(line)
            return _parse_status(line)

        if (status := self.link.ask(STATUS, read)).state == "Alarm":
            raise self.fault("is locked by an alarm", "Unplug its USB cable, and plug it in again.")
        return status

    def _read_settings(self) -> dict[int, float]:
        stored: dict[int, float] = {}

        def collect(line: str) -> dict[int, float] | None:
            if found := re.search(rf"\$(\d{{3}})=({NUMBER}) \(", line):
                stored[int(found[1])] = float(found[2])
            is_whole = all(stored.get(number, 0) > 0 for number in (STEPS, MAX_RATE, ACCELERATION))
            return stored if line.endswith("ok") and is_whole else None

        return self.link.ask(b"$$\n", collect)

    def _check_reply(self, line: str) -> None:
        if _parse_banner(line):
            raise self.was_reset()
        if found := re.search(r"(?:error|ALARM): (.{1,40})$", line):
            raise self.fault(f"reports a fault ({found[1]!r})", "Unplug its USB cable, and plug it in again.")


def _parse_banner(line: str) -> bool | None:
    return bool(re.search(r"Horus \d", line)) or None


def _parse_status(line: str) -> Status | None:
    found = re.search(rf"<([A-Za-z]+),MPos:({NUMBER}),.*>$", line)
    return Status(found[1], float(found[2])) if found else None
