"""A Ciclop turntable, after the source of its firmware (bqlabs/horus-fw). The carriage counts degrees."""

import re

from nelu3d.profiles.stage import HorusSettings
from tests.drivers.fakes.carriage import FakeStage

STEPS_PER_DEG = 16 / 1.8


class FakeHorus(FakeStage):
    Settings = HorusSettings

    def __init__(self, resets_on_open=True, **mechanics):
        self.resets_on_open, self.powered = resets_on_open, False
        super().__init__(**mechanics)

    def power_on(self):
        self._zero_deg, self.state, self.powered = self.carriage.motor_mm, "Idle", False
        self._restart()

    def opened(self):
        if self.resets_on_open:
            self.power_cycle()

    def receive(self, data):
        for byte in (data[index : index + 1] for index in range(len(data))):
            if byte == b"\x18":
                self.carriage.brake(0)
                if self.state == "Run":
                    self._say("ALARM: Abort during cycle")
                self.state = "Alarm" if self.state in ("Run", "Alarm") else "Idle"
                self._restart()
            elif byte == b"?":
                place = f"{self.carriage.motor_mm - self._zero_deg:.3f},0.000,0.000"
                self._say(f"<{self.state},MPos:{place},WPos:{place}>")
            elif byte == b"!" and self.state == "Run":
                self.state = "Queue"  # though the steps of its ramp are still to come
                self.carriage.brake()
            elif byte != b"!":
                for line in filter(None, self.lines(byte.replace(b"\r", b"\n"), b"\n")):
                    if answer := self._obey(line.replace(" ", "")):
                        self._say(answer)

    def at_rest(self):
        if self.state == "Queue" and self._planned:
            self.carriage.go(*self._planned)
            self.state, self._planned = "Run", None
        elif self.state == "Run":
            self.state = "Idle"
            self._say("ok")

    def _restart(self):
        self._planned, self._text = None, b""
        self._say("\r\nHorus 0.2 ['$' for help]")

    def _obey(self, line):
        if line == "$$":
            self._say("$22=0 (homing pull-off, mm)")
            self._say(f"$100={STEPS_PER_DEG:.3f} (x, step/deg)\r\n$110=180.000 (x max rate, deg/sec)")
            self._say("$120=180.000 (x accel, deg/sec^2)\r\n$130=1080.000 (x max travel, deg)")
        elif self.state == "Alarm":
            return "error: Alarm lock"
        elif line in ("M17", "M18"):
            self.powered = line == "M17"
        elif move := re.fullmatch(r"G1X(-?[\d.]+)F([\d.]+)", line):
            target_deg = self._zero_deg + round(float(move[1]) * STEPS_PER_DEG) / STEPS_PER_DEG
            self.state, self._planned = "Queue", (target_deg, min(float(move[2]), 180))
            return None  # every line waits for the moves before it ends
        else:
            return "error: Unsupported command"
        return "ok"

    def _say(self, line):
        self.send(f"{line}\r\n".encode())
