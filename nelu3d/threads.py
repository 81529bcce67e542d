"""These functions share work among the cores with plain threads, which suits work that releases the GIL.

Unlike Numba's own `parallel`, they need no compiling, may nest, and are safe to call from several threads at once.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")

_ALLOWED_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CORES = int(os.environ.get("NUMBA_NUM_THREADS") or _ALLOWED_CORES)
_BYTES_PER_CORE = 1e9
_pool = ThreadPoolExecutor(max(CORES - 1, 1), "kernel")


def parallel_for(work: Callable[..., None], count: int, *arguments: Any, pieces_per_core: int = 2) -> None:
    """Call `work(start, stop, *arguments)` on ranges that together cover range(count)."""
    pieces = max(min(count, CORES * pieces_per_core), 1)
    parallel_map(lambda piece: work(count * piece // pieces, count * (piece + 1) // pieces, *arguments), range(pieces))


def parallel_map(make: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    """Work like `map`, on every core. The caller takes items too, so calls may nest without a deadlock."""
    waiting, made, errors = deque(enumerate(items)), dict[int, Made](), dict[int, BaseException]()

    def drain() -> None:
        while not errors:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                made[index] = make(item)
            except BaseException as error:
                errors[index] = error

    helpers = [_pool.submit(drain) for _ in range(min(len(waiting), CORES) - 1)]
    try:
        drain()
    finally:
        waiting.clear()
        wait([helper for helper in helpers if not helper.cancel()])
    if errors:  # Ctrl-C, or else the first item's, whichever thread was quicker
        raise errors.pop(min(errors, key=lambda index: (isinstance(errors[index], Exception), index)))
    return [made[index] for index in range(len(made))]


def run_together(*jobs: Callable[[], Any]) -> list[Any]:
    return parallel_map(lambda job: job(), jobs)


def count_at_once(bytes_each: float) -> int:
    """Choose how many large jobs to run at once: one for each core, as far as the memory allows."""
    import psutil

    room = min(CORES * _BYTES_PER_CORE, psutil.virtual_memory().available / 2)
    return max(min(int(room / bytes_each), CORES), 1)


def read_ahead(make: Callable[[Item], Made], items: Iterable[Item], ahead: int = CORES) -> Iterator[Made]:
    """Work like `map`, but make the next `ahead` results in the background."""
    with ThreadPoolExecutor(ahead, "reader") as pool:
        pending: deque[Future[Made]] = deque()
        for item in items:
            pending.append(pool.submit(make, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
