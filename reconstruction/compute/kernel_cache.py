"""Keeping compiled kernels, in the folders that Numba chooses. It differs from Numba's own cache in three ways.

A kernel is stale when anything that it calls or reads has changed, even in another file. Each version is a file with
no index, so processes can compile side by side. And loading one does not start Numba's compiler, which takes longer
than a preview's search.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class KernelCache(NullCache):
    def __init__(self, function: FunctionType, options: str) -> None:
        self._function, self._options = function, options

    def load_overload(self, signature: tuple, context: Any) -> Any:
        """None if it has to be compiled."""
        if (path := self.path(signature, context)) is None:
            return None
        try:
            stored = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        rtsys.initialize(context)
        return self._storage.rebuild(context, stored)

    def save_overload(self, signature: tuple, compiled: Any) -> None:
        path = self.path(signature, compiled.target_context)
        if path is None or not self._storage.check_cachable(compiled):
            return
        with suppress(OSError):  # a full disk only costs compiling again
            for other in path.parent.glob(f"{self._name}-*"):
                if not other.name.startswith(f"{self._name}-{self._version}"):
                    other.unlink(missing_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
            draft.write_bytes(dumps(self._storage.reduce(compiled)))
            draft.replace(path)

    def path(self, signature: tuple, context: Any) -> Path | None:
        """None if there is no folder that can be written."""
        if self._storage is None:
            return None
        variant = _digest(str(signature), str(context.codegen().magic_tuple()), sys.version)
        return Path(self._storage.locator.get_cache_path(), f"{self._name}-{self._version}-{variant}.kernel")

    @cached_property
    def _storage(self) -> Any:
        with suppress(RuntimeError):
            return CompileResultCacheImpl(self._function)

    @cached_property
    def _name(self) -> str:
        return f"{Path(self._function.__code__.co_filename).stem}.{self._function.__name__}"

    @cached_property
    def _version(self) -> str:
        return _digest(self._options, numba.__version__, np.__version__, *_ingredients(self._function))


def _ingredients(function: Callable) -> Iterator[str | bytes]:
    """The source of a function and of those that it calls, and the constants that they read.

    The bytecode counts too, since an upgrade may have replaced the source of a program that is still running.
    """
    yield Path(function.__code__.co_filename).read_bytes()
    for code in _codes(function.__code__):
        yield code.co_code
        yield repr([code.co_names, *(value for value in code.co_consts if not isinstance(value, CodeType))])
    for name in (name for code in _codes(function.__code__) for name in code.co_names):
        value = function.__globals__.get(name)
        value = getattr(value, "py_func", value)
        if isinstance(value, FunctionType):
            yield from _ingredients(value) if value is not function else ()
        elif isinstance(value, np.ndarray):
            yield value.tobytes()
        elif not isinstance(value, ModuleType):
            yield repr(value)


def _codes(code: CodeType) -> list[CodeType]:
    """With those of its comprehensions and inner functions."""
    return [code, *(part for inner in code.co_consts if isinstance(inner, CodeType) for part in _codes(inner))]


def _digest(*parts: str | bytes) -> str:
    joined = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:12]
