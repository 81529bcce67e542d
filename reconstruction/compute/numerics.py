"""These functions solve linear systems, and refuse a calculation that has broken down."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nelu3d.core.errors import Refusal

_TINY = 1e-20  # so that a solve that has converged stands still, and a GPU need never be asked whether it has


@contextmanager
def refusing_breakdown(stage: str) -> Iterator[None]:
    """Turn a numerical error into a `Refusal`. `stage` starts its sentence, as in "Finding the surface"."""
    try:
        yield
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise Refusal(
            f"{stage} broke down numerically ({error}), so there is no result.",
            "Check the photographs and scan again. If they look sound, keep them and report this as a fault.",
        ) from error


def require_finite(what: str, *arrays: np.ndarray) -> None:
    """Raise if any value is not finite. Use it only where NaN does not stand for missing data."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError(f"{what} is not finite")


def conjugate_gradients(
    multiply: Callable[[Any], Any], precondition: Callable[[Any], Any], target: Any, steps: int
) -> Any:
    """Solve multiply(x) = target by preconditioned conjugate gradients, starting from zero."""
    x, direction, residual, last = 0 * target, 0 * target, 1 * target, 1.0
    for _ in range(steps):
        descent = precondition(residual)
        progress = (residual * descent).sum()
        direction *= progress / (last + _TINY)
        direction += descent
        change, last = multiply(direction), progress
        length = progress / ((direction * change).sum() + _TINY)
        x += length * direction
        residual -= length * change
    return x
