"""This drives a turntable on one axis of a 3D printer's board, with Marlin 1.1 or later. It saves nothing there."""

import re
from contextlib import suppress

from nelu3d.core.errors import DeviceError
from nelu3d.drivers import serial_link
from nelu3d.drivers.serial_link import SerialLink, cut_line
from nelu3d.drivers.stage.contract import TURN_DEG
from nelu3d.drivers.stage.controller import Axis, Controller
from nelu3d.drivers.stage.grbl_replies import NUMBER
from nelu3d.profiles.stage import MarlinSettings

QUICK_STOP = b"\nM410\n"  # which is obeyed as it arrives, ahead of the queue
STEPS, MAX_SPEED, MAX_ACCELERATION = "M92", "M203", "M201"
SPLASH_S = 8.0  # a board with a display shows its logo before it reads any order


class Marlin(Controller[str]):
    finds_home, homing_s = False, 0.0

    def __init__(self, settings: MarlinSettings) -> None:
        self.axis = Axis.of(settings)
        self.link = SerialLink(settings, "Marlin turntable", cut_line, settings.baud)
        self.step = TURN_DEG / settings.steps_per_turn
        self._letter = settings.axis
        self._zero = 0.0  # the angle at which the board's own coordinate is 0
        self._oks_due = 0
        self._had_soft_endstops = False

    def connect(self) -> None:
        self.link.wait_for(lambda line: line.endswith("start") or None, serial_link.BOOT_S)
        self._stop(SPLASH_S)
        stored = self.link.ask_until_stable(self._read_settings)
        self._units_per_deg = 1 / (self.step * stored[STEPS])
        self.speed = min(self.axis.speed, stored[MAX_SPEED] / self._units_per_deg)
        self.ramp_s = self.speed * self._units_per_deg / stored[MAX_ACCELERATION]

    def start_homing(self) -> None:
        """Soft endstops would cut a turn short without a word, so they are off until the port is closed."""
        self._had_soft_endstops |= bool(re.search(r"\bon\b", " ".join(self._ask("M211")), re.IGNORECASE))
        for order in ("M211 S0", "M220 S100", "G21", "G90", f"G92 {self._letter}0", "M17"):
            self._ask(order)  # one at a time, since its queue holds only four
        self._zero = self.link.ask_until_stable(self.position)  # only now, since G92 zeroes the count on some builds

    def start_move(self, position: float) -> None:
        # A move's ok only says that it is queued. That of M400 comes once it has ended.
        target, feed = (position - self._zero) * self._units_per_deg, 60 * self.speed * self._units_per_deg
        self._oks_due = 2
        self.link.write(f"G1 {self._letter}{target:.5f} F{feed:.3f}\nM400\n".encode())

    def busy(self) -> bool:
        for line in self.link.listen(0):
            self._check_reply(line)
            self._oks_due -= _is_ok(line)
        return self._oks_due > 0

    def position(self) -> float:
        """The coordinate is where it was told to go. The count is of the steps that it really made."""
        for _ in range(serial_link.TRIES):
            if found := re.search(rf"Count.* {self._letter}: ?(-?\d{{1,10}})(?: |$)", "\n".join(self._ask("M114"))):
                return int(found[1]) * self.step
        raise self.fault(f"does not count the steps of its {self._letter} axis", "Use a Cartesian build of Marlin.")

    def brake(self) -> None:
        self.link.write(QUICK_STOP)

    def halt(self) -> None:
        self._stop(self.stopping_s())

    def close(self) -> None:
        if self._had_soft_endstops:
            with suppress(DeviceError):
                self._ask("M211 S1", tries=1)
        super().close()

    def _stop(self, patience_s: float) -> None:
        """Orders are answered in turn, so every ok that was still due comes before the firmware's name."""
        self.link.write(QUICK_STOP + b"M115\n")
        if not self.link.wait_for(lambda line: "FIRMWARE_NAME:" in line or None, patience_s):
            raise self.link.no_answer()
        self.link.wait_for(lambda line: _is_ok(line) or None, serial_link.REPLY_S)
        self._oks_due = 0

    def _ask(self, order: str, tries: int = serial_link.TRIES) -> list[str]:
        lines = []

        def collect(line: str) -> list[str] | None:
            self._check_reply(line)
            lines.append(line)
            return lines if _is_ok(line) else None

        return self.link.ask(f"{order}\n".encode(), collect, tries)

    def _read_settings(self) -> dict[str, float]:
        text, stored = "\n".join(self._ask("M503")), {}
        for order in (STEPS, MAX_SPEED, MAX_ACCELERATION):
            found = re.search(rf"{order}\b.* {self._letter}({NUMBER})", text)
            if not found or float(found[1]) <= 0:
                raise self.fault(
                    f"does not report {order} for its {self._letter} axis",
                    "Check the profile's axis, and build Marlin without DISABLE_M503.",
                )
            stored[order] = float(found[1])
        return stored

    def _check_reply(self, line: str) -> None:
        if line.endswith("start"):
            raise self.was_reset()
        if re.search(r"echo:Home \w* ?first", line, re.IGNORECASE):
            raise self.fault("moves only after homing", "Build Marlin without NO_MOTION_BEFORE_HOMING.")
        if found := re.search(r"Error:(.{1,80})$", line):
            raise self.fault(
                f"reports a fault ({found[1]!r})",
                "If it names a temperature, build Marlin without that sensor. Then switch the board off and on.",
            )


def _is_ok(line: str) -> bool:
    return bool(re.search(r"ok( [NPB]\d+)*$", line))  # some builds add the room that is left in their queues
