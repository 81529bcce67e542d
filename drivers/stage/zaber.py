"""This speaks Zaber's ASCII protocol. Every order has a message number and a checksum, and is safe to repeat."""

import re
import time
from dataclasses import dataclass

from nelu3d.drivers.serial_link import POLL_S, SerialLink, cut_line
from nelu3d.drivers.stage.contract import TURN_DEG
from nelu3d.drivers.stage.controller import Axis, Controller
from nelu3d.profiles.stage import ZaberSettings, ZaberTableSettings

SPEED_UNITS = 1.6384  # per microstep a second
UNREFERENCED = ("WR", "WH")
FLAGS = {
    "FD": ("has turned its driver off", "Let it cool, and check its supply."),
    "FE": ("cannot reach its limit sensor", "Clear its path."),
    "FH": ("has its emergency stop engaged", "Release it."),
    "FQ": ("cannot read its encoder", "Check the encoder's cable."),
    "FS": ("has stalled", "Clear its path, or lower its speed."),
    "FZ": ("has no active motor on this axis", "Check the motor's cable, and activate it in Zaber Launcher."),
    "WL": ("ran into a limit sensor", "Lower travel_mm."),
    "WM": ("was pushed out of place", "Keep hands and cables off it."),
    "WT": ("is too hot", "Let it cool."),
    "WV": ("has a supply voltage out of range", "Check its power supply."),
}
REJECTIONS = {
    "PARKED": "Unpark it in Zaber Launcher.",
    "DRIVERDISABLED": "Check its power supply, and enable its driver in Zaber Launcher.",
}


@dataclass(frozen=True)
class Reply:
    address: int
    axis: int
    number: int
    accepted: bool
    busy: bool
    flag: str
    data: str


def checksum(body: str) -> str:
    return f"{-sum(map(ord, body)) & 0xFF:02X}"


def parse_reply(line: str) -> Reply | None:
    """Return None for alerts, info lines, noise and replies whose checksum is wrong."""
    found = re.search(r"@((\d\d) (\d) (\d\d?) (OK|RJ) (IDLE|BUSY) ([A-Z-]{2}) ([\w .-]+))(?::([0-9A-F]{2}))?$", line)
    if not found or found[9] not in (None, checksum(found[1])):
        return None
    return Reply(int(found[2]), int(found[3]), int(found[4]), found[5] == "OK", found[6] == "BUSY", found[7], found[8])


class Zaber(Controller[str]):
    ramp_s = 1.0

    def __init__(self, settings: ZaberSettings | ZaberTableSettings) -> None:
        self.axis = Axis.of(settings)
        self.link = SerialLink(settings, f"Zaber {self.axis.device}", cut_line, settings.baud)
        self.speed = self.axis.speed
        self._settings = settings
        self._number = 0

    def connect(self) -> None:
        if self._ask("").busy:
            self.halt()
        if isinstance(self._settings, ZaberSettings):
            self._microstep = self._settings.microstep_um / 1000
            length = (self._read_setting("limit.max") - self._read_setting("limit.min")) * self._microstep
            self.require_travel(length)
        else:
            self._microstep, length = TURN_DEG / self._microsteps_per_turn(), TURN_DEG
        approach_speed = max(self._read_setting("limit.approach.maxspeed"), 1) / SPEED_UNITS * self._microstep
        self.homing_s = length / min(approach_speed, self.speed) + 5

    def start_homing(self) -> None:
        speed = max(1, round(self.speed / self._microstep * SPEED_UNITS))
        if self._read_setting("maxspeed") != speed:  # the setting lives in flash, so it is not written needlessly
            self._order(f"set maxspeed {speed}", f"Lower {self.axis.speed_key}.")
        self._order("warnings clear")
        self._order("home")

    def start_move(self, position: float) -> None:
        self._order(f"move abs {round(position / self._microstep)}")

    def busy(self) -> bool:
        reply = self._ask("")
        if not (reply.busy and reply.flag in UNREFERENCED):  # which is how homing looks
            self._check_reply(reply)
        return reply.busy

    def position(self) -> float:
        reply = self._order("get pos")
        self._check_reply(reply)
        return self._parse_integer(reply) * self._microstep

    def brake(self) -> None:
        self.link.write(self._frame(0, "stop"))

    def halt(self) -> None:
        self._ask("stop")
        deadline = time.monotonic() + self.stopping_s()
        while self._ask("").busy:
            if time.monotonic() > deadline:
                raise self.ignores_stop()
            time.sleep(POLL_S)

    def _check_reply(self, reply: Reply) -> None:
        if reply.flag in UNREFERENCED:
            raise self.was_reset()
        if reply.flag[0] in "FW":
            what, remedy = FLAGS.get(reply.flag, ("reports a fault", "Look it up in Zaber Launcher."))
            raise self.fault(f"{what} (flag {reply.flag})", f"{remedy} Then home it again.")

    def _microsteps_per_turn(self) -> int:
        if self._ask("get limit.cycle.dist").accepted and (microsteps := self._read_setting("limit.cycle.dist")):
            return microsteps
        raise self.fault("is not a rotary stage", "Check the turntable's address and axis in the profile.")

    def _read_setting(self, name: str) -> int:
        return self.link.ask_until_stable(lambda: self._parse_integer(self._order(f"get {name}")))

    def _parse_integer(self, reply: Reply) -> int:
        if not re.fullmatch(r"-?\d{1,18}", reply.data):
            raise self.link.no_answer()
        return int(reply.data)

    def _order(self, command: str, advice: str = "Check its settings in the profile.") -> Reply:
        reply = self._ask(command)
        if not reply.accepted:
            raise self.fault(
                f"refused `{command}` ({reply.data}, flag {reply.flag})", REJECTIONS.get(reply.data, advice)
            )
        return reply

    def _ask(self, command: str) -> Reply:
        self._number = self._number % 99 + 1  # 0 is the brake's, whose reply nobody waits for
        ours = (self._settings.address, self._settings.axis, self._number)

        def read(line: str) -> Reply | None:
            reply = parse_reply(line)
            return reply if reply and (reply.address, reply.axis, reply.number) == ours else None

        return self.link.ask(self._frame(self._number, command), read)

    def _frame(self, number: int, command: str) -> bytes:
        body = f"{self._settings.address} {self._settings.axis} {number} {command}".rstrip()
        return f"/{body}:{checksum(body)}\n".encode()
