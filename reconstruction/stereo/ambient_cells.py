"""The ambient light that no source explains is fitted cell by cell, as a share of grey and an offset per channel."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numba import float32

from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.compute.numerics import conjugate_gradients, require_finite
from nelu3d.reconstruction.image_formation.ambient import CELL
from nelu3d.threads import CORES, parallel_for, parallel_map

_FIRST_SHARE = 0.1  # of bounced light, assumed before the first fit
# Each prior sigma is a floor, and an amount for each unit of bounced light. A step is the change between two cells.
_SHARE_STEP, _ADDED_STEP, _ADDED_SIGMA = (0.003, 0.25), (0.0003, 0.012), (0.01, 2.0)
_STEP_PER_STRIPES = 0.2  # of an offset, since the traced stripes are never quite right
_EDGE_KEEPING = 0.3  # a step or an offset that the last fit showed may be larger in the next


class Pixels(NamedTuple):
    """The first four maps are (height, width, k), and the rest (height, width)."""

    direct: np.ndarray
    jacobian: np.ndarray  # for one sigma of the pixel's own depth
    left: np.ndarray  # of the colour, once the sources are taken out
    precision: np.ndarray
    gain_variance: np.ndarray
    robust_weight: np.ndarray
    bounced: np.ndarray  # as last fitted
    share_sigma: np.ndarray


def fit_cells(
    pixels: Pixels, grey: np.ndarray, overall: np.ndarray, stripes: np.ndarray, previous: np.ndarray
) -> np.ndarray:
    """Fit the cells (rows, columns, 1 + k). The more light has bounced, the more freely they may vary.

    `overall` is the bounced share that the sources gave each pixel, and `stripes` the size of the traced ones.
    """
    rows, columns, size = previous.shape
    normal, target = np.zeros((rows, columns, size, size), np.float32), np.zeros((rows, columns, size), np.float32)
    parallel_for(_cell_equations, rows, pixels, grey, normal, target)
    bounced = np.abs(cv2.blur(previous[..., 0], (3, 3)) + cv2.resize(overall, (columns, rows)))[..., None]
    if not previous.any():
        bounced[:] = _FIRST_SHARE
    is_share = np.arange(previous.shape[2]) == 0
    share_step, added_step, added_sigma = (a + b * bounced for a, b in (_SHARE_STEP, _ADDED_STEP, _ADDED_SIGMA))
    added_step = added_step + _STEP_PER_STRIPES * cv2.resize(stripes, (columns, rows))[..., None]
    edges = _EDGE_KEEPING * cv2.morphologyEx(previous, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    step_variance = np.where(is_share, share_step, added_step) ** 2 + edges**2
    step_variance[cv2.dilate((normal[..., 1, 1] > 0).view(np.uint8), None) == 0] = np.inf
    pull = np.where(is_share, np.float32(1), (added_sigma + 10 * _EDGE_KEEPING * np.abs(previous)) ** -2)
    return solve_smooth_field(normal, target, pull, step_variance, previous)


@kernel
def _cell_equations(
    start: int, stop: int, pixels: Pixels, grey: np.ndarray, normal: np.ndarray, target: np.ndarray
) -> None:
    """Build each cell's normal equations, with each pixel's own gain, depth and share eliminated."""
    direct, jacobian, left, precision, gain_variance, robust_weight, bounced, share_sigma = pixels
    height, width, channels = direct.shape
    # Everything is divided by the noise. `own` is made orthonormal as in `project_onto_nuisances`.
    own, root = np.empty((3, channels), np.float32), np.empty(channels, np.float32)
    towards, residual = np.empty(channels, np.float32), np.empty(channels, np.float32)
    overlaps = np.empty(channels + 1, np.float32)
    for y in range(start * CELL, min(stop * CELL, height)):
        for x in range(width):
            row, column, pixel_weight = y // CELL, x // CELL, robust_weight[y, x]
            if not pixel_weight > 0:
                continue
            gain_sigma = np.sqrt(gain_variance[y, x])
            for j in range(channels):
                root[j] = np.sqrt(precision[y, x, j])
                towards[j], residual[j] = root[j] * (grey[j] - direct[y, x, j]), root[j] * left[y, x, j]
                own[0, j] = gain_sigma * (root[j] * direct[y, x, j] + bounced[y, x] * towards[j])
                own[1, j], own[2, j] = root[j] * jacobian[y, x, j], share_sigma[y, x] * towards[j]
                normal[row, column, 0, 0] += pixel_weight * towards[j] * towards[j]
                normal[row, column, 0, j + 1] += pixel_weight * towards[j] * root[j]
                normal[row, column, j + 1, 0] += pixel_weight * towards[j] * root[j]
                normal[row, column, j + 1, j + 1] += pixel_weight * root[j] * root[j]
                target[row, column, 0] += pixel_weight * towards[j] * residual[j]
                target[row, column, j + 1] += pixel_weight * root[j] * residual[j]
            for m in range(3):
                squared = float32(1) + _dot(own[m], own[m])
                for earlier in range(m):
                    overlaps[earlier] = _dot(own[m], own[earlier])
                for earlier in range(m):
                    squared -= overlaps[earlier] ** 2
                    for j in range(channels):
                        own[m, j] -= overlaps[earlier] * own[earlier, j]
                scale = float32(1) / np.sqrt(max(squared, float32(1)))
                for j in range(channels):
                    own[m, j] *= scale
                    overlaps[j + 1] = own[m, j] * root[j]
                overlaps[0], explained = _dot(own[m], towards), _dot(own[m], residual)
                for i in range(channels + 1):
                    for j in range(channels + 1):
                        normal[row, column, i, j] -= pixel_weight * overlaps[i] * overlaps[j]
                    target[row, column, i] -= pixel_weight * overlaps[i] * explained


@inlined
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = float32(0)
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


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
    inverses, none = np.concatenate(parallel_map(np.linalg.inv, np.array_split(blocks, CORES))), np.zeros_like(right)
    multiply, precondition = partial(_multiply, blocks, right, below), partial(_multiply, inverses, none, none)
    change = conjugate_gradients(multiply, precondition, target - multiply(start), steps=40)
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
