"""The scanner's methods that move the stage, and that mark the ends of its sweep."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.calibrating.calibratable import End


class StageMotion(ABC):
    guard: DeviceGuard

    @abstractmethod
    def edit_profile(self, changes: Mapping[str, Any]) -> None: ...

    def allow_motion(self) -> None:
        """The user agrees that the stage may home and move. This lapses at a device's fault or a calibration's end."""
        self.guard.allow_motion()

    def move_to(self, position_mm: float, progress: Progress | None = None) -> float:
        return self.guard.move_to(position_mm, progress)

    def jog(self, distance_mm: float, progress: Progress | None = None) -> float:
        """Move by this much, or as far as the travel goes. A stage that has not been homed starts from 0."""
        with self.guard.using(progress, "stage") as progress:
            return self.move_to(self._within_travel((self.position_mm() or 0) + distance_mm), progress)

    def position_mm(self) -> float | None:
        """None until the stage has been homed."""
        with self.guard.using(None, "stage"):
            stage = self.guard.devices.stage
            return stage.position_mm() if stage.homed else None

    def set_end(self, end: End, position_mm: float | None = None) -> None:
        """Save one end of the sweep in the profile: by default, where the stage stands."""
        position_mm = self.position_mm() if position_mm is None else position_mm
        if position_mm is None:
            raise Refusal("The stage does not know where it is.", f"Move it to the {end} end first.")
        self.edit_profile({f"sweep.{end}_mm": self._within_travel(round(position_mm, 3))})

    def park(self, progress: Progress | None = None) -> float:
        return self.move_to(self.guard.profile.park_mm, progress)

    def _within_travel(self, position_mm: float) -> float:
        return min(max(position_mm, 0), self.guard.profile.travel_mm)
