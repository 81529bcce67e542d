"""GRBL 1.1, with the habits that the real firmware shows."""

import re

from nelu3d.profiles.stage import GrblSettings
from tests.drivers.fakes.carriage import FakeStage

STORED = {1: 25, 10: 1, 13: 0, 20: 1, 22: 1, 23: 0, 24: 25.0, 25: 500.0, 27: 1.0}
STORED |= {first + axis: value for first, value in {100: 250.0, 110: 6000.0, 120: 100.0}.items() for axis in range(3)}


class FakeGrbl(FakeStage):
    Settings = GrblSettings

    def __init__(self, stored=None, axis="X", banner="Grbl 1.1h ['$' for help]", resets_on_open=True, **mechanics):
        self.axis, self.banner, self.resets_on_open = "XYZ".index(axis), banner, resets_on_open
        self.stored = STORED | dict.fromkeys((130, 131, 132), mechanics.get("length_mm", 150) + 1.0) | (stored or {})
        self.work_offset_mm = 0.0
        self.homing_alarm = None
        self.homes_one_axis = False
        self.alarms = []
        self.releases = 0
        super().__init__(**mechanics)

    @property
    def away(self):
        return 1 if self.stored[23] >> self.axis & 1 or not self.stored[22] else -1

    @property
    def machine_mm(self):
        return self._home_mm + self.away * self.carriage.motor_mm

    @property
    def holds_motor(self):
        return self.stored[1] == 255

    def power_on(self):
        self._home_mm = -self.away * self.carriage.motor_mm
        self.state = "Alarm" if self.stored[22] else "Idle"
        self._restart()

    def opened(self):
        if self.resets_on_open:
            self.power_cycle()

    def alarm(self, number):
        self.carriage.brake(0)
        self.alarms.append(number)
        self._say(f"ALARM:{number}")
        self.state = "Alarm"
        if number in (1, 2):
            self._say("[MSG:Reset to continue]")
            self.state = "Critical"

    def receive(self, data):
        for byte in (data[index : index + 1] for index in range(len(data))):
            if byte == b"\x18":
                if self.carriage.moving or self.state == "Stuck":
                    self.alarm(6 if self.state in ("Home", "Stuck") else 3)
                self.state = "Alarm" if self.state in ("Alarm", "Critical", "Home") else "Idle"
                self._restart()
            elif self.state in ("Home", "Critical"):
                continue
            elif byte == b"?":
                self._report()
            elif byte == b"!":
                if self.state in ("Idle", "Run"):
                    self.state = "Hold"
                    self.carriage.brake()
            else:
                self._queue += self.lines(byte.replace(b"\r", b"\n"), b"\n")
                self._work()

    def at_rest(self):
        if self.state == "Home":
            self._home_mm = self.stored[27] - self.stored[130 + self.axis] if self.away > 0 else -self.stored[27]
            self.state = "Idle"
            if self.homing_alarm:
                self.alarm(self.homing_alarm)
            self._say("ok")
        elif self.state == "Run":
            self.state = "Idle"
            self.releases += not self.holds_motor
        elif self.state == "Idle" and self._planned:  # so Idle shows for a moment after a move's ok
            self.carriage.go(*self._planned.pop(0))
            self.state = "Run"
        self._work()

    def _restart(self):
        self._queue, self._planned, self._text, self._reports, self._feed = [], [], b"", 0, None
        self._say(f"\r\n{self.banner}")
        if self.state == "Alarm":
            self._say("[MSG:'$H'|'$X' to unlock]")

    def _work(self):
        while self._queue and self.state in ("Idle", "Run", "Alarm"):
            line = self._queue[0].replace(" ", "")
            if line.startswith("G4") and (self._planned or self.state == "Run"):
                return
            del self._queue[0]
            if answer := self._obey(line):
                self._say(answer)

    def _obey(self, line):
        if line == "$$":
            for number, value in sorted(self.stored.items()):
                self._say(f"${number}={value:.3f}" if isinstance(value, float) else f"${number}={value}")
        elif line.startswith("$1="):
            self.stored[1] = int(line[3:])
        elif line.startswith("$H"):
            if not self.stored[22]:
                return "error:5"
            if line != "$H" and not self.homes_one_axis:
                self.state = "Stuck"  # the firmware has already called itself homing, and needs a reset
                return "error:3"
            self.state = "Home"
            return self.carriage.go(0.0, self.stored[25] / 60)
        elif line == "$X":
            self.state = "Idle"
        elif line and self.state == "Alarm":
            return "error:9"
        elif move := re.fullmatch(r"(?:G\d+)*G53G1([XYZ])(-?\d+\.?\d*)(?:F(\d+\.?\d*))?", line):
            return self._plan(*move.groups())
        elif line not in ("", "G4P0.01"):
            return "error:20"
        return "ok"

    def _plan(self, axis, target, feed):
        self._feed = float(feed) if feed else self._feed
        if not self._feed:
            return "error:22"
        steps_per_mm = self.stored[100 + self.axis]
        target_mm = round(float(target) * steps_per_mm) / steps_per_mm
        if self.stored[20] and self.stored[22] and not -self.stored[130 + self.axis] <= target_mm <= 0:
            return self.alarm(2)
        if axis == "XYZ"[self.axis]:
            speed_mm_s = min(self._feed, self.stored[110 + self.axis]) / 60
            self._planned.append(((target_mm - self._home_mm) * self.away, speed_mm_s))
        return "ok"

    def _report(self):
        def point(mm):
            unit, digits = (25.4, 4) if self.stored[13] else (1, 3)
            return ",".join(f"{mm / unit if axis == self.axis else 0:.{digits}f}" for axis in range(3))

        state = f"Hold:{int(self.carriage.moving)}" if self.state == "Hold" else self.state
        frame, offset_mm = ("MPos", 0) if self.stored[10] & 1 else ("WPos", self.work_offset_mm)
        extra = "" if self._reports % 10 else f"|WCO:{point(self.work_offset_mm)}"
        self._reports += 1
        self._say(f"<{state}|{frame}:{point(self.machine_mm - offset_mm)}|FS:0,0{extra}>")

    def _say(self, line):
        self.send(f"{line}\r\n".encode())


class FakeGrblHal(FakeGrbl):
    def __init__(self, stored=None, **options):
        super().__init__(stored, banner="GrblHAL 1.1f ['$' or '$HELP' for help]", resets_on_open=False, **options)
        self.homes_one_axis = True

    def _obey(self, line):
        return "error:5" if re.fullmatch(r"\$H.", line) and not self.stored[22] & 2 else super()._obey(line)


class FakeFluidNc(FakeGrbl):
    """It talks for a while before its banner, and only its X axis homes. Most of its settings go by name."""

    NAMED = {  # noqa: RUF012
        "/stepping/idle_ms": 1,
        "/axes/x/homing/feed_mm_per_min": 24,
        "/axes/x/homing/seek_mm_per_min": 25,
        "/axes/x/motor0/pulloff_mm": 27,
    }

    def __init__(self, stored=None, boot_s=0.0, **options):
        self.boot_s, self._booting_s = boot_s, None
        super().__init__(stored, banner="Grbl 3.9 [FluidNC v3.9.9 (wifi) '$' for help]", **options)
        self.homes_one_axis = True

    def opened(self):
        self._say("[MSG:INFO: FluidNC v3.9.9 https://github.com/bdring/FluidNC]")
        self._booting_s = self.boot_s

    def tick(self, seconds):
        if self._booting_s is None:
            super().tick(seconds)
        elif self._booting_s > 0:
            self._booting_s -= seconds
        else:
            self._booting_s = None
            self.power_cycle()
            self._say("ALARM:14")  # not homed

    def receive(self, data):
        if self._booting_s is None:
            super().receive(data)

    def _obey(self, line):
        name, _, value = line[1:].partition("=")
        if line == "$$":
            for number in self.stored.keys() - self.NAMED.values():
                self._say(f"${number}={self.stored[number]}")
        elif name in self.NAMED and value:
            self.stored[self.NAMED[name]] = int(value)
        elif name in self.NAMED:
            self._say(f"${name}={self.stored[self.NAMED[name]]}")
        elif name.startswith("/") or name.isdecimal():
            return "error:3"
        else:
            return super()._obey(line)
        return "ok"
