"""Compiling kernels in other processes, before they are needed. Light to import.

Each process works through kernels.toml and skips what another has claimed. That list only saves time: a kernel that
it lacks is compiled when it is first called.
"""

import atexit
import gc
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import psutil

_MOST_HELPERS = 4  # each takes about 300 MB
_helpers: list[subprocess.Popen] = []


def start_helpers(count: int, first: Iterable[str] = ()) -> list[subprocess.Popen]:
    """They compile the kernels of the `first` modules and then all others, and end with this process at the latest."""
    command = [sys.executable, "-P", "-m", __name__, *first]
    quiet = subprocess.DEVNULL
    environment = os.environ | {"NUMBA_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    before = len(_helpers)
    with suppress(OSError):
        for _ in range(min(count, _MOST_HELPERS)):
            _helpers.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment))
    return _helpers[before:]


def helping() -> bool:
    return any(helper.poll() is None for helper in _helpers)


def compile_all() -> None:
    """On every core. It returns when all is compiled."""
    from nelu3d.reconstruction.compute.kernel_list import compile_listed
    from nelu3d.reconstruction.compute.threads import CORES

    helpers = start_helpers(CORES - 1)
    compile_listed()
    for helper in helpers:
        helper.wait()


@cache
def compile_in_background() -> None:
    """For a process that is about to wait for a person or a rig."""
    for helper in start_helpers(1):
        with suppress(psutil.Error):
            psutil.Process(helper.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))


@atexit.register
def _stop_helpers() -> None:
    for helper in _helpers:
        helper.kill()
        helper.wait()


if __name__ == "__main__":
    from nelu3d.reconstruction.compute.kernel_list import compile_listed

    gc.set_threshold(100_000)
    compile_listed(sys.argv[1:])
