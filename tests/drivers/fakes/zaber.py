"""One axis of a Zaber device that speaks ASCII."""

import re

from nelu3d.profiles.stage import ZaberSettings
from tests.drivers.fakes.carriage import FakeStage

STEP_MM = 0.00009921875


class FakeZaber(FakeStage):
    Settings = ZaberSettings

    def __init__(self, address=1, checksums=False, **mechanics):
        self.address, self.checksums = address, checksums
        super().__init__(**mechanics)
        self.stored = {"limit.min": 0, "limit.max": round(self.length_mm / STEP_MM)}
        self.stored |= {"maxspeed": 153600, "limit.approach.maxspeed": 153600}

    def settings(self, **changes):
        return super().settings(**{"microstep_um": STEP_MM * 1000, "address": self.address} | changes)

    def power_on(self):
        self._zero_mm, self._referenced, self._homing, self._alert_due = self.carriage.motor_mm, False, False, False
        self.flag, self.parked = None, False

    def stall(self):
        with self.lock:
            self.carriage.brake(0)
            self.flag = "FS"

    def at_rest(self):
        if self._homing:
            self._zero_mm, self._referenced, self._homing = 0.0, True, False
        if self._alert_due:
            self._alert_due = False
            self.send(f"!{self.address:02d} 1 IDLE {self._flag()}\r\n".encode())

    def receive(self, data):
        for line in self.lines(data, b"\n"):
            order = re.fullmatch(r"/((\d+) (\d) (\d\d?) ?([a-z0-9 .-]*)):([0-9A-F]{2})", line)
            if not order or (sum(order[1].encode()) + int(order[6], 16)) % 256 or int(order[2]) != self.address:
                continue
            verdict, data = self._obey(order[5].split()) if order[3] == "1" else ("RJ", "BADAXIS")
            state = "BUSY" if self.carriage.moving or self._homing else "IDLE"
            body = f"{self.address:02d} {order[3]} {int(order[4]):02d} {verdict} {state} {self._flag()} {data}"
            tail = f":{(256 - sum(body.encode())) % 256:02X}" if self.checksums else ""
            self.send(f"@{body}{tail}\r\n".encode())

    def _flag(self):
        return self.flag or ("--" if self._referenced else "WR")

    def _obey(self, words):
        speed_mm_s = self.stored["maxspeed"] / 1.6384 * STEP_MM
        match words:
            case []:
                pass
            case ["get", "pos"]:
                return "OK", round((self.carriage.motor_mm - self._zero_mm) / STEP_MM)
            case ["get", name] if name in self.stored:
                return "OK", self.stored[name]
            case ["set", "maxspeed", speed] if 0 < int(speed) <= 1_048_576:
                self.stored["maxspeed"] = int(speed)
            case ["warnings", "clear"]:
                self.flag = None
            case ["home"] if self.parked:
                return "RJ", "PARKED"
            case ["home"]:
                self._homing = self._alert_due = True
                self.carriage.go(0.0, speed_mm_s)
            case ["move", "abs", steps] if self._referenced and 0 <= int(steps) <= self.stored["limit.max"]:
                self._alert_due = True
                self.carriage.go(int(steps) * STEP_MM, speed_mm_s)
            case ["stop"]:
                self._homing = False
                self.carriage.brake()
            case ["move" | "set", *_]:
                return "RJ", "BADDATA"
            case _:
                return "RJ", "BADCOMMAND"
        return "OK", 0
