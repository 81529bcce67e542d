"""GRBL 1.1 and grblHAL. The driver changes no stored setting and never unlocks an alarm."""

import time
from collections.abc import Callable
from contextlib import suppress

from nelu3d.drivers import serial_link
from nelu3d.drivers.serial_link import NoAnswer, SerialLink, cut_line
from nelu3d.drivers.stage import grbl_replies as replies
from nelu3d.drivers.stage.controller import Controller
from nelu3d.profiles.stage import GrblSettings

HOLD, RESET, STATUS = b"!", b"\x18", b"?"

# Numbers of the $ settings. Those from 110 on are for X, and are followed by Y's and Z's.
INCHES, SOFT_LIMITS, HOMING, HOMING_REVERSED, LOCATE_RATE, SEEK_RATE, PULL_OFF = 13, 20, 22, 23, 24, 25, 27
MAX_RATE, ACCELERATION, MAX_TRAVEL = 110, 120, 130

REPORTS_PER_OFFSET = 30  # with $10=0, only some status reports carry the work offset


class Grbl(Controller[str]):
    def __init__(self, settings: GrblSettings, prompt: Callable[[str], None]) -> None:
        self.link = SerialLink(settings, "GRBL stage", cut_line, settings.baud)
        self._settings = settings
        self._prompt = prompt
        self._axis = "XYZ".index(settings.axis)
        self._mm_per_unit = 1.0
        self._away = 1  # the sign of machine moves away from home
        self._oks_due = 0
        self._deaf = False  # homing, and the wait after a limit alarm, heed nothing but a reset

    def connect(self) -> None:
        version = self.link.wait_for(replies.banner, serial_link.BOOT_S) or self._stop_and_reset()
        if float(version) < 1.1:
            raise self.fault(f"runs GRBL {version}. Flash version 1.1 or later.")
        self._adopt(self.link.agreed(self._stored_settings))

    def before_homing(self) -> None:
        if self._settings.homing == "none":
            self._prompt("Put the stage's carriage at the start of its travel, against the same mark every time.")

    def start_homing(self) -> None:
        for line in self.link.listen(0):
            self._deaf |= replies.is_limit_alarm(line)
        if self._deaf:
            self.halt()
        if self._settings.homing != "none":
            self._deaf = True
            self._send("$H" if self._settings.homing == "all" else f"$H{self._settings.axis}")

    def start_move(self, position_mm: float) -> None:
        # A move's ok only says that it is queued. The dwell's comes once the move has ended.
        target = f"{self._settings.axis}{self._away * position_mm:.4f}"
        self._send(f"G21 G90 G94 G53 G1 {target} F{self.speed_mm_s * 60:.2f}", "G4 P0.01")

    def busy(self) -> bool:
        for line in self.link.listen(0):
            self._heed(line)
            self._oks_due -= replies.is_ok(line)
        if self._oks_due > 0:
            return True
        self._deaf = False
        return False

    def position_mm(self) -> float:
        for _ in range(2 * REPORTS_PER_OFFSET):
            status = self.link.ask(STATUS, self._heeded_status)
            if status.state == "Alarm":
                raise self.fault("is locked by an alarm. Home it again; if it cannot home, switch it off and on.")
            if status.machine:
                return self._away * status.machine[self._axis] * self._mm_per_unit
        raise self.link.no_answer()

    def brake(self) -> None:
        self.link.write(RESET if self._deaf else HOLD)

    def halt(self) -> None:
        self._stop_and_reset()

    def _stop_and_reset(self) -> str:
        """A reset empties the queue, but loses the position unless a feed hold has first brought the motor to rest."""
        if not self._deaf:
            self.link.write(HOLD)
            deadline = time.monotonic() + self.stopping_s()
            with suppress(NoAnswer):
                while time.monotonic() < deadline:
                    if self.link.ask(STATUS, replies.status, tries=2).state in ("Hold:0", "Alarm"):
                        break
                    time.sleep(serial_link.POLL_S)
        version = self.link.ask(RESET, replies.banner)
        self.link.ask(STATUS, replies.status)  # whatever the resets print comes before this answer
        self._deaf, self._oks_due = False, 0
        return version

    def _send(self, *lines: str) -> None:
        for line in self.link.listen(0):
            self._heed(line)
        self._oks_due = len(lines)
        self.link.write("".join(f"{line}\n" for line in lines).encode())  # CR LF would earn two oks

    def _heed(self, line: str) -> None:
        if replies.banner(line):
            raise self.was_reset()
        if complaint := replies.complaint(line):
            self._deaf |= replies.is_limit_alarm(line)
            raise self.fault(complaint)

    def _heeded_status(self, line: str) -> replies.Status | None:
        self._heed(line)
        return replies.status(line)

    def _stored_settings(self) -> dict[int, float]:
        stored: dict[int, float] = {}

        def collect(line: str) -> dict[int, float] | None:
            if found := replies.setting(line):
                stored[found[0]] = found[1]
            # A lost line must not read as 0: that could reverse the stage.
            return stored if replies.is_ok(line) and stored.keys() >= {INCHES, HOMING, HOMING_REVERSED} else None

        return self.link.ask(b"$$\n", collect)

    def _adopt(self, stored: dict[int, float]) -> None:
        def positive(number: int) -> float:
            if stored.get(number, 0) <= 0:
                raise self.fault(f"has no usable setting ${number}. Set it above 0.")
            return stored[number]

        settings, axis = self._settings, self._axis
        self._mm_per_unit = 25.4 if stored.get(INCHES) else 1.0
        self.speed_mm_s = min(settings.speed_mm_s, positive(MAX_RATE + axis) / 60)
        self.ramp_s = self.speed_mm_s / positive(ACCELERATION + axis)
        self.homing_s = 0.0
        can_home = int(stored.get(HOMING, 0)) & 1
        if settings.homing == "none":
            if can_home:
                raise self.fault('is set to home itself. Set homing to "all" or "axis" in the profile, or set $22=0.')
            return
        if not can_home:
            raise self.fault(f"cannot home. {replies.ERRORS[5]}")
        self._away = 1 if int(stored.get(HOMING_REVERSED, 0)) >> axis & 1 else -1
        pull_off_mm = stored.get(PULL_OFF, 0)
        if stored.get(SOFT_LIMITS):
            self.require_travel(settings.travel_mm, positive(MAX_TRAVEL + axis) - pull_off_mm)
        for each in range(3) if settings.homing == "all" else [axis]:
            # GRBL seeks the switch over 1.5 times the travel, then finds it again slowly within 5 pull-offs.
            seek_mm_s = min(positive(SEEK_RATE), positive(MAX_RATE + each)) / 60
            self.homing_s += 1.5 * stored.get(MAX_TRAVEL + each, 0) / seek_mm_s
            self.homing_s += 5 * pull_off_mm / (positive(LOCATE_RATE) / 60) + 2
