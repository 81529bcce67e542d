"""Preconditioned conjugate gradients, on arrays or tensors. SciPy's takes longer to import than a preview takes."""

from collections.abc import Callable
from typing import Any

_TINY = 1e-20  # so that a solve that has converged stands still, and a GPU need never be asked whether it has


def conjugate_gradients(
    multiply: Callable[[Any], Any], precondition: Callable[[Any], Any], target: Any, steps: int
) -> Any:
    """The x for which multiply(x) = target, as nearly as so many steps from zero get."""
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
