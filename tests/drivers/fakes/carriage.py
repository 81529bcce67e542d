"""The mechanics that every fake stage shares."""

import math

from tests.drivers.fakes.pty_device import PtyDevice


class Carriage:
    """`motor_mm` is measured from home. The board follows it across the play in the screw."""

    def __init__(self, start_mm, backlash_mm):
        self.motor_mm = self.board_mm = self.target_mm = start_mm
        self.backlash_mm = backlash_mm
        self.speed_mm_s = 0.0
        self.frozen = False
        self.lowest_mm = self.highest_mm = start_mm

    @property
    def moving(self):
        return self.motor_mm != self.target_mm

    def go(self, target_mm, speed_mm_s):
        self.target_mm, self.speed_mm_s = target_mm, speed_mm_s

    def brake(self, within_mm=0.2):
        self.target_mm = self._towards_target(within_mm)

    def advance(self, seconds):
        if not self.frozen:
            self.motor_mm = self._towards_target(self.speed_mm_s * seconds)
            self.board_mm = min(max(self.board_mm, self.motor_mm), self.motor_mm + self.backlash_mm)
            self.lowest_mm, self.highest_mm = min(self.lowest_mm, self.motor_mm), max(self.highest_mm, self.motor_mm)

    def _towards_target(self, distance_mm):
        left_mm = self.target_mm - self.motor_mm
        return self.target_mm if abs(left_mm) <= distance_mm else self.motor_mm + math.copysign(distance_mm, left_mm)


class FakeStage(PtyDevice):
    """Time runs `speedup` times faster for the carriage. Subclasses name their `Settings` and speak their protocol."""

    def __init__(self, length_mm=150.0, start_mm=20.0, backlash_mm=0.1, speedup=1000.0):
        super().__init__()
        self.length_mm, self.speedup = length_mm, speedup
        self.carriage = Carriage(start_mm, backlash_mm)
        self._text = b""
        self.power_on()

    @property
    def board_mm(self):
        """Where the board really is, from home. The driver's position 0 is at the settings' `approach_mm`."""
        return self.carriage.board_mm

    def settings(self, **changes):
        return self.Settings(**{"port": self.port, "travel_mm": 100, "settle_s": 0} | changes)

    def power_cycle(self):
        with self.lock:
            self.carriage.brake(0)
            self.power_on()

    def power_on(self):
        raise NotImplementedError

    def tick(self, seconds):
        self.carriage.advance(seconds * self.speedup)
        if not self.carriage.moving:
            self.at_rest()

    def at_rest(self):
        raise NotImplementedError

    def lines(self, data, end):
        *whole, self._text = (self._text + data).split(end)
        return [line.decode("ascii", "replace") for line in whole]
