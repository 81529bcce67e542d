"""A `Solid` is the closed surface of a fused object, and knows which of it was measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nelu3d.geometry.mesh import renumber
from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.meshing.fusion import Fused, smooth_away
from nelu3d.reconstruction.meshing.sparse_grid import SparseGrid
from nelu3d.reconstruction.meshing.zero_set import extract_zero_set, label_components

# A vertex's support is the weight of the points around it. A usual point on top of it gives 1.
_MIN_SUPPORT = 0.025  # of a measured vertex
_MIN_RIM_SUPPORT = 0.2  # the same, beside a hole
_MAX_FLANGE_EVENNESS = 0.7  # evenness is the length of the mean normal around a vertex
_MAX_FLANGE_SUPPORT = 1.5
_MIN_EVENNESS = 0.99  # of a surface on which a small gap is no hole
_MAX_GAP_SHARE, _MAX_HOLE_SHARE = 0.6, 0.1  # of unmeasured vertices around: in a mere gap, and away from any rim
_MIN_PIECE = 0.02  # of the measured surface; a smaller loose piece is a speck
# A handle has a total curvature of -4 pi, which these rounds of smoothing leave at about twice this for each vertex.
_HANDLE_ROUNDS, _HANDLE_DEFECT = 12, -0.09
_MENDING_CELLS = 2.0, 3.0  # the reach of each attempt to smooth a handle away
_MAX_HANDLE_SUPPORT = 2.0  # a handle that is better seen is the object's own
_MAX_MOVE = 0.4  # cells by which a vertex may be moved onto the zero set


@dataclass(frozen=True, eq=False)
class Solid:
    vertices_mm: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    quads: np.ndarray  # (m, 4)
    support: np.ndarray  # (n,), the weight of the points around each vertex
    grid: SparseGrid
    vertex_in: np.ndarray  # the cell above each of its nodes, or -1; a last -1 stands for all that lies outside
    measured: np.ndarray  # (n,); the other vertices are made up

    @property
    def handles(self) -> int:
        """Count the handles by Euler's formula. Each further piece takes one off the count."""
        return 1 - (len(self.vertices_mm) - len(self.quads)) // 2

    @cached_property
    def triangles(self) -> np.ndarray:
        """Each quadrilateral is cut along the diagonal that bends less, which follows a crease."""
        points, normals = (part.take(self.quads.T, 0) for part in (self.vertices_mm, self.normals))
        first, second = (np.abs(dot(normals[n] - normals[n + 2], points[n] - points[n + 2])) for n in (0, 1))
        quads = np.where((first <= second)[:, None], self.quads, np.roll(self.quads, -1, 1))
        return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

    def vertex_near(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the vertex in each point's cell, or -1."""
        return self.vertex_in[np.maximum(self.grid.cells_of(points_mm), -1)]

    def areas_mm2(self) -> np.ndarray:
        """Return each vertex's share of the surface."""
        areas = _area_vectors(self.vertices_mm, self.quads)
        return np.sqrt(dot(areas, areas))

    def with_vertices(self, vertices_mm: np.ndarray) -> "Solid":
        return replace(self, vertices_mm=vertices_mm, normals=unit(_area_vectors(vertices_mm, self.quads)))

    def smoothed(self, values: np.ndarray, rounds: int = 1) -> np.ndarray:
        """Average values at the vertices over the quadrilaterals around each. A round reaches about 0.7 cells."""
        columns = np.ascontiguousarray(values.reshape(len(values), -1), np.float32)
        return _smooth(self.quads, columns, rounds).reshape(values.shape)


def extract_solid(fused: Fused) -> Solid:
    """Tunnels and arches that are too small and too poorly seen to be the object's are smoothed out of `fused`."""
    solid = _mesh_zero_set(fused)
    for reach in _MENDING_CELLS:
        if solid.handles <= 0:
            break
        defects = solid.smoothed(_angle_defects(solid.vertices_mm, solid.quads), _HANDLE_ROUNDS)
        twisted = (defects < _HANDLE_DEFECT) & (solid.support < _MAX_HANDLE_SUPPORT)
        if not twisted.any():
            break
        smooth_away(fused, solid.vertices_mm[twisted], reach)
        solid = _mesh_zero_set(fused)
    return _remove_flanges(replace(solid, measured=_find_measured(solid)), rounds=6)


def _find_measured(solid: Solid) -> np.ndarray:
    """Mark the measured vertices. Those beside a hole need more support, since nothing outvotes a stray point there."""
    # On an even surface a gap of a cell or two, as between the pixels of a slanted view, is no hole.
    around, holes = solid.smoothed(solid.normals, 4), ~solid.measured
    holes &= (solid.smoothed(holes, 3) > _MAX_GAP_SHARE) | (dot(around, around) < _MIN_EVENNESS**2)
    return ~holes & ((solid.support > _MIN_RIM_SUPPORT) | (solid.smoothed(holes, 3) < _MAX_HOLE_SHARE))


def _remove_flanges(solid: Solid, rounds: int) -> Solid:
    """Draw in the made-up flanges that form where a face's tangent planes run on past its edge."""
    around = solid.smoothed(solid.normals, 3)
    flange = (dot(around, around) < _MAX_FLANGE_EVENNESS**2) & (solid.support < _MAX_FLANGE_SUPPORT)
    loose, vertices_mm = (solid.smoothed(flange) > 0) & (solid.support < _MAX_FLANGE_SUPPORT), solid.vertices_mm.copy()
    near = replace(solid, quads=solid.quads[loose[solid.quads].any(1)])
    for _ in range(rounds):
        vertices_mm[loose] = near.smoothed(vertices_mm)[loose]
    return replace(solid.with_vertices(vertices_mm), measured=solid.measured & ~flange)


def _mesh_zero_set(fused: Fused) -> Solid:
    vertices_mm, quads, cells = extract_zero_set(fused.grid, fused.distance_mm)
    support = np.nan_to_num(fused.grid.sample(fused.support, vertices_mm)[0])
    piece, measured = label_components(quads, len(vertices_mm)), support > _MIN_SUPPORT
    kept = (np.bincount(piece, measured) > _MIN_PIECE * measured.sum())[piece]
    vertices_mm, quads = vertices_mm[kept], renumber(quads, kept)

    distance_mm, gradient = map(np.nan_to_num, fused.sample(vertices_mm))
    limit_mm = _MAX_MOVE * fused.grid.cell_mm
    step_mm = (distance_mm / np.sqrt(dot(gradient, gradient) + 1e-9)).clip(-limit_mm, limit_mm)
    vertices_mm = vertices_mm - step_mm[:, None] * unit(gradient)
    vertex_in = np.full(len(fused.grid) + 1, -1, np.int32)
    vertex_in[cells[kept]] = np.arange(len(vertices_mm))
    normals = unit(_area_vectors(vertices_mm, quads))
    return Solid(vertices_mm, normals, quads, support[kept], fused.grid, vertex_in, measured[kept])


@kernel
def _area_vectors(vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Give each vertex a quarter of each quadrilateral around it, whose area is half its diagonals' cross product."""
    sums = np.zeros((len(vertices), 3), np.float32)
    for quad in range(len(quads)):
        a, b, c, d = quads[quad, 0], quads[quad, 1], quads[quad, 2], quads[quad, 3]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            area = (vertices[c, i] - vertices[a, i]) * (vertices[d, j] - vertices[b, j])
            area -= (vertices[c, j] - vertices[a, j]) * (vertices[d, i] - vertices[b, i])
            for vertex in (a, b, c, d):
                sums[vertex, axis] += area / 8
    return sums


@kernel
def _angle_defects(vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Return the Gaussian curvature at each vertex."""
    defects = np.full(len(vertices), 2 * np.pi, np.float32)
    for quad in range(len(quads)):
        for half in (0, 2):
            for corner in range(3):
                at, one = quads[quad, (half + corner) % 4], quads[quad, (half + (corner + 1) % 3) % 4]
                other, aa, ab, bb = quads[quad, (half + (corner + 2) % 3) % 4], 1e-12, 0.0, 1e-12
                for axis in range(3):
                    a, b = vertices[one, axis] - vertices[at, axis], vertices[other, axis] - vertices[at, axis]
                    aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
                defects[at] -= np.arccos(min(max(ab / np.sqrt(aa * bb), -1.0), 1.0))
    return defects


@kernel
def _smooth(quads: np.ndarray, values: np.ndarray, rounds: int) -> np.ndarray:
    shares: np.ndarray = np.zeros(len(values), np.float32)
    for vertex in quads.ravel():
        shares[vertex] += 4
    shares = np.float32(1) / np.maximum(shares, np.float32(1))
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
