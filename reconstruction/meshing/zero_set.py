"""Surface nets mesh a sparse grid's zero set, closed and manifold, with a vertex in each cell that it crosses."""

import itertools

import numpy as np

from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.meshing.sparse_grid import SparseGrid, node_at, place_of
from nelu3d.threads import parallel_for

_JUST_INSIDE = -1e-3  # cells


def _pinches() -> np.ndarray:
    """Tabulate, for each pattern of inside corners, the outside ones at which two sheets of surface would touch."""
    faces = [[c for c in range(8) if bool(c & axis) == side] for axis in (1, 2, 4) for side in (False, True)]
    table = np.zeros(256, np.uint8)
    for inside, (a, b, c, d) in itertools.product(range(256), faces):
        for pair, others in itertools.permutations([1 << a | 1 << d, 1 << b | 1 << c]):
            table[inside] |= others if inside & (pair | others) == pair else 0
    for corner in range(4):
        opposite = 1 << corner | 1 << 7 - corner
        table[opposite], table[255 - opposite] = 255 - opposite, opposite
    return table


_PINCHES = _pinches()


def find_crossed_cells(grid: SparseGrid, values: np.ndarray) -> np.ndarray:
    """Return the lowest node of each cell that the zero set crosses."""
    inside = np.empty(len(grid), np.uint8)
    parallel_for(_classify, len(grid), grid.index, grid.blocks, values, inside)
    return np.flatnonzero((inside > 0) & (inside < 255))


def extract_zero_set(grid: SparseGrid, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return vertices in millimetres, quadrilaterals that run anticlockwise from outside, and each vertex's cell."""
    values = values.copy()
    _unpinch(grid.index, grid.blocks, find_crossed_cells(grid, values), grid.inner, _JUST_INSIDE * grid.cell_mm, values)
    cells = find_crossed_cells(grid, values)
    vertices, quads = _net(grid.index, grid.blocks, cells, values)
    return vertices * np.float32(grid.cell_mm) + grid.origin_mm, quads, cells


@kernel
def label_components(faces: np.ndarray, vertices: int) -> np.ndarray:
    """Label each vertex with the lowest vertex that faces join it to."""
    root = np.arange(vertices)
    for face in range(len(faces)):
        for corner in range(1, faces.shape[1]):
            a, b = np.int64(faces[face, 0]), np.int64(faces[face, corner])
            while root[a] != root[b]:
                if root[a] < root[b]:
                    a, b = b, a
                above, root[a] = root[a], root[b]
                a = above
    for vertex in range(vertices):
        root[vertex] = root[root[vertex]]
    return root


@inlined
def _corner(index: np.ndarray, i: int, j: int, k: int, corner: int) -> int:
    return node_at(index, i + (corner >> 2), j + (corner >> 1 & 1), k + (corner & 1))


@inlined
def _inside_corners(index: np.ndarray, values: np.ndarray, i: int, j: int, k: int) -> int:
    """Return a mask with a bit for each corner that is inside. It is 0 for a cell that lacks a corner."""
    inside = 0
    for corner in range(8):
        node = _corner(index, i, j, k, corner)
        if node < 0:
            return 0
        inside |= (values[node] < 0) << corner
    return inside


@kernel
def _classify(
    start: int, stop: int, index: np.ndarray, blocks: np.ndarray, values: np.ndarray, inside: np.ndarray
) -> None:
    for node in range(start, stop):
        i, j, k = place_of(blocks, node)
        inside[node] = _inside_corners(index, values, i, j, k)


@kernel
def _unpinch(
    index: np.ndarray, blocks: np.ndarray, cells: np.ndarray, inner: np.ndarray, just_inside: float, values: np.ndarray
) -> None:
    """Fill the nearest outside node of every pinch. One that may not be filled has the inside emptied instead."""
    waiting, emptied = list(cells), np.zeros(len(values), np.bool_)
    while waiting:
        i, j, k = place_of(blocks, waiting.pop())
        inside = _inside_corners(index, values, i, j, k)
        best, min_cost = -1, np.inf
        for corner in range(8 if _PINCHES[inside] else 0):
            node = _corner(index, i, j, k, corner)
            cost = values[node] if _PINCHES[inside] >> corner & 1 else 1e6 - values[node]
            if inner[node] and not emptied[node] and (_PINCHES[inside] | inside) >> corner & 1 and cost < min_cost:
                best, min_cost = node, cost
        if best >= 0:
            emptied[best] = values[best] < 0
            values[best] = -just_inside if emptied[best] else just_inside
            i, j, k = place_of(blocks, best)
            for corner in range(8):
                waiting.append(_corner(index, i - 1, j - 1, k - 1, corner))


@kernel
def _net(index: np.ndarray, blocks: np.ndarray, cells: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    vertices, vertex_of = np.zeros((len(cells), 3), np.float32), np.full(len(values), -1, np.int32)
    quads, count, at = np.empty((3 * len(cells), 4), np.int32), 0, np.empty(8, np.float32)
    for vertex in range(len(cells)):
        vertex_of[cells[vertex]] = vertex
    for vertex in range(len(cells)):
        i, j, k = place_of(blocks, cells[vertex])
        for corner in range(8):
            at[corner] = values[_corner(index, i, j, k, corner)]
        x = y = z = crossings = 0.0
        for axis in range(3):
            bit = 4 >> axis
            for low in range(8):
                if low & bit or (at[low] < 0) == (at[low | bit] < 0):
                    continue
                share = min(max(at[low] / (at[low] - at[low | bit]), 0.01), 0.99)
                x += share if axis == 0 else low >> 2
                y += share if axis == 1 else low >> 1 & 1
                z += share if axis == 2 else low & 1
                crossings += 1
                if low == 0:  # the four cells around this edge
                    first, second = 4 >> (axis + 1) % 3, 4 >> (axis + 2) % 3
                    for turn in range(4):
                        back = first * (0 < turn < 3) | second * (turn > 1)
                        cell = _corner(index, i - 1, j - 1, k - 1, 7 - back)
                        quads[count, turn if at[0] < 0 else 3 - turn] = vertex_of[cell]
                    count += 1
        vertices[vertex, 0], vertices[vertex, 1] = i + x / crossings, j + y / crossings
        vertices[vertex, 2] = k + z / crossings
    return vertices, quads[:count]
