"""kernels.toml: the kernels of a usual fit, scan and merge in the order of their use, with their arguments' types.

An array is written as "float32 2 C", or "float32 2 C readonly". A tuple is a list, led by its class if it has a name.
"""

import itertools
import pkgutil
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import types
from numba.core.errors import NumbaError

LIST = Path(__file__).with_name("kernels.toml")


def listed(modules: Collection[str] | None = None) -> Iterator[tuple[Any, tuple]]:
    """Each kernel of these modules, or of all, with each of its signatures."""
    for name, signatures in tomllib.loads(LIST.read_text()).items():
        if modules is None or name.partition(":")[0] in modules:
            with suppress(ImportError, AttributeError, TypeError):  # the list may lag behind the code
                for signature in signatures:
                    yield pkgutil.resolve_name(name), tuple(map(_typed, signature))


def compile_listed(first: Collection[str] = ()) -> None:
    """The kernels of the `first` modules come first, backwards: the process that awaits them starts at their front."""
    for kernel, signature in itertools.chain(reversed([*listed(first)]), listed()):
        with suppress(NumbaError, TypeError):
            kernel.compile_ahead(signature)


def spelled(kind: types.Type) -> str | list:
    if isinstance(kind, types.Array):
        return f"{spelled(kind.dtype)} {kind.ndim} {kind.layout}{'' if kind.mutable else ' readonly'}"
    if isinstance(kind, types.BaseNamedTuple):
        return [f"{kind.instance_class.__module__}:{kind.instance_class.__name__}", *map(spelled, kind)]
    return [*map(spelled, kind)] if isinstance(kind, types.BaseTuple) else str(kind)


def _typed(spelling: str | list) -> types.Type:
    if isinstance(spelling, list):
        named = bool(spelling) and isinstance(spelling[0], str) and ":" in spelling[0]
        parts = [*map(_typed, spelling[named:])]
        return types.BaseTuple.from_types(parts, pkgutil.resolve_name(spelling[0]) if named else None)
    name, *shape = spelling.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(scalar, int(shape[0]), shape[1], readonly=len(shape) > 2) if shape else scalar
