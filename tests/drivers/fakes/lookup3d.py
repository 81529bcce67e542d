"""LookUp3D's stage controller, with the habits that its firmware's source shows."""

from nelu3d.profiles.stage import LookUp3DSettings
from tests.drivers.fakes.carriage import FakeStage

STEPS_PER_MM = 80


class FakeLookUp3D(FakeStage):
    """Its terminal echoes every order. Limit switches at both ends cut a move short, and it still says `ready`."""

    Settings = LookUp3DSettings

    def power_on(self):
        self._ending, self._divider, self._homed = None, 24, True

    def power_cycle(self):
        with self.lock:
            super().power_cycle()
            self._say("", "Boot reason: power on reset")
            self._home()

    def at_rest(self):
        ending, self._ending = self._ending, None
        if ending:
            self._homed |= ending == "homed"
            self._say(ending)

    def receive(self, data):
        for line in self.lines(data, b"\r"):
            self._say(line, *self._obey(line))

    def _obey(self, line):
        match line.split(" "):
            case ["m.divider", divider] if divider.isdecimal():
                self._divider = min(int(divider), 255)
            case ["m.pos"]:
                return [round(self.carriage.motor_mm * STEPS_PER_MM) * self._homed]
            case ["m.homed"]:
                return [int(self._homed)]
            case ["home"]:
                self._home()
                return ["homing"]
            case ["move", steps] if steps.removeprefix("-").isdecimal():
                target_mm = self.carriage.target_mm + int(steps) / STEPS_PER_MM
                self._go(min(max(target_mm, 0), self.length_mm), "ready")
                return ["moving", f"new target: {round(target_mm * STEPS_PER_MM)}"]
        return []

    def _home(self):
        self._homed = False
        self._go(0.0, "homed")

    def _go(self, target_mm, ending):
        self._ending = ending
        self.carriage.go(target_mm, 24_000 / self._divider / STEPS_PER_MM)

    def _say(self, *lines):
        self.send("".join(f"{line}\r\n" for line in lines).encode())
