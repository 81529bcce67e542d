"""Undoing the rounding by the lens and by the grid: creases become sharp, and ridges regain their height."""

from dataclasses import replace

import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.sdf.creases import COHERENT, LEAST_SURE, Faces

_GRID_VARIANCE, _ROUND_VARIANCE = 0.45, 0.5  # square cells: of sampling at vertices and of chords; of a smoothing
_MOST_RISE = 0.25  # cells
_ON_THE_CREASE = 0.6  # cells
_INHERITED = 0.1  # of the faces' weight, by a vertex that they place
_BLUR, _FILLET, _GROOVE = 0.24, 0.36, 0.04  # cells from the faces


def sharpened(solid: Solid) -> Solid:
    """A blur of variance v sinks a surface by v times its mean curvature. So does `smoothed`, which measures that."""
    solid, on_faces = _creased(solid)
    cell_mm, curved = solid.grid.cell_mm, solid.measured & (solid.smoothed(on_faces) < 0.1)
    sunk_mm = dot(solid.normals, solid.vertices_mm - solid.smoothed(solid.vertices_mm)) * curved
    rounds = _GRID_VARIANCE / _ROUND_VARIANCE
    rise_mm = (rounds * solid.smoothed(sunk_mm, 2) * curved).clip(-_MOST_RISE * cell_mm, _MOST_RISE * cell_mm)
    return replace(solid, vertices_mm=solid.vertices_mm + rise_mm.astype(np.float32)[:, None] * solid.normals)


def _creased(solid: Solid) -> tuple[Solid, np.ndarray]:
    """Vertices near a crease go onto its faces, and the nearest onto the crease itself. Also, how far each did."""
    grid, around = solid.grid, solid.smoothed(solid.normals)
    sure = (dot(around, around) > COHERENT**2) & (solid.support > LEAST_SURE)
    faces = Faces.of(grid, solid.vertices_mm[sure], solid.normals[sure], solid.support[sure])
    doubtful = np.flatnonzero(solid.smoothed(~sure, 2) > 0.1)
    meeting = faces.near(solid.vertices_mm[doubtful])
    distances_mm, (own, other) = meeting.distances_mm, unit(meeting.normals).transpose(1, 0, 2)

    # A blur leaves the surface a little short of the faces. Further short is a fillet, and beyond them is a groove.
    past = np.zeros(len(sure), np.float32)
    past[doubtful] = meeting.kind * distances_mm[:, 0] / grid.cell_mm
    sides = np.column_stack([-past, past]).clip(0) * (solid.support > LEAST_SURE)[:, None]
    short, beyond = solid.smoothed(sides**4, 3)[doubtful].T ** 0.25
    share = meeting.outvotes(solid.support[doubtful]) * np.clip((_FILLET - short) / (_FILLET - _BLUR), 0, 1)
    share *= np.clip(2 - (meeting.kind < 0) * beyond / _GROOVE, 0, 1)

    cosine = dot(own, other)
    across = (other - cosine[:, None] * own) / (1 - cosine**2 + 1e-9)[:, None]
    to_crease_mm = across * (cosine * distances_mm[:, 0] - distances_mm[:, 1])[:, None]
    on_it = (dot(to_crease_mm, to_crease_mm) < (_ON_THE_CREASE * grid.cell_mm) ** 2) & (share > 0.5)
    vertices_mm = solid.vertices_mm.copy()
    vertices_mm[doubtful] += share[:, None] * (on_it[:, None] * to_crease_mm - distances_mm[:, :1] * own)
    solid = solid.with_vertices(vertices_mm)
    normals = solid.normals.copy()
    normals[doubtful[share > 0.5]] = unit(own + on_it[:, None] * other)[share > 0.5]
    support = solid.support.copy()
    support[doubtful] = np.maximum(support[doubtful], _INHERITED * share * meeting.weight)
    on_faces = np.zeros_like(support)
    on_faces[doubtful] = share
    return replace(solid, normals=normals, support=support), on_faces
