"""What `MotorAxis` needs of one maker's protocol."""

from abc import ABC, abstractmethod
from typing import Generic

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.serial_link import Message, SerialLink
from nelu3d.drivers.stage.axis import Axis


class Controller(ABC, Generic[Message]):
    """Positions are in the axis's unit and grow away from home; where their zero lies is the controller's own affair.

    No method waits for a move to end. Only `brake` is called from a second thread.
    """

    axis: Axis
    link: SerialLink[Message]
    speed: float  # what the motor will really do, which may be less than was asked
    ramp_s: float = 0.0  # the time that a move loses to speeding up and slowing down
    homing_s: float  # the longest that homing should take
    step: float = 0.0  # of the motor, where that can be coarser than the axis's tolerance
    finds_home = True  # False if homing only takes the present position for home

    @abstractmethod
    def connect(self) -> None:
        """Check what is on the port against the profile, and end any move that a killed program left running."""

    @abstractmethod
    def start_homing(self) -> None: ...

    @abstractmethod
    def start_move(self, position: float) -> None: ...

    @abstractmethod
    def busy(self) -> bool:
        """Whether the homing or move that was started is still under way. Raises if it has failed."""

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
        return self.fault("ignores the order to stop", "Cut its power.")

    def require_travel(self, limit: float) -> None:
        if self.axis.travel > limit + 1e-3:
            raise self.fault(
                f"can travel {limit:.3f} {self.axis.unit}, but {self.axis.travel:g} {self.axis.unit} are needed",
                "Widen its soft limits, or turn them off." if self.axis.is_rotary else "Lower travel_mm.",
            )

    def stopping_s(self) -> float:
        return self.ramp_s + 3.0
