"""This is what `MotorAxis` needs of each maker's protocol."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.serial_link import Message, SerialLink
from nelu3d.drivers.stage.contract import TURN_DEG
from nelu3d.profiles.stage import MotorStageSettings, MotorTableSettings


@dataclass(frozen=True)
class Axis:
    """An axis has its own unit: a stage's millimetres or a turntable's degrees."""

    device: str  # what messages call it
    unit: str
    speed_key: str  # in the profile
    travel: float  # from home, with the run-up
    speed: float  # in units per second
    approach: float
    tolerance: float
    settle_s: float

    @classmethod
    def of(cls, settings: MotorStageSettings | MotorTableSettings) -> "Axis":
        if isinstance(settings, MotorStageSettings):
            motion = settings.travel_mm, settings.speed_mm_s, settings.approach_mm, settings.tolerance_mm
            return cls("stage", "mm", "speed_mm_s", *motion, settings.settle_s)
        motion = TURN_DEG + settings.approach_deg, settings.speed_deg_s, settings.approach_deg, settings.tolerance_deg
        return cls("turntable", "degrees", "speed_deg_s", *motion, settings.settle_s)


class Controller(ABC, Generic[Message]):
    """Positions are in the axis's unit and grow away from home. The controller chooses where their zero lies.

    No method waits for a move to end. Only `brake` is called from a second thread.
    """

    axis: Axis
    link: SerialLink[Message]
    speed: float  # what the motor will really do, which may be less than was asked
    ramp_s: float = 0.0  # the time that a move loses to speeding up and slowing down
    homing_s: float  # the longest that homing should take
    step: float = 0.0  # of the motor, where that can be coarser than the axis's tolerance
    finds_home = True  # False if homing only takes the present position for home
    is_locked = False  # True if homing will lift an alarm without finding a switch, which the user must allow

    @abstractmethod
    def connect(self) -> None:
        """Check what is on the port against the profile, and end any move that a killed program left running."""

    @abstractmethod
    def start_homing(self) -> None: ...

    @abstractmethod
    def start_move(self, position: float) -> None: ...

    @abstractmethod
    def busy(self) -> bool:
        """Return whether the homing or move that was started is still under way. Raises if it has failed."""

    @abstractmethod
    def position(self) -> float:
        """Raises if the controller has lost its reference."""

    @abstractmethod
    def brake(self) -> None:
        """Send the order to stop, and read nothing."""

    @abstractmethod
    def halt(self) -> None:
        """Brake, wait until the motor is at rest, and leave the controller ready for another order."""

    def close(self) -> None:
        self.link.close()

    def fault(self, what: str, remedy: str) -> DeviceError:
        return DeviceError(f"{self.link.label} {what}.", remedy)

    def was_reset(self) -> DeviceError:
        return self.fault("was reset and has lost its position", "Check its power supply, then home it again.")

    def ignores_stop(self) -> DeviceError:
        return self.fault("ignores the command to stop", "Cut its power.")

    def require_travel(self, limit: float) -> None:
        if self.axis.travel > limit + 1e-3:
            is_rotary = self.axis.device == "turntable"
            raise self.fault(
                f"can travel {limit:.3f} {self.axis.unit}, but {self.axis.travel:g} {self.axis.unit} are needed",
                "Widen its soft limits, or turn them off." if is_rotary else "Lower travel_mm.",
            )

    def stopping_s(self) -> float:
        return self.ramp_s + 3.0
