"""Acquisition reads the time from a `Clock`, so that a simulated rig can wait without sleeping."""

import time
from typing import Protocol

from nelu3d.core.progress import Progress


class Clock(Protocol):
    def now(self) -> float:
        """Return seconds since some fixed moment. It never runs backwards."""

    def sleep(self, seconds: float, progress: Progress | None = None) -> None:
        """Wait, or raise `Cancelled` as soon as `progress` is cancelled. A negative wait is no wait."""


class RealClock:
    def now(self) -> float:
        return time.perf_counter()  # monotonic() ticks only every 16 ms on Windows

    def sleep(self, seconds: float, progress: Progress | None = None) -> None:
        (progress.sleep if progress else time.sleep)(max(seconds, 0))


class SimulatedClock:
    """Time passes only when someone sleeps."""

    def __init__(self) -> None:
        self._now_s = 0.0

    def now(self) -> float:
        return self._now_s

    def sleep(self, seconds: float, progress: Progress | None = None) -> None:
        if progress:
            progress.check()
        self._now_s += max(seconds, 0)
