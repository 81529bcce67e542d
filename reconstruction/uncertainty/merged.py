"""How far each vertex of a merged surface may lie from the truth."""

from typing import NamedTuple

import numpy as np

from nelu3d.core.vectors import dot
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.whole.assembly import POSE_SIGMA_PX, Assembly

_LEFT_OF_FUSED = 0.5  # of the fused surface's variance, once it is optimised
# More views do not average everything away. These shares stay of the points' own variance, and of their scatter.
_OF_OWN, _OF_SCATTER = 0.03, 0.15
_POINTS_PER_VERTEX, _ROUNDS = 6, 3


class Sigmas(NamedTuple):
    """In millimetres, along each vertex's normal."""

    total: np.ndarray
    shared: np.ndarray  # the part that a whole face has in common, which no averaging over it removes


def sigmas_of(assembly: Assembly, solid: Solid) -> Sigmas:
    count = len(solid.normals)
    cloud = assembly.cloud[:: max(len(assembly.cloud.weights) // (_POINTS_PER_VERTEX * count), 1)]
    vertex = solid.vertex_near(cloud.points_mm)
    vertex, cloud = vertex[vertex >= 0], cloud[vertex >= 0]
    off_mm = dot(cloud.points_mm - solid.vertices_mm.take(vertex, 0), solid.normals.take(vertex, 0))
    lasting = _OF_OWN * assembly.usual_sigma_mm**2 + _OF_SCATTER * cloud.weights * off_mm**2
    sums = np.column_stack([np.bincount(vertex, part, count) for part in (lasting, cloud.weights)])
    lasting, weight = solid.smoothed(sums, _ROUNDS).T
    shared_mm = np.median([view.shared_sigma_mm for view in assembly.views])
    floor = float(shared_mm**2 + (POSE_SIGMA_PX * assembly.pixel_mm) ** 2)
    posed_mm = assembly.adjusted.sigma_mm(solid.vertices_mm, solid.normals, assembly.adjustment.patch_mm)
    shared = solid.smoothed(posed_mm**2, _ROUNDS) + floor
    averaged = _LEFT_OF_FUSED * solid.smoothed(assembly.sigma_mm(solid.support) ** 2)
    return Sigmas(np.sqrt(averaged + lasting / (weight + np.float32(1e-9)) + shared), np.sqrt(shared))
