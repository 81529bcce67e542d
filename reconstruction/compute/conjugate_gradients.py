"""Preconditioned conjugate gradients on float32 arrays. SciPy's takes longer to import than a preview takes."""

from collections.abc import Callable

import numpy as np

from nelu3d.reconstruction.compute.arithmetic import require_finite
from nelu3d.reconstruction.compute.threads import kernel

Linear = Callable[[np.ndarray], np.ndarray]
_CONVERGED = 1e-3  # squared sigmas


def conjugate_gradients(
    multiply: Linear, precondition: Linear, target: np.ndarray, start: np.ndarray, steps: int
) -> np.ndarray:
    """The x for which multiply(x) = target, as nearly as so many steps get."""
    x = start.copy()
    residual, direction, last = target - multiply(x), np.zeros_like(x), 1.0
    for _ in range(steps):
        descent = precondition(residual)
        progress = _dot(residual, descent)
        require_finite("a least-squares step", np.array(progress))
        if progress <= _CONVERGED:
            break
        _mix(direction, progress / last, descent, 1.0)
        change, last = multiply(direction), progress
        length = progress / _dot(direction, change)
        _mix(x, 1.0, direction, length)
        _mix(residual, 1.0, change, -length)
    return x


@kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    a, b, total = first.ravel(), second.ravel(), 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@kernel
def _mix(target: np.ndarray, kept: float, source: np.ndarray, added: float) -> None:
    a, b, keep, add = target.reshape(-1), source.ravel(), np.float32(kept), np.float32(added)
    for n in range(len(a)):
        a[n] = keep * a[n] + add * b[n]
