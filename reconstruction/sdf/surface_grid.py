"""This multiresolution grid is three-dimensional, but has nodes only around a surface.

A hash table numbers the nodes. It resolves its collisions, since two places that shared a node would share a defect.
Each level is twice as coarse as the last, and is interpolated onto it, so the coarser levels cost almost nothing.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.arrays import Array, Arrays, SparseRows
from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.threads import run_together

_BITS = 21  # of a node's key, for each axis
_MIX = 0x9E3779B97F4A7C15  # Fibonacci hashing


class _Interpolation(NamedTuple):
    """Two sparse matrices interpolate trilinearly from a level's nodes to the points or nodes below it."""

    down: SparseRows
    up: SparseRows  # the transpose


class SurfaceGrid:
    """The grid's values are kept in one vector, the finest level first."""

    def __init__(self, points_mm: np.ndarray, cell_mm: float, levels: int, arrays: Arrays) -> None:
        places = (points_mm - [column.min() for column in points_mm.T]) / np.float32(cell_mm)
        matrices = _interpolate_levels(np.ascontiguousarray(places, np.float32), levels + 1)  # the last only pools
        self._levels = [_Interpolation(*(SparseRows(*map(arrays.put, one)) for one in pair)) for pair in matrices]
        self._ends = [0, *accumulate(len(level.up.starts) - 1 for level in self._levels[:-1])]
        self.arrays, self._multiply = arrays, arrays.multiply

    def split(self, values: Array) -> Sequence[Array]:
        return [values[start:stop] for start, stop in pairwise(self._ends)]

    def evaluate(self, values: Array) -> Array:
        """Sum every level's interpolated values at the points."""
        total: Array = 0
        for level, own in zip(self._levels[-2::-1], self.split(values)[::-1], strict=True):
            total = self._multiply(level.down, total + own)
        return total

    def gather(self, at_points: Array) -> Array:
        """Apply the transpose of `evaluate`."""
        sums = [at_points]
        for level in self._levels[:-1]:
            sums.append(self._multiply(level.up, sums[-1]))
        return self.arrays.join(sums[1:])

    def squared_weights(self, level: int, below: Array) -> Array:
        """Take one step of `gather`, with each weight squared."""
        up = self._levels[level].up
        return self._multiply(up._replace(weights=up.weights**2), below)

    def pool(self, level: int, values: Array) -> Array:
        """Give each node of a level a weighted sum over the nodes around it."""
        coarser = self._levels[level + 1]
        return self._multiply(coarser.down, self._multiply(coarser.up, values))


def _interpolate_levels(places: np.ndarray, count: int) -> list[tuple[tuple, tuple]]:
    """Return the rows of each level's interpolation and of its transpose, the finest first."""
    if not count:
        return []
    *down, nodes = _trilinear(places)
    coarser = partial(_interpolate_levels, nodes / np.float32(2), count - 1)
    rest, up = run_together(coarser, partial(_transposed, *down, len(nodes)))
    return [(tuple(down), up), *rest]


@kernel
def _trilinear(places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a CSR row of weights for each place, and the places of the nodes, which are numbered as they are met."""
    count = len(places)
    starts, columns = np.zeros(count + 1, np.int32), np.empty(8 * count, np.int32)
    weights, keys = np.empty(8 * count, np.float32), np.empty(8 * count, np.int64)
    size = 8 * count + 1
    numbers, nodes, entry = np.zeros(size + 8, np.int32), 0, 0  # from 1, since pages of zeros take no memory
    for n in range(count):
        i, j, k = int(places[n, 0]), int(places[n, 1]), int(places[n, 2])
        a, b, c, one = places[n, 0] - float32(i), places[n, 1] - float32(j), places[n, 2] - float32(k), float32(1)
        for corner in range(8):
            weight = (a if corner & 1 else one - a) * (b if corner & 2 else one - b) * (c if corner & 4 else one - c)
            if weight == 0:
                continue
            key = ((k + (corner >> 2)) << _BITS | j + (corner >> 1 & 1)) << _BITS | i + (corner & 1)
            # Four nodes in a row share a cache line.
            slot = int((uint64(key >> 2) * uint64(_MIX) >> uint64(32)) * uint64(size) >> uint64(32)) + (key & 3)
            while numbers[slot] and keys[numbers[slot] - 1] != key:
                slot = slot + 1 if slot + 1 < len(numbers) else 0
            if not numbers[slot]:
                keys[nodes] = key
                nodes += 1
                numbers[slot] = nodes
            columns[entry], weights[entry] = numbers[slot] - 1, weight
            entry += 1
        starts[n + 1] = entry
    found = np.empty((nodes, 3), np.float32)
    for node in range(nodes):
        for axis in range(3):
            found[node, axis] = keys[node] >> axis * _BITS & (1 << _BITS) - 1
    return starts, columns[:entry], weights[:entry], found


@kernel
def _transposed(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transpose a CSR matrix by a counting sort."""
    ends, rows, sorted_weights = np.zeros(width + 2, np.int32), np.empty_like(columns), np.empty_like(weights)
    for column in columns:
        ends[column + 2] += 1
    for column in range(width):
        ends[column + 2] += ends[column + 1]
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            at = ends[columns[entry] + 1]
            rows[at], sorted_weights[at], ends[columns[entry] + 1] = row, weights[entry], at + 1
    return ends[:-1], rows, sorted_weights
