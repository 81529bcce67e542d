"""What `MotorStage` needs of one maker's protocol."""

from abc import ABC, abstractmethod
from typing import Generic

from nelu3d.drivers.serial_link import Message, SerialLink

from nelu3d.core.errors import DeviceError


class Controller(ABC, Generic[Message]):
    """Positions are millimetres that grow away from home; where their zero lies is the controller's own affair.

    No method waits for a move to end. Only `brake` is called from a second thread.
    """

    link: SerialLink[Message]
    speed_mm_s: float  # what the stage will really do, which may be less than was asked
    ramp_s: float = 0.0  # the time that a move loses to speeding up and slowing down
    homing_s: float  # the longest that homing should take

    @abstractmethod
    def connect(self) -> None:
        """Check what is on the port against the profile, and end any move that a killed program left running."""

    def before_homing(self) -> None:
        """Ask of the user whatever homing needs. No lock is held, so a window may call `stop` meanwhile."""

    @abstractmethod
    def start_homing(self) -> None: ...

    @abstractmethod
    def start_move(self, position_mm: float) -> None: ...

    @abstractmethod
    def busy(self) -> bool:
        """Whether the homing or move that was started is still under way. Raises if it has failed."""

    @abstractmethod
    def position_mm(self) -> float:
        """Raises if the controller has lost its reference."""

    @abstractmethod
    def brake(self) -> None:
        """Send the order to stop, and read nothing."""

    @abstractmethod
    def halt(self) -> None:
        """Brake, wait until the carriage is at rest, and leave the controller ready for another order."""

    def fault(self, what: str) -> DeviceError:
        return DeviceError(f"{self.link.label} {what}")

    def was_reset(self) -> DeviceError:
        return self.fault("was reset and has lost its position. Check its power supply, then home it again.")

    def require_travel(self, wanted_mm: float, limit_mm: float) -> None:
        if wanted_mm > limit_mm + 1e-3:
            raise self.fault(f"can travel {limit_mm:.3f} mm, but the profile says {wanted_mm:g} mm. Lower travel_mm.")

    def stopping_s(self) -> float:
        return self.ramp_s + 3.0
