"""A hash grid's levels are laid out here as in tiny-cuda-nn, with the kernels that read and train it on a CPU.

`axes`, `features` and `rows` are tuples of which only the length matters. A length is part of a tuple's type, so
each shape of grid compiles to its own unrolled, vectorised loops.

`levels` has a row (scale, resolution, entries, offset, hashed) for each level. `encoded` is
(rows, points, levels * features): the values, then any derivatives along each axis.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import float32, uint32, uint64

from nelu3d.reconstruction.compute.kernels import inlined, kernel

PRIMES = (1, 2654435761, 805459861)


@dataclass(frozen=True)
class GridShape:
    """Each level is twice as fine as the last. Points lie in [0, 1], and at most at `reach` on the last axis.

    A dense level stores only the leading entries, those that such points can touch.
    """

    axes: int
    levels: int
    features: int
    base: int
    log2_entries: int
    reach: float = 1.0

    @property
    def finest_scale(self) -> int:
        return self.base * 2 ** (self.levels - 1) - 1

    @property
    def width(self) -> int:
        return self.levels * self.features

    @cached_property
    def level_rows(self) -> np.ndarray:
        """Return (scale, resolution, stored entries, offset, hashed) for each level."""
        rows, offset = [], 0
        for level in range(self.levels):
            resolution = self.base * 2**level
            hashed = resolution**self.axes > 2**self.log2_entries
            entries = self.full_entries(resolution)
            if not hashed:
                slices = math.floor(self.reach * (resolution - 1) + 0.5) + 3
                entries = min(entries, slices * resolution ** (self.axes - 1))
            rows.append((resolution - 1, resolution, entries, offset, hashed))
            offset += entries
        return np.array(rows, np.int64)

    def full_entries(self, resolution: int) -> int:
        return min(math.ceil(resolution**self.axes / 8) * 8, 2**self.log2_entries)


@inlined
def _cell(points: np.ndarray, point: int, axes: tuple, scale: float) -> tuple:
    """Return the lowest corner of the cell around a point, and the point's place in it."""
    x = points[point, 0] * float32(scale) + float32(0.5)
    y = points[point, 1] * float32(scale) + float32(0.5)
    z = points[point, 2] * float32(scale) + float32(0.5) if len(axes) > 2 else float32(0)
    return (uint32(x), uint32(y), uint32(z)), (x - np.floor(x), y - np.floor(y), z - np.floor(z))


@inlined
def _corner(corner: int, lowest: tuple, place: tuple, level: tuple) -> tuple:
    """Return a corner's entry in the table, its weight, and that weight's derivatives."""
    scale, resolution, entries, offset, hashed = level
    up_x, up_y, up_z = corner & 1, corner >> 1 & 1, corner >> 2
    x, y, z = lowest[0] + up_x, lowest[1] + up_y, lowest[2] + up_z
    if hashed:
        entry = (x ^ y * PRIMES[1] ^ z * PRIMES[2]) & (entries - 1)
    else:
        entry = x + resolution * (y + resolution * z)
        if entry >= entries:
            entry %= entries
    along_x = place[0] if up_x else float32(1) - place[0]
    along_y = place[1] if up_y else float32(1) - place[1]
    along_z = place[2] if up_z else float32(1) - place[2]
    return uint64(offset + entry), (
        along_x * along_y * along_z,
        (scale if up_x else -scale) * along_y * along_z,
        (scale if up_y else -scale) * along_x * along_z,
        (scale if up_z else -scale) * along_x * along_y,
    )


@inlined
def _level(levels: np.ndarray, index: int) -> tuple:
    row = levels[index]
    return float32(row[0]), int(row[1]), int(row[2]), int(row[3]), row[4] > 0


@kernel
def gather(
    start: int,
    stop: int,
    points: np.ndarray,
    table: np.ndarray,
    levels: np.ndarray,
    encoded: np.ndarray,
    axes: tuple,
    features: tuple,
    rows: tuple,
) -> None:
    """Add to `encoded` for a range of points."""
    for index in range(len(levels)):
        level, first = _level(levels, index), uint64(index * len(features))
        for point in range(uint64(start), uint64(stop)):
            lowest, place = _cell(points, point, axes, level[0])
            for corner in range(1 << len(axes)):
                entry, weights = _corner(corner, lowest, place, level)
                for row in range(len(rows)):
                    for feature in range(uint64(len(features))):
                        encoded[row, point, first + feature] += weights[row] * table[entry, feature]


@kernel
def scatter(
    start: int,
    stop: int,
    points: np.ndarray,
    table_gradient: np.ndarray,
    levels: np.ndarray,
    encoded_gradient: np.ndarray,
    axes: tuple,
    features: tuple,
    rows: tuple,
) -> None:
    """Add to `table_gradient` for a range of levels, so that no two threads write one entry."""
    for index in range(start, stop):
        level, first = _level(levels, index), uint64(index * len(features))
        for point in range(uint64(len(points))):
            lowest, place = _cell(points, point, axes, level[0])
            for corner in range(1 << len(axes)):
                entry, weights = _corner(corner, lowest, place, level)
                for feature in range(uint64(len(features))):
                    total = float32(0)
                    for row in range(len(rows)):
                        total += weights[row] * encoded_gradient[row, point, first + feature]
                    table_gradient[entry, feature] += total
