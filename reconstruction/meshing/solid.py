"""The closed surface of a fused object, and which of it was measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from nelu3d.reconstruction.compute.threads import kernel
from nelu3d.reconstruction.meshing.zero_set import pieces_of, zero_set
from nelu3d.reconstruction.sdf.fusion import Fused
from nelu3d.reconstruction.sdf.sparse_grid import SparseGrid

from nelu3d.core.vectors import dot, unit

_MEASURED = 0.03  # the weight of points at a vertex, where a usual point on top of it gives 1
_LEAST_PIECE = 0.02  # of the measured surface; a smaller loose piece is a speck
_MOST_MOVE = 0.4  # cells


@dataclass(frozen=True, eq=False)
class Solid:
    vertices_mm: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    quads: np.ndarray  # (m, 4)
    support: np.ndarray  # (n,), the weight of the points around each vertex
    grid: SparseGrid
    vertex_in: np.ndarray  # the cell above each of its nodes, or -1; a last -1 stands for all that lies outside

    @property
    def measured(self) -> np.ndarray:
        return self.support > _MEASURED

    @cached_property
    def triangles(self) -> np.ndarray:
        """Each quadrilateral is cut along the diagonal that bends less, which follows a crease."""
        points, normals = (part.take(self.quads.T, 0) for part in (self.vertices_mm, self.normals))
        first, second = (np.abs(dot(normals[n] - normals[n + 2], points[n] - points[n + 2])) for n in (0, 1))
        quads = np.where((first <= second)[:, None], self.quads, np.roll(self.quads, -1, 1))
        return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

    def vertex_near(self, points_mm: np.ndarray) -> np.ndarray:
        """That of each point's cell, or -1."""
        return self.vertex_in[np.maximum(self.grid.cells_of(points_mm), -1)]

    def areas_mm2(self) -> np.ndarray:
        """Each vertex's share of the surface."""
        areas = _area_vectors(self.vertices_mm, self.quads)
        return np.sqrt(dot(areas, areas))

    def with_vertices(self, vertices_mm: np.ndarray) -> "Solid":
        return replace(self, vertices_mm=vertices_mm, normals=unit(_area_vectors(vertices_mm, self.quads)))

    def smoothed(self, values: np.ndarray, rounds: int = 1) -> np.ndarray:
        """Values at the vertices, averaged over the quadrilaterals around each. A round reaches about 0.7 cells."""
        columns = np.ascontiguousarray(values.reshape(len(values), -1), np.float32)
        return _smooth(self.quads, columns, rounds).reshape(values.shape)


def solid_of(fused: Fused) -> Solid:
    vertices_mm, quads, cells = zero_set(fused.grid, fused.distance_mm)
    support = np.nan_to_num(fused.grid.sample(fused.support, vertices_mm)[0])
    piece, measured = pieces_of(quads, len(vertices_mm)), support > _MEASURED
    kept = (np.bincount(piece, measured) > _LEAST_PIECE * measured.sum())[piece]
    vertices_mm, quads = vertices_mm[kept], renumbered(quads, kept)

    distance_mm, gradient = map(np.nan_to_num, fused.sample(vertices_mm))
    limit_mm = _MOST_MOVE * fused.grid.cell_mm
    step_mm = (distance_mm / np.sqrt(dot(gradient, gradient) + 1e-9)).clip(-limit_mm, limit_mm)
    vertices_mm = vertices_mm - step_mm[:, None] * unit(gradient)
    vertex_in = np.full(len(fused.grid) + 1, -1, np.int32)
    vertex_in[cells[kept]] = np.arange(len(vertices_mm))
    return Solid(vertices_mm, unit(_area_vectors(vertices_mm, quads)), quads, support[kept], fused.grid, vertex_in)


def renumbered(faces: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The faces whose vertices are all kept, as indices into those."""
    return (np.cumsum(kept, dtype=np.int32) - 1)[faces[kept[faces].all(1)]]


def _area_vectors(vertices_mm: np.ndarray, quads: np.ndarray) -> np.ndarray:
    a, b, c, d = vertices_mm.take(quads.T, 0)
    areas = np.cross(c - a, d - b) / 8
    sums = [np.bincount(quads.ravel(), part.repeat(4), len(vertices_mm)) for part in areas.T]
    return np.column_stack(sums).astype(np.float32)


@kernel
def _smooth(quads: np.ndarray, values: np.ndarray, rounds: int) -> np.ndarray:
    shares = np.zeros(len(values), np.float32)
    for vertex in quads.ravel():
        shares[vertex] += 4
    shares = np.float32(1) / shares
    for _ in range(rounds):
        last, values = values, np.zeros_like(values)
        for quad in range(len(quads)):
            corners = quads[quad, 0], quads[quad, 1], quads[quad, 2], quads[quad, 3]
            for column in range(values.shape[1]):
                total = np.float32(0)
                for vertex in corners:
                    total += last[np.uint64(vertex), column]
                for vertex in corners:
                    values[np.uint64(vertex), column] += total * shares[np.uint64(vertex)]
    return values
