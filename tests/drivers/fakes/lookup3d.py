"""LookUp3D's stage controller, as far as its host software shows it."""

from nelu3d.profiles.stage import LookUp3DSettings

from tests.drivers.fakes.carriage import FakeStage


class FakeLookUp3D(FakeStage):
    Settings = LookUp3DSettings

    def power_on(self):
        self._ending, self._divider = None, 8

    def at_rest(self):
        if self._ending:
            self.send(self._ending)
            self._ending = None

    def receive(self, data):
        for line in self.lines(data, b"\r"):
            speed_mm_s = 24_000 / self._divider / 80
            match line.split(" "):
                case ["m.divider", divider] if divider.isdecimal():
                    self._divider = int(divider)
                case ["home"]:
                    self.send(b"homing\r")
                    self._ending = b"homed\r"
                    self.carriage.go(0.0, speed_mm_s)
                case ["move", steps] if steps.removeprefix("-").isdecimal():
                    self.send(b"moving\r")
                    self._ending = b"ready\r"
                    self.carriage.go(self.carriage.target_mm + int(steps) / 80, speed_mm_s)
