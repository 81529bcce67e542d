"""The closed surface of a fused object, and which of it was measured."""

from dataclasses import dataclass

import numpy as np
from nelu3d.reconstruction.meshing.zero_set import pieces_of, triangulated, zero_set
from nelu3d.reconstruction.sdf.fusion import Fused

from nelu3d.core.vectors import dot, unit

_MEASURED = 0.03  # the weight of points at a vertex, where a usual point on top of it gives 1
_LEAST_PIECE = 0.02  # of the measured surface; a smaller loose piece is a speck
_MOST_MOVE = 0.4  # cells


@dataclass(frozen=True, eq=False)
class Solid:
    vertices_mm: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    triangles: np.ndarray  # (m, 3)
    measured: np.ndarray  # (n,)


def solid_of(fused: Fused) -> Solid:
    vertices_mm, quads = zero_set(fused.grid, fused.distance_mm)
    measured = fused.grid.sample(fused.support, vertices_mm)[0] > _MEASURED
    piece = pieces_of(quads, len(vertices_mm))
    kept = (np.bincount(piece, measured) > _LEAST_PIECE * measured.sum())[piece]
    vertices_mm, measured, quads = vertices_mm[kept], measured[kept], renumbered(quads, kept)

    distance_mm, gradient = fused.sample(vertices_mm)
    limit_mm = _MOST_MOVE * fused.grid.cell_mm
    step_mm = (distance_mm / np.sqrt(dot(gradient, gradient) + 1e-9)).clip(-limit_mm, limit_mm)
    vertices_mm = vertices_mm - step_mm[:, None] * unit(gradient)
    first, second = (np.abs(fused.sample(vertices_mm[quads[:, start::2]].mean(1))[0]) for start in (0, 1))
    return Solid(vertices_mm, _vertex_normals(vertices_mm, quads), triangulated(quads, (first, second)), measured)


def renumbered(faces: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The faces whose vertices are all kept, as indices into those."""
    return (np.cumsum(kept, dtype=np.int32) - 1)[faces[kept[faces].all(1)]]


def _vertex_normals(vertices_mm: np.ndarray, quads: np.ndarray) -> np.ndarray:
    a, b, c, d = (vertices_mm.take(corner, 0) for corner in quads.T)
    areas = np.cross(c - a, d - b)
    sums = [np.bincount(quads.ravel(), part.repeat(4), len(vertices_mm)) for part in areas.T]
    return unit(np.column_stack(sums).astype(np.float32))
