"""The user moves these stages and turntables by hand when asked, and reads their scale."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable

from nelu3d.core.errors import Cancelled
from nelu3d.core.progress import Progress
from nelu3d.drivers.stage.contract import TURN_DEG, require_homed, require_one_turn, require_within
from nelu3d.profiles.stage import ManualSettings, ManualTableSettings


class _ManualAxis(ABC):
    def __init__(self, device: str, travel: float, resolution: float, prompt: Callable[[str], None]) -> None:
        self._device, self._travel, self._resolution = device, travel, resolution
        self._prompt = prompt
        self._mark = 0.0
        self._stop_asked = threading.Event()
        self.homed = False

    def home(self, progress: Progress) -> None:
        self._ask_for(0.0, from_below=False, progress=progress)

    def stop(self) -> None:
        self._stop_asked.set()

    def close(self) -> None:
        self.stop()

    @abstractmethod
    def _request(self, mark: float, from_below: bool) -> str: ...

    def _position(self) -> float:
        require_homed(self.homed, self._device)
        return self._mark

    def _move(self, position: float, progress: Progress) -> float:
        """Returns the nearest mark that the scale can be set to."""
        marks = min(round(position / self._resolution), math.floor(self._travel / self._resolution + 1e-6))
        mark = round(marks * self._resolution, 6)
        if mark != self._position():
            self._ask_for(mark, mark > self._mark, progress)
        return mark

    def _ask_for(self, mark: float, from_below: bool, progress: Progress) -> None:
        progress.check()
        self._stop_asked.clear()
        self.homed = False  # if the prompt is broken off, nobody knows how far the user got
        self._prompt(self._request(mark, from_below))
        progress.check()
        if self._stop_asked.is_set():
            raise Cancelled
        self._mark, self.homed = mark, True


class ManualStage(_ManualAxis):
    def __init__(self, settings: ManualSettings, prompt: Callable[[str], None]) -> None:
        super().__init__("stage", settings.travel_mm, settings.resolution_mm, prompt)
        self.travel_mm = settings.travel_mm

    def move_to(self, position_mm: float, progress: Progress) -> float:
        require_within(position_mm, self.travel_mm)
        return self._move(position_mm, progress)

    def position_mm(self) -> float:
        return self._position()

    def _request(self, mark: float, from_below: bool) -> str:
        how = "Move the stage up to" if from_below else "Take the stage back a little too far, then move it up to"
        return f"{how} {mark:.10g} mm on its scale. Let go, and wait until the board is still."


class ManualTurntable(_ManualAxis):
    keeps_zero = True  # the user sets it to its mark

    def __init__(self, settings: ManualTableSettings, prompt: Callable[[str], None]) -> None:
        super().__init__("turntable", TURN_DEG, settings.resolution_deg, prompt)

    def turn_to(self, angle_deg: float, progress: Progress) -> float:
        require_one_turn(angle_deg)
        return self._move(angle_deg, progress)

    def angle_deg(self) -> float:
        return self._position()

    def _request(self, mark: float, from_below: bool) -> str:
        return f"Turn the table to {mark:.10g} degrees without touching the part. Then take your hands out of view."
