"""A stage with a scale, which the user moves by hand when asked."""

import math
import threading
from collections.abc import Callable

from nelu3d.drivers.stage.checks import require_homed, require_within
from nelu3d.profiles.stage import ManualSettings

from nelu3d.core.errors import Cancelled
from nelu3d.core.progress import Progress


class ManualStage:
    def __init__(self, settings: ManualSettings, prompt: Callable[[str], None]) -> None:
        self._settings = settings
        self._prompt = prompt
        self._mark_mm = 0.0
        self._homed = False
        self._stop_asked = threading.Event()

    @property
    def travel_mm(self) -> float:
        return self._settings.travel_mm

    @property
    def homed(self) -> bool:
        return self._homed

    def home(self, progress: Progress) -> None:
        self._ask_for(0.0, from_below=False, progress=progress)

    def move_to(self, position_mm: float, progress: Progress) -> float:
        """Returns the nearest mark that the scale can be set to."""
        require_within(position_mm, self.travel_mm)
        require_homed(self._homed)
        step_mm = self._settings.resolution_mm
        marks = min(round(position_mm / step_mm), math.floor(self.travel_mm / step_mm + 1e-6))
        mark_mm = round(marks * step_mm, 6)
        if mark_mm != self._mark_mm:
            self._ask_for(mark_mm, mark_mm > self._mark_mm, progress)
        return mark_mm

    def position_mm(self) -> float:
        require_homed(self._homed)
        return self._mark_mm

    def stop(self) -> None:
        self._stop_asked.set()

    def close(self) -> None:
        self.stop()

    def _ask_for(self, mark_mm: float, from_below: bool, progress: Progress) -> None:
        progress.check()
        self._stop_asked.clear()
        self._homed = False  # if the prompt is broken off, nobody knows how far the user got
        how = "Move the stage up to" if from_below else "Take the stage back a little too far, then move it up to"
        self._prompt(f"{how} {mark_mm:.10g} mm on its scale. Let go, and wait until the board is still.")
        progress.check()
        if self._stop_asked.is_set():
            raise Cancelled
        self._mark_mm, self._homed = mark_mm, True
