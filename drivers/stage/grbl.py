"""This drives GRBL 1.1, grblHAL and FluidNC. It unlocks nothing unasked, and restores the one setting it changes."""

import time
from contextlib import suppress

from nelu3d.core.errors import DeviceError
from nelu3d.drivers import serial_link
from nelu3d.drivers.serial_link import NoAnswer, SerialLink, cut_line
from nelu3d.drivers.stage import grbl_replies as replies
from nelu3d.drivers.stage import grbl_settings as numbers
from nelu3d.drivers.stage.contract import TURN_DEG
from nelu3d.drivers.stage.controller import Axis, Controller
from nelu3d.drivers.stage.grbl_settings import AXES, StoredSettings
from nelu3d.profiles.stage import GrblSettings, GrblTableSettings

HOLD, RESET, STATUS = b"!", b"\x18", b"?"
REPORTS_PER_OFFSET = 30  # with $10=0, only some status reports carry the work offset
FLUIDNC_BOOT_S = 30.0  # it looks for its Wi-Fi network first


class Grbl(Controller[str]):
    def __init__(self, settings: GrblSettings | GrblTableSettings) -> None:
        self.axis = Axis.of(settings)
        self.link = SerialLink(settings, f"GRBL {self.axis.device}", cut_line, settings.baud)
        self.finds_home = settings.homing != "none"
        self._settings = settings
        self._index = AXES.index(settings.axis)
        self._scale = 1.0  # the controller's units in one of the axis's; negative if they count towards home
        self._report_unit = 1.0  # in the controller's units
        self._oks_due = 0
        self._needs_reset = False  # homing, and the wait after a limit alarm, heed nothing but a reset

    def connect(self) -> None:
        banner = self._await_boot() or self._stop_and_reset()
        if banner.version < 1.1:
            raise self.fault(f"runs GRBL {banner.version}", "Flash version 1.1 or later.")
        self._firmware = banner.firmware
        self._stored = StoredSettings(self.link, is_fluidnc=banner.firmware == "FluidNC")
        self._adopt_scale()
        self._adopt_homing()

    def start_homing(self) -> None:
        for line in self.link.listen(0):
            self._needs_reset |= replies.is_limit_alarm(line)
        if self._needs_reset:
            self.halt()
        self._stored.hold_motors()
        if self.finds_home:
            self._needs_reset = True
            self._send("$H" if self._settings.homing == "all" else f"$H{self._settings.axis}")
        elif self.is_locked:
            self.is_locked = False
            self._send("$X")

    def start_move(self, position: float) -> None:
        # A move's ok only says that it is queued. The dwell's comes once the move has ended.
        target = f"{self._settings.axis}{self._scale * position:.4f}"
        self._send(f"G21 G90 G94 G53 G1 {target} F{self.speed * abs(self._scale) * 60:.2f}", "G4 P0.01")

    def busy(self) -> bool:
        for line in self.link.listen(0):
            self._check_reply(line)
            self._oks_due -= replies.is_ok(line)
        if self._oks_due > 0:
            return True
        self._needs_reset = False
        return False

    def position(self) -> float:
        for _ in range(2 * REPORTS_PER_OFFSET):
            status = self.link.ask(STATUS, self._check_and_parse_status)
            if status.state == "Alarm":
                raise self.fault(
                    "is locked by an alarm",
                    'Home it again, with homing set to "all". If it cannot home, switch it off and on.',
                )
            if status.machine and self._index < len(status.machine):
                return status.machine[self._index] * self._report_unit / self._scale
        raise self.link.no_answer()

    def brake(self) -> None:
        self.link.write(RESET if self._needs_reset else HOLD)

    def halt(self) -> None:
        self._stop_and_reset()

    def close(self) -> None:
        with suppress(DeviceError):
            self._stored.restore()
        super().close()

    def _await_boot(self) -> replies.Banner | None:
        for line in self.link.listen(serial_link.BOOT_S):
            if banner := replies.parse_banner(line):
                return banner
            if "FluidNC" in line:
                return self.link.wait_for(replies.parse_banner, FLUIDNC_BOOT_S)
        return None

    def _stop_and_reset(self) -> replies.Banner:
        """A reset empties the queue, but loses the position unless a feed hold has first brought the motor to rest."""
        if not self._needs_reset:
            self.link.write(HOLD)
            deadline = time.monotonic() + self.stopping_s()
            with suppress(NoAnswer):
                while time.monotonic() < deadline:
                    if self.link.ask(STATUS, replies.parse_status, tries=2).state in ("Hold:0", "Alarm"):
                        break
                    time.sleep(serial_link.POLL_S)
        banner = self.link.ask(RESET, replies.parse_banner)
        self.link.ask(STATUS, replies.parse_status)  # whatever the resets print comes before this answer
        self._needs_reset, self._oks_due = False, 0
        return banner

    def _send(self, *lines: str) -> None:
        for line in self.link.listen(0):
            self._check_reply(line)
        self._oks_due = len(lines)
        self.link.write("".join(f"{line}\n" for line in lines).encode())  # CR LF would earn two oks

    def _check_reply(self, line: str) -> None:
        if replies.parse_banner(line):
            raise self.was_reset()
        if complaint := replies.parse_fault(line, self._firmware):
            self._needs_reset |= replies.is_limit_alarm(line)
            raise self.fault(*complaint)

    def _check_and_parse_status(self, line: str) -> replies.Status | None:
        self._check_reply(line)
        return replies.parse_status(line)

    def _adopt_scale(self) -> None:
        stored, index = self._stored, self._index
        if isinstance(self._settings, GrblTableSettings):
            self.step = TURN_DEG / self._settings.steps_per_turn
            self._scale = 1 / (self.step * stored.get_positive(numbers.STEPS + index))
        if stored.get(numbers.INCHES) and self._settings.axis in "XYZ":
            self._report_unit = 25.4
        self.speed = min(self.axis.speed, stored.get_positive(numbers.MAX_RATE + index) / 60 / self._scale)
        self.ramp_s = self.speed * self._scale / stored.get_positive(numbers.ACCELERATION + index)

    def _adopt_homing(self) -> None:
        stored, index, homing = self._stored, self._index, self._settings.homing
        flags = int(stored.get(numbers.HOMING))
        self.homing_s = 0.0
        if homing == "none" and flags & 1 and isinstance(self._settings, GrblTableSettings):
            self.is_locked = self.link.ask(STATUS, replies.parse_status).state == "Alarm"  # a stage shares it
            if stored.get(numbers.SOFT_LIMITS):
                self.require_travel(stored.get_positive(numbers.MAX_TRAVEL + index) / self._scale)
                self._scale = -self._scale  # it starts at 0, and soft limits allow only negative positions
            return
        if homing == "none":
            if flags & 1:
                raise self.fault(
                    "is set to home itself", 'Set homing to "all" or "axis" in the profile, or turn its homing off.'
                )
            return
        if not flags & 1:
            is_fluidnc = self._firmware == "FluidNC"
            how = "Give the axis a homing cycle in FluidNC's configuration" if is_fluidnc else "Set $22=1"
            raise self.fault("cannot home", f'{how}, or set homing to "none".')
        if homing == "axis" and self._firmware == "grblHAL" and not flags & 2:
            raise self.fault("is not set to home one axis alone", f'Set $22={flags | 2}, or set homing to "all".')
        if stored.get(numbers.SOFT_LIMITS):
            self.require_travel(
                (stored.get_positive(numbers.MAX_TRAVEL + index) - stored.get(numbers.PULL_OFF)) / self._scale
            )
        if not int(stored.get(numbers.HOMING_REVERSED)) >> index & 1:
            self._scale = -self._scale
        self.homing_s = sum(map(stored.homing_s, stored.axes() if homing == "all" else [index]))
