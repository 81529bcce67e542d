"""Least squares for a small vector in each cell of a grid, tied to its neighbours."""

from functools import partial

import numpy as np

from nelu3d.reconstruction.compute.arithmetic import require_finite
from nelu3d.reconstruction.compute.conjugate_gradients import conjugate_gradients
from nelu3d.reconstruction.compute.threads import kernel

_STEPS = 40


def solve_smooth_field(
    normal: np.ndarray, target: np.ndarray, pull: np.ndarray, step_variance: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Minimise x' normal x - 2 x' target + pull x^2 + (x - neighbour's x)^2 / step_variance.

    `normal` is (rows, columns, n, n); the rest are (rows, columns, n).
    """
    right, below = np.zeros((2, *target.shape), np.float32)
    right[:, :-1] = 2 / (step_variance[:, 1:] + step_variance[:, :-1])
    below[:-1] = 2 / (step_variance[1:] + step_variance[:-1])
    diagonal = pull + right + below + np.roll(right, 1, 1) + np.roll(below, 1, 0)
    blocks = normal + diagonal[..., None] * np.eye(target.shape[2], dtype=np.float32)
    inverses, none = np.linalg.inv(blocks), np.zeros_like(right)
    multiply, precondition = partial(_multiply, blocks, right, below), partial(_multiply, inverses, none, none)
    change = conjugate_gradients(multiply, precondition, target - multiply(start), _STEPS)
    require_finite("a least-squares step", change)
    return start + change


@kernel
def _multiply(blocks: np.ndarray, right: np.ndarray, below: np.ndarray, x: np.ndarray) -> np.ndarray:
    rows, columns, size = x.shape
    out = np.empty_like(x)
    for row in range(rows):
        up, down = max(row - 1, 0), min(row + 1, rows - 1)
        for column in range(columns):
            before, after = max(column - 1, 0), min(column + 1, columns - 1)
            for i in range(size):
                # The links of the last row and column are zero, and index -1 finds those for the first.
                total = -right[row, column, i] * x[row, after, i] - right[row, column - 1, i] * x[row, before, i]
                total -= below[row, column, i] * x[down, column, i] + below[row - 1, column, i] * x[up, column, i]
                for j in range(size):
                    total += blocks[row, column, i, j] * x[row, column, j]
                out[row, column, i] = total
    return out
