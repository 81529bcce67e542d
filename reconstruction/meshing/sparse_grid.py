"""Values on a cubic lattice are stored only in the blocks of 4 x 4 x 4 nodes that lie near a surface."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import float32

from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.threads import parallel_for

SIDE = 4  # nodes along a block; the kernels' bit shifts assume this value
NODES = SIDE**3
_OFFSETS = np.indices((SIDE,) * 3, np.int32).reshape(3, -1).T
_REACH = 2  # cells, over which a point spreads its value


@dataclass(frozen=True, eq=False)
class SparseGrid:
    origin_mm: np.ndarray  # (3,) float32
    cell_mm: float
    index: np.ndarray  # (x, y, z) blocks: each one's number from 1, or 0
    blocks: np.ndarray  # (n, 3), their places

    @classmethod
    def of(cls, origin_mm: np.ndarray, cell_mm: float, blocks: np.ndarray, shape: tuple[int, ...]) -> "SparseGrid":
        index = np.zeros(shape, np.int32)  # pages that are never written take no memory
        index[tuple(blocks.T)] = np.arange(1, len(blocks) + 1)
        return cls(origin_mm.astype(np.float32), cell_mm, index, np.ascontiguousarray(blocks, np.int32))

    def __len__(self) -> int:
        return NODES * len(self.blocks)

    def finer(self, points_mm: np.ndarray, reach: float) -> "SparseGrid":
        """Return a grid with cells half as wide, which has every node within `reach` of them from a point."""
        shape = tuple(2 * side for side in self.index.shape)
        blocks = _blocks_near(2 * self.in_cells(points_mm), reach, np.zeros(shape, np.bool_))
        in_order = np.column_stack(np.unravel_index(np.sort(blocks), shape))
        return SparseGrid.of(self.origin_mm, self.cell_mm / 2, in_order, shape)

    def in_cells(self, points_mm: np.ndarray) -> np.ndarray:
        places, points_mm = np.empty((len(points_mm), 3), np.float32), np.ascontiguousarray(points_mm, np.float32)
        parallel_for(_in_cells, len(places), points_mm, self.origin_mm, float32(self.cell_mm), places)
        return places

    def cells_of(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the lowest node of each point's cell, which is negative outside the blocks."""
        nodes = np.empty(len(points_mm), np.int32)
        parallel_for(_lowest_nodes, len(nodes), self.index, self.in_cells(points_mm), nodes)
        return nodes

    def positions_mm(self, nodes: np.ndarray | None = None) -> np.ndarray:
        nodes = np.arange(len(self)) if nodes is None else nodes.astype(np.int64, copy=False)
        found = np.empty((len(nodes), 3), np.float32)
        parallel_for(_positions, len(nodes), self.blocks, nodes, self.origin_mm, float32(self.cell_mm), found)
        return found

    @cached_property
    def inner(self) -> np.ndarray:
        """Mark the nodes that have all 26 neighbours."""
        steps = np.indices((3, 3, 3)).reshape(3, -1).T - 1
        missing = self.index[tuple((self.blocks[:, None] + steps).transpose(2, 0, 1))] == 0
        beside = ((steps[:, None] == 0) | (steps[:, None] == (_OFFSETS == SIDE - 1) * 1 - (_OFFSETS == 0))).all(2)
        return (missing.astype(np.float32) @ beside.astype(np.float32) == 0).ravel()

    def sample(self, values: np.ndarray, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return trilinear values (n,) and their gradients (n, 3), which are NaN outside the blocks."""
        found = np.empty((len(points_mm), 4), np.float32)
        parallel_for(_sample, len(found), self.index, values, self.in_cells(points_mm), found)
        return found[:, 0].copy(), found[:, 1:] / np.float32(self.cell_mm)

    def splat(
        self, points_mm: np.ndarray, weights: np.ndarray, values: np.ndarray, gradients: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, at each node, the weighted sum of the nearby points' values and the sum of their weights."""
        sums = np.zeros((len(self), 2), np.float32)
        slopes = np.zeros_like(points_mm) if gradients is None else gradients * np.float32(self.cell_mm)
        given = self.in_cells(points_mm), weights.astype(np.float32), np.ascontiguousarray(values, np.float32), slopes
        first, last = SIDE * int(self.blocks[0, 0]), SIDE * int(self.blocks[-1, 0] + 1)
        parallel_for(_splat, last - first, first, self.index, *given, sums)
        return sums[:, 0].copy(), sums[:, 1].copy()


@inlined
def node_at(index: np.ndarray, i: int, j: int, k: int) -> int:
    """Return the node at a place, or a negative number if there is none. The place must lie within the index."""
    block = index[np.uint64(i >> 2), np.uint64(j >> 2), np.uint64(k >> 2)]
    return (block - 1) * NODES + ((i & 3) << 4 | (j & 3) << 2 | k & 3)


@inlined
def place_of(blocks: np.ndarray, node: int) -> tuple:
    block = node >> 6
    return (
        blocks[block, 0] * SIDE + (node >> 4 & 3),
        blocks[block, 1] * SIDE + (node >> 2 & 3),
        blocks[block, 2] * SIDE + (node & 3),
    )


@inlined
def _within(index: np.ndarray, x: float, y: float, z: float) -> bool:
    """Say whether a place is clear of the outermost blocks, so that every neighbour can be looked up."""
    wide, high, deep = index.shape
    return SIDE <= x < SIDE * (wide - 1) and SIDE <= y < SIDE * (high - 1) and SIDE <= z < SIDE * (deep - 1)


@kernel
def _in_cells(start: int, stop: int, points: np.ndarray, origin: np.ndarray, cell: float, places: np.ndarray) -> None:
    for n in range(start, stop):
        for axis in range(3):
            places[n, axis] = (points[n, axis] - origin[axis]) / cell


@kernel
def _positions(
    start: int, stop: int, blocks: np.ndarray, nodes: np.ndarray, origin: np.ndarray, cell: float, found: np.ndarray
) -> None:
    for n in range(start, stop):
        place = place_of(blocks, nodes[n])
        for axis in range(3):
            found[n, axis] = float32(place[axis]) * cell + origin[axis]


@kernel
def _lowest_nodes(start: int, stop: int, index: np.ndarray, points: np.ndarray, nodes: np.ndarray) -> None:
    for n in range(start, stop):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        nodes[n] = node_at(index, int(x), int(y), int(z)) if _within(index, x, y, z) else -1


@kernel
def _blocks_near(points: np.ndarray, reach: float, taken: np.ndarray) -> np.ndarray:
    found = [0][:0]
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for i in range(int(x - reach + 1) >> 2, (int(x + reach) >> 2) + 1):
            for j in range(int(y - reach + 1) >> 2, (int(y + reach) >> 2) + 1):
                for k in range(int(z - reach + 1) >> 2, (int(z + reach) >> 2) + 1):
                    if _within(taken, SIDE * i, SIDE * j, SIDE * k) and not taken[i, j, k]:
                        taken[i, j, k] = True
                        found.append((i * taken.shape[1] + j) * taken.shape[2] + k)
    return np.array(found)


@kernel
def _sample(
    start: int, stop: int, index: np.ndarray, values: np.ndarray, points: np.ndarray, found: np.ndarray
) -> None:
    one = float32(1)
    for n in range(start, stop):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        value = along_x = along_y = along_z = float32(0)
        if _within(index, x, y, z):
            i, j, k = int(x), int(y), int(z)
            x, y, z = x - float32(i), y - float32(j), z - float32(k)
            for corner in range(8):
                node = node_at(index, i + (corner >> 2), j + (corner >> 1 & 1), k + (corner & 1))
                here = values[node] if node >= 0 else float32(np.nan)
                a, b, c = x if corner & 4 else one - x, y if corner & 2 else one - y, z if corner & 1 else one - z
                value += a * b * c * here
                along_x += b * c * (here if corner & 4 else -here)
                along_y += a * c * (here if corner & 2 else -here)
                along_z += a * b * (here if corner & 1 else -here)
        else:
            value = along_x = along_y = along_z = float32(np.nan)
        found[n, 0], found[n, 1], found[n, 2], found[n, 3] = value, along_x, along_y, along_z


@kernel
def _splat(
    start: int,
    stop: int,
    first: int,
    index: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Splat onto the nodes in a range of x, so that no two threads write one node."""
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if not _within(index, x, y, z):
            continue
        for i in range(max(int(x) + 1 - _REACH, first + start), min(int(x) + 1 + _REACH, first + stop)):
            for j in range(int(y) + 1 - _REACH, int(y) + 1 + _REACH):
                dx, dy = float32(i) - x, float32(j) - y
                left = float32(1) - (dx * dx + dy * dy) / float32(_REACH**2)
                rise = slopes[n, 0] * dx + slopes[n, 1] * dy
                for k in range(int(z) + 1 - _REACH, int(z) + 1 + _REACH if left > 0 else 0):
                    dz, node = float32(k) - z, node_at(index, i, j, k)
                    bell = max(left - dz * dz / float32(_REACH**2), float32(0)) ** 2
                    if node >= 0:
                        weight, row = weights[n] * bell * bell, np.uint64(node)
                        sums[row, 0] += weight * (values[n] + rise + slopes[n, 2] * dz)
                        sums[row, 1] += weight
