"""Accuracy is scored on every core at once. Time and memory are measured alone, each in a fresh process."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import psutil

from benchmarks.scoring import Score, score
from benchmarks.systems import System
from benchmarks.trials import Trial

_THREAD_LIMITS = "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"
_MAX_WORKERS = 8


@contextmanager
def workers() -> Iterator[ProcessPoolExecutor]:
    """One thread in each, which gets more done than sharing out each small scan."""
    with patch.dict(os.environ, dict.fromkeys(_THREAD_LIMITS, "1")):
        pool = ProcessPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKERS), get_context("spawn"))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


class Scorer:
    """Scores each pair of system and trial once, however many sections ask for it."""

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        self._pool, self._lock = pool, threading.Lock()
        self._asked: dict[tuple[System, Trial], Future[Score]] = {}

    def __call__(self, systems: Iterable[System], trials: Iterable[Trial]) -> list[list[Score]]:
        """A row for each trial, and a column for each system."""
        rows = [[(system, trial) for system in systems] for trial in trials]
        with self._lock:
            for job in (job for row in rows for job in row if job not in self._asked):
                self._asked[job] = self._pool.submit(score, *job)
        return [[self._asked[job].result() for job in row] for row in rows]


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # resident in the whole process

    @classmethod
    def of(cls, work: Callable[[], object]) -> "Cost":
        process, done = psutil.Process(), threading.Event()
        sizes = [process.memory_info().rss]

        def monitor() -> None:
            while not done.wait(0.005):
                sizes.append(process.memory_info().rss)

        threading.Thread(target=monitor, daemon=True).start()
        start = time.perf_counter()
        try:
            work()
        finally:
            done.set()
        return cls(time.perf_counter() - start, max(sizes) / 1e9)

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds < 10 else 0}f} s, {self.peak_gb:.2f} GB"
