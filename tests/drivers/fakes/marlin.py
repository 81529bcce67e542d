"""A 3D printer's board with Marlin, after its source. The carriage counts the board's own millimetres."""

import re

from nelu3d.profiles.stage import MarlinSettings
from tests.drivers.fakes.carriage import FakeStage

STEPS_PER_MM, BED_MM = 80, 100


class FakeMarlin(FakeStage):
    Settings = MarlinSettings

    def __init__(self, axis="X", splash_s=0.0, ok="ok", must_home=False, **mechanics):
        self.axis, self.splash_s, self.ok, self.must_home = axis, splash_s, ok, must_home
        super().__init__(**mechanics)

    def power_on(self):
        self._origin_mm = self._count_from_mm = self.carriage.motor_mm
        self._queue, self._text, self._asleep_s, self._waiting = [], b"", self.splash_s, False
        self.soft_endstops, self._feed_share, self._relative = True, 0.5, True  # as a print might have left them
        self._say("start\necho:Marlin 2.1.2\necho: Free Memory: 3000  PlannerBufferBytes: 1264")

    def opened(self):
        self.power_cycle()

    def receive(self, data):
        for line in filter(None, self.lines(data, b"\n")):
            if line == "M410":
                self.carriage.brake(0)
            self._queue.append(line)

    def tick(self, seconds):
        super().tick(seconds)
        self._asleep_s -= seconds
        while self._queue and self._asleep_s <= 0:
            if self._queue[0] == "M400" and self.carriage.moving:
                self._waiting = self._waiting or not self._say("echo:busy: processing")
                return
            self._waiting = False
            self._obey(*self._queue.pop(0).split())
            self._say(self.ok)

    def at_rest(self):
        pass

    def _obey(self, order, *words):
        values = {word[0]: float(word[1:]) for word in words if re.fullmatch(r"[A-Z]-?[\d.]+", word)}
        if order == "M115":
            self._say("FIRMWARE_NAME:Marlin 2.1.2 PROTOCOL_VERSION:1.0 MACHINE_TYPE:3D Printer\nCap:EEPROM:1")
        elif order == "M503":
            self._say("echo:; Steps per unit:\necho:  M92 X80.00 Y80.00 Z80.00 E93.00")
            self._say("echo:  M203 X500.00 Y500.00 Z5.00 E25.00\necho:  M201 X500.00 Y500.00 Z100.00 E5000.00")
        elif order == "M114":
            count = round((self.carriage.motor_mm - self._count_from_mm) * STEPS_PER_MM)
            counts = " ".join(f"{axis}:{count * (axis == self.axis)}" for axis in "XYZ")
            self._say(f"X:0.00 Y:0.00 Z:0.00 E:0.00 Count {counts}")
        elif order == "M211":
            self.soft_endstops = bool(values.get("S", self.soft_endstops))
            self._say("" if values else f"  M211 S{self.soft_endstops:d} ; {'ON' if self.soft_endstops else 'OFF'}")
        elif order == "M220":
            self._feed_share = values["S"] / 100
        elif order in ("G90", "G91"):
            self._relative = order == "G91"
        elif order == "G92" and self.axis in values:
            self._origin_mm = self.carriage.motor_mm - values[self.axis]
        elif order == "G1" and self.must_home:
            self._say(f"echo:Home {self.axis} First")
        elif order == "G1" and self.axis in values:
            target_mm = round(values[self.axis] * STEPS_PER_MM) / STEPS_PER_MM
            target_mm = min(max(target_mm, 0), BED_MM) if self.soft_endstops else target_mm
            start_mm = self.carriage.motor_mm if self._relative else self._origin_mm
            self.carriage.go(start_mm + target_mm, values["F"] / 60 * self._feed_share)
        elif order not in ("G1", "G21", "G92", "M17", "M400", "M410"):
            self._say(f'echo:Unknown command: "{order}"')

    def _say(self, line):
        self.send(f"{line}\n".encode())
