"""Progress is reported as events that any front end can show. Any thread can cancel."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import length_hint
from typing import TypeVar

from nelu3d.core.errors import Cancelled

Item = TypeVar("Item")


@dataclass(frozen=True)
class Step:
    task: str
    done: int
    total: int


class Progress:
    """Every long run is handed one of these. Each report is also a point at which the run can be cancelled."""

    def __init__(self, listener: Callable[[Step], None] | None = None) -> None:
        self._listener = listener
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        self._cancelled.wait(seconds)
        self.check()

    def report(self, task: str, done: int, total: int) -> None:
        self.check()
        if self._listener:
            self._listener(Step(task, done, total))

    def without(self, task: str) -> "Progress":
        """Return the progress for an inner run, which is cancelled with this one and hides that task's reports."""
        inner = Progress(lambda step: None if step.task == task else self.report(step.task, step.done, step.total))
        inner._cancelled = self._cancelled
        return inner

    def track(self, task: str, items: Iterable[Item], count: int | None = None) -> Iterator[Item]:
        """`count` is for items that are made as they are needed."""
        total = length_hint(items) if count is None else count
        self.report(task, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self.report(task, done, total)
