"""The stage controller of the LookUp3D scanner.

It knows only relative moves, cannot be asked where it is, and has no known order to stop. So the driver counts the
steps that it has seen finished, never repeats an order, and cuts each move into short legs that it can stop between.
"""

from nelu3d.drivers.serial_link import SerialLink, cut_line
from nelu3d.drivers.stage.controller import Controller
from nelu3d.profiles.stage import LookUp3DSettings

CLOCK_HZ = 24_000  # the motor takes one step in every `m.divider` ticks
LEG_S = 0.2


class LookUp3D(Controller[str]):
    def __init__(self, settings: LookUp3DSettings) -> None:
        self.link = SerialLink(settings, "LookUp3D stage", cut_line)
        self._steps_per_mm = settings.steps_per_mm
        self._divider = max(1, round(CLOCK_HZ / (settings.speed_mm_s * settings.steps_per_mm)))
        self._leg_steps = max(1, int(LEG_S * CLOCK_HZ / self._divider))
        # Stopping between legs costs time.
        self.speed_mm_s = 0.5 * CLOCK_HZ / self._divider / settings.steps_per_mm
        self.homing_s = settings.travel_mm / self.speed_mm_s + 5
        self._steps = self._leg_end = self._target = 0
        self._awaited: list[str] = []  # the replies still due, in order

    def connect(self) -> None:
        """The controller has no question that moves nothing, so a wrong port shows only when homing."""

    def start_homing(self) -> None:
        list(self.link.listen(0))
        self._steps = self._leg_end = self._target = 0
        self._awaited = ["homing", "homed"]
        # The same preparation as LookUp3D's own software, whose offset is also a fifth of a second of travel.
        self.link.write(f"m.divider {self._divider}\roffset {self._leg_steps}\rm.target 0\rhome\r".encode())

    def start_move(self, position_mm: float) -> None:
        self._listen(0)
        self._target = round(position_mm * self._steps_per_mm)

    def busy(self) -> bool:
        self._listen(0)
        if not self._awaited and self._steps != self._target:
            leg = max(-self._leg_steps, min(self._leg_steps, self._target - self._steps))
            self._leg_end, self._awaited = self._steps + leg, ["moving", "ready"]
            self.link.write(f"move {leg}\r".encode())
        return bool(self._awaited)

    def position_mm(self) -> float:
        self._listen(0)
        return self._steps / self._steps_per_mm

    def brake(self) -> None:
        self._target = self._leg_end

    def halt(self) -> None:
        self.brake()
        if "homed" in self._awaited:
            raise self.fault("has no order that ends homing.")
        if self._awaited:
            self._listen(self.stopping_s())
        if self._awaited:
            raise self.link.no_answer()

    def _listen(self, seconds: float) -> None:
        for line in self.link.listen(seconds):
            if self._awaited and line.endswith(self._awaited[0]):
                del self._awaited[0]
                if not self._awaited:
                    self._steps = self._leg_end
                    return
