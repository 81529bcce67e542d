"""Work that runs off the window's thread, one job after another."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from nelu3d.core.errors import Cancelled
from nelu3d.core.progress import Progress, Step


class Job:
    def __init__(self, title: str) -> None:
        self.title = title
        self.progress = Progress(self._heard)
        self.step: Step | None = None
        self.seconds_left: float | None = None
        self.begun = self.cancelled = False
        self._first = (0.0, 0)  # when the present task was first heard of, and how much was done by then

    def cancel(self) -> None:
        self.cancelled = True
        self.progress.cancel()

    @property
    def share(self) -> float:
        return self.step.done / max(self.step.total, 1) if self.step else 0

    @property
    def doing(self) -> str:
        if self.cancelled or not self.step:
            return "Stopping" if self.cancelled else "Working" if self.begun else "Waiting its turn"
        if not (left := self.seconds_left):
            return self.step.task
        return f"{self.step.task}, {f'{left / 60:.0f} min' if left > 100 else f'{left + 0.5:.0f} s'} left"

    def _heard(self, step: Step) -> None:
        if self.step is None or step.task != self.step.task or step.done < self.step.done:
            self._first, self.seconds_left = (time.monotonic(), step.done), None
        elif step.done > self.step.done:
            since, done_then = self._first
            self.seconds_left = (time.monotonic() - since) / (step.done - done_then) * (step.total - step.done)
        self.step = step


class Worker:
    """Its jobs are started, and their outcomes delivered, on the window's thread."""

    def __init__(self, post: Callable[[Callable[[], object]], None], fail: Callable[[Exception], None]) -> None:
        self.jobs: list[Job] = []
        self._post, self._fail = post, fail
        self._thread = ThreadPoolExecutor(1)

    def start(
        self,
        title: str,
        work: Callable[[Progress], Any],
        done: Callable[[Any], object] | None = None,
        failed: Callable[[Exception], None] | None = None,
    ) -> Job:
        job = Job(title)

        def finish(deliver: Callable[[Any], object] | None, outcome: object) -> None:
            self.jobs.remove(job)
            if deliver:
                deliver(outcome)

        def run() -> None:
            try:
                job.begun = True
                job.progress.check()
                self._post(partial(finish, done, work(job.progress)))
            except Cancelled:
                self._post(partial(finish, None, None))
            except Exception as error:
                self._post(partial(finish, failed or self._fail, error))

        self.jobs.append(job)
        self._thread.submit(run)
        return job

    def running(self, job: Job | None) -> Job | None:
        return job if job in self.jobs else None

    def cancel_all(self) -> None:
        for job in self.jobs:
            job.cancel()
