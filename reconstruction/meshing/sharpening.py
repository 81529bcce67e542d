"""Vertices near a crease go onto the faces that meet there, and the nearest onto the crease itself."""

from dataclasses import replace

import numpy as np
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.sdf.creases import COHERENT, LEAST_SURE, Faces

from nelu3d.core.vectors import dot, unit

_ON_THE_CREASE = 0.6  # cells
_BLUR, _FILLET = 0.35, 0.55  # cells by which the surface lies short of the faces: past the first it is really round


def sharpened(solid: Solid) -> Solid:
    grid, around = solid.grid, solid.smoothed(solid.normals)
    sure = (dot(around, around) > COHERENT**2) & (solid.support > LEAST_SURE)
    faces = Faces.of(grid, solid.vertices_mm[sure], solid.normals[sure], solid.support[sure])
    doubtful = np.flatnonzero(solid.smoothed(~sure, 2) > 0.1)
    meeting = faces.near(solid.vertices_mm[doubtful])
    distances_mm, (own, other) = meeting.distances_mm, unit(meeting.normals).transpose(1, 0, 2)

    short = np.zeros(len(sure), np.float32)
    short[doubtful] = np.maximum(-meeting.kind * distances_mm[:, 0] / grid.cell_mm, 0)
    short = solid.smoothed(short**4, 3)[doubtful] ** 0.25
    share = meeting.outvotes(solid.support[doubtful]) * np.clip((_FILLET - short) / (_FILLET - _BLUR), 0, 1)

    cosine = dot(own, other)
    across = (other - cosine[:, None] * own) / (1 - cosine**2 + 1e-9)[:, None]
    to_crease_mm = across * (cosine * distances_mm[:, 0] - distances_mm[:, 1])[:, None]
    on_it = (dot(to_crease_mm, to_crease_mm) < (_ON_THE_CREASE * grid.cell_mm) ** 2) & (share > 0.5)
    vertices_mm = solid.vertices_mm.copy()
    vertices_mm[doubtful] += share[:, None] * (on_it[:, None] * to_crease_mm - distances_mm[:, :1] * own)
    solid = solid.with_vertices(vertices_mm)
    normals = solid.normals.copy()
    normals[doubtful[share > 0.5]] = unit(own + on_it[:, None] * other)[share > 0.5]
    return replace(solid, normals=normals)
