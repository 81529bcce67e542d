"""This is what the scanner needs of a linear stage, and of a turntable."""

from typing import Protocol

from nelu3d.core.errors import DeviceError
from nelu3d.core.progress import Progress

TURN_DEG = 360.0


class Stage(Protocol):
    """Opening a stage moves nothing. Positions run from 0 to `travel_mm`, and every failure is a `DeviceError`.

    A move that is cancelled, interrupted or fails stops the stage before it raises.
    """

    @property
    def travel_mm(self) -> float: ...

    @property
    def homed(self) -> bool: ...

    def home(self, progress: Progress) -> None: ...

    def move_to(self, position_mm: float, progress: Progress) -> float:
        """Approach from below, settle, and return the position read back. A move out of the travel is refused."""

    def position_mm(self) -> float: ...

    def stop(self) -> None:
        """Halt at once. This is safe from any thread, in mid-move or at rest."""

    def close(self) -> None: ...


class Turntable(Protocol):
    """A turntable keeps every promise of a `Stage`, with angles from 0 to 360 degrees.

    Nothing says which way the angles count, or that the table did not slip.
    """

    @property
    def homed(self) -> bool: ...

    @property
    def keeps_zero(self) -> bool:
        """Return whether homing finds the same angle 0 every time. If not, 0 is wherever the table stood."""

    def home(self, progress: Progress) -> None: ...

    def turn_to(self, angle_deg: float, progress: Progress) -> float:
        """Approach from below, settle, and return the angle read back. It never turns through 0, so no cable winds."""

    def angle_deg(self) -> float: ...

    def stop(self) -> None:
        """Halt at once. This is safe from any thread, in mid-turn or at rest."""

    def close(self) -> None: ...


def require_homed(homed: bool, device: str = "stage") -> None:
    if not homed:
        raise DeviceError(f"The {device} does not know where it is.", "Home it first.")


def require_within(position_mm: float, travel_mm: float) -> None:
    if not -1e-6 <= position_mm <= travel_mm + 1e-6:
        raise DeviceError(
            f"{position_mm:g} mm is outside the stage's travel of 0 to {travel_mm:g} mm.",
            "Shorten the sweep, or correct travel_mm in the profile.",
        )


def require_one_turn(angle_deg: float) -> None:
    if not -1e-6 <= angle_deg <= TURN_DEG + 1e-6:
        raise DeviceError(f"The turntable cannot go to {angle_deg:g} degrees.", "Choose an angle from 0 to 360.")
