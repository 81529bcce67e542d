"""A Numba function that is compiled once on a computer, with help from the other cores."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from nelu3d.reconstruction.compute.kernel_cache import KernelCache

_PATIENCE_S = 10  # with another process that is compiling the same kernel
_WORTH_HELP = 6  # kernels; fewer are compiled before a helper has started


class Kernel(CPUDispatcher):
    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions={"nopython": True, **options})
        stated = {name: sorted(value) if isinstance(value, set) else value for name, value in options.items()}
        self._cache = KernelCache(function, repr(stated))

    def compile(self, signature: tuple) -> Any:
        """Numba calls this when it meets new types of arguments."""
        with global_compiler_lock:
            if not (path := self.missing(signature)):
                return super().compile(signature)
            _call_for_help()
            with _claimed(path, _PATIENCE_S):
                return super().compile(signature)

    def compile_ahead(self, signature: tuple) -> None:
        if path := self.missing(signature):
            with _claimed(path, 0) as alone:
                if alone:
                    super().compile(signature)

    def missing(self, signature: tuple) -> Path | None:
        """The file that would hold it, if there is none yet."""
        path = self._cache.path(signature, self.targetctx)
        return None if path is None or path.exists() else path


def _call_for_help() -> None:
    """What this process has imported, it will probably call."""
    from nelu3d.reconstruction.compute import precompiling
    from nelu3d.reconstruction.compute.kernel_list import listed

    if not precompiling.helping():
        modules = [kernel.py_func.__module__ for kernel, signature in listed(sys.modules) if kernel.missing(signature)]
        if len(modules) >= _WORTH_HELP:
            precompiling.start_helpers(numba.config.NUMBA_NUM_THREADS - 1, set(modules))


@contextmanager
def _claimed(path: Path, patience_s: float) -> Iterator[bool]:
    """Whether no other process is compiling this, after waiting for one that is. It only saves doing the work twice."""
    from filelock import FileLock

    with ExitStack() as held:
        try:
            alone = bool(held.enter_context(FileLock(path.with_suffix(".lock"), patience_s)))
        except (OSError, NotImplementedError):
            alone = False
        yield alone
