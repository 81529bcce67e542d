"""These decorators compile kernels with Numba. A kernel releases the GIL, so `parallel_for` can share out its work.

Call each kernel with one set of types. Numba's cache can confuse two sets that two processes compile at once.
"""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending

# Every fast-math flag but those that would assume away NaN and infinity, which mark missing data.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
# These allocate nothing. Without reference counts, threads that share an array do not fight over its counter.
inlined = numba.njit(forceinline=True, _nrt=False, **_OPTIONS)
# For a formula that kernels, NumPy and torch all use.
portable = numba.extending.register_jitable(forceinline=True, **_OPTIONS)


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
