"""Kernels are compiled here before they are needed. This module is light to import.

kernels.toml lists the kernels of a usual fit, scan and merge, with their arguments' types. An array is written as
"float32 2 C", or "float32 2 C readonly". A tuple is a list, led by its class if it has a name. The list only saves
time: a kernel that it lacks is compiled when it is first called.
"""

import atexit
import os
import pickle
import pkgutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

LIST = Path(__file__).with_name("kernels.toml")


def compile_all() -> None:
    """Compile on up to four cores, each of which takes about 300 MB, and return when all is done."""
    shares = min(os.cpu_count() or 1, 4)
    helpers = [start_helper(share, shares) for share in range(1, shares)]
    compile_share(0, shares)
    for helper in helpers:
        helper.wait()


@cache
def compile_in_background() -> None:
    """Call this in a process that is about to wait for a person or a rig."""
    with suppress(OSError, psutil.Error):
        psutil.Process(start_helper(0, 1).pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))


def start_helper(share: int, shares: int) -> subprocess.Popen:
    """The helper compiles its share of the list, and ends with this process at the latest."""
    command, quiet = [sys.executable, "-P", "-m", __name__, str(share), str(shares)], subprocess.DEVNULL
    environment = os.environ | {"NUMBA_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment)
    atexit.register(helper.wait)
    atexit.register(helper.kill)
    return helper


def compile_share(share: int, shares: int) -> None:
    """Modules are shared out whole, since their kernels call each other."""
    from numba.core.errors import NumbaError

    listed = tomllib.loads(LIST.read_text())
    modules = list(dict.fromkeys(name.partition(":")[0] for name in listed))[share::shares]
    for name, signatures in listed.items():
        for signature in signatures if name.partition(":")[0] in modules else ():
            with suppress(ImportError, AttributeError, TypeError, NumbaError):  # the list may lag behind the code
                kernel, types = pkgutil.resolve_name(name), tuple(map(_parse_type, signature))
                try:
                    kernel.compile(types)
                except (EOFError, pickle.UnpicklingError):  # a damaged file, which this drops from the cache
                    kernel.recompile()
                    kernel.compile(types)


def _parse_type(spelling: str | list) -> Any:
    from numba import types

    if isinstance(spelling, list):
        named = bool(spelling) and isinstance(spelling[0], str) and ":" in spelling[0]
        parts = [*map(_parse_type, spelling[named:])]
        return types.BaseTuple.from_types(parts, pkgutil.resolve_name(spelling[0]) if named else None)
    name, *shape = spelling.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(scalar, int(shape[0]), shape[1], readonly=len(shape) > 2) if shape else scalar


if __name__ == "__main__":
    compile_share(*map(int, sys.argv[1:]))
