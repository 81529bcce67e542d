"""These decorators compile kernels with Numba, and `parallel_for` runs them on every core.

Kernels release the GIL and take the range of their work, so plain threads share it out. Unlike Numba's own
`parallel`, that compiles quickly and is safe to call from several threads at once.
"""

import hashlib
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numba.extending

Item = TypeVar("Item")
Made = TypeVar("Made")

# Every fast-math flag but those that would assume away NaN and infinity, which mark missing data.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
# These allocate nothing. Without reference counts, threads that share an array do not fight over its counter.
inlined = numba.njit(forceinline=True, _nrt=False, **_OPTIONS)
# For a formula that kernels, NumPy and torch all use.
portable = numba.extending.register_jitable(forceinline=True, **_OPTIONS)

CORES: int = numba.config.NUMBA_NUM_THREADS
_BYTES_PER_CORE = 1e9
_pool = ThreadPoolExecutor(max(CORES - 1, 1), "kernel")


def kernel(function: Any) -> Any:
    """Compile a function with Numba, once on each computer, and keep it in Numba's cache."""
    # Numba notices changes only in a function's own file. It names the cache after this, which covers the others.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    try:
        return numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # no folder can be written
        return numba.njit(function, nogil=True, **_OPTIONS)


@cache
def _digest(module: str) -> str:
    """Hash a module's source, with that of the modules with compiled functions which it imports."""
    source = Path(getattr(sys.modules.get(module), "__file__", None) or __file__).read_text("utf-8")
    imported = re.findall(r"(?m)^from ([\w.]+) import", source)
    compiled = [name for name in imported if {"kernel", "inlined", "portable"} & set(vars(sys.modules[name]))]
    return hashlib.sha256("".join([source, *map(_digest, compiled)]).encode()).hexdigest()[:8]


def parallel_for(work: Callable[..., None], count: int, *arguments: Any, pieces_per_core: int = 2) -> None:
    """Call `work(start, stop, *arguments)` on ranges that together cover range(count)."""
    pieces = max(min(count, CORES * pieces_per_core), 1)
    parallel_map(lambda piece: work(count * piece // pieces, count * (piece + 1) // pieces, *arguments), range(pieces))


def parallel_map(make: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    """Work like `map`, on every core. The caller takes items too, so calls may nest without a deadlock."""
    waiting, made = deque(enumerate(items)), dict[int, Made]()

    def drain() -> None:
        try:
            while True:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                made[index] = make(item)
        finally:
            waiting.clear()  # after an error, the others stop too

    helpers = [_pool.submit(drain) for _ in range(min(len(waiting), CORES) - 1)]
    try:
        drain()
    finally:
        wait(started := [helper for helper in helpers if not helper.cancel()])
    for helper in started:
        helper.result()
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
