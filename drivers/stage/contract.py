"""What the scanner needs of a linear stage."""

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
