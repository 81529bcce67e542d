"""What the scanner needs of a linear stage, and of a turntable."""

from typing import Protocol

from nelu3d.core.progress import Progress


class Stage(Protocol):
    """An open stage. Opening moves nothing. Positions run from 0 to `travel_mm`; every failure is a `DeviceError`.

    A move that is cancelled, interrupted or fails stops the stage before it raises.
    """

    @property
    def travel_mm(self) -> float: ...

    @property
    def homed(self) -> bool: ...

    def home(self, progress: Progress) -> None: ...

    def move_to(self, position_mm: float, progress: Progress) -> float:
        """Approach from below, settle, and return the position read back. Refuses to leave the travel."""

    def position_mm(self) -> float: ...

    def stop(self) -> None:
        """Halt at once. Safe from any thread, in mid-move or at rest."""

    def close(self) -> None: ...


class Turntable(Protocol):
    """An open turntable. It keeps every promise of a `Stage`, with angles from 0 to 360 degrees.

    Nothing says which way the angles count, or that the table did not slip.
    """

    @property
    def homed(self) -> bool: ...

    @property
    def keeps_zero(self) -> bool:
        """Whether homing finds the same angle 0 every time. If not, 0 is wherever the table stood."""

    def home(self, progress: Progress) -> None: ...

    def turn_to(self, angle_deg: float, progress: Progress) -> float:
        """Approach from below, settle, and return the angle read back. It never turns through 0, so no cable winds."""

    def angle_deg(self) -> float: ...

    def stop(self) -> None:
        """Halt at once. Safe from any thread, in mid-turn or at rest."""

    def close(self) -> None: ...
