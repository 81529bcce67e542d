"""These functions give each vertex of a merged surface its sigma, and find those that rest on too little to count."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from nelu3d.geometry.rigid import transform_points
from nelu3d.geometry.vectors import dot
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.meshing.zero_set import label_components
from nelu3d.reconstruction.whole.assembly import POSE_SIGMA_PX, Assembly
from nelu3d.threads import read_ahead

_REFINED_VARIANCE_SHARE = 0.5  # of the fused surface's variance, once it is optimised
# More views do not average everything away. These shares of the points' own variance, and of their scatter, remain.
_LASTING_OWN, _LASTING_SCATTER = 0.03, 0.15
_POINTS_PER_VERTEX = 6  # that are sampled
_ROUNDS = 3  # of smoothing
_MAX_SIGMA_RATIO = 4.0  # a point is sure if its sigma is under this many times the usual one
_WELL_SEEN = 0.5  # a vertex with less support than this is weak
_MIN_VOUCHED = 0.5  # share of the points around a weak vertex that must be sure, or confirmed by another view
_MIN_PIECE = 300  # vertices


class Sigmas(NamedTuple):
    """Both sigmas are in millimetres, along each vertex's normal."""

    total: np.ndarray
    shared: np.ndarray  # the part that a whole face has in common, which no averaging over it removes
    stretch: tuple[float, float] | None  # as a share, with its sigma; measured if a view was not checked for drift


def estimate_sigmas(assembly: Assembly, solid: Solid) -> Sigmas:
    count = len(solid.normals)
    cloud = assembly.cloud[:: max(len(assembly.cloud.weights) // (_POINTS_PER_VERTEX * count), 1)]
    vertex = solid.vertex_near(cloud.points_mm)
    vertex, cloud = vertex[vertex >= 0], cloud[vertex >= 0]
    off_mm = dot(cloud.points_mm - solid.vertices_mm.take(vertex, 0), solid.normals.take(vertex, 0))
    lasting = _LASTING_OWN * assembly.usual_sigma_mm**2 + _LASTING_SCATTER * cloud.weights * off_mm**2
    sums = np.column_stack([np.bincount(vertex, part, count) for part in (lasting, cloud.weights)])
    lasting, weight = solid.smoothed(sums, _ROUNDS).T
    shared_mm = np.median([view.shared_sigma_mm for view in assembly.views])
    floor = float(shared_mm**2 + (POSE_SIGMA_PX * assembly.pixel_mm) ** 2)
    posed_mm = assembly.adjusted.sigma_mm(solid.vertices_mm, solid.normals, assembly.adjustment.patch_mm)
    shared = solid.smoothed(posed_mm**2, _ROUNDS) + floor
    stretch = None
    if not all(view.drift and view.drift["checked"] for view in assembly.views):
        stretch = assembly.adjustment.measure_stretch(assembly.poses)
        outwards_mm = dot(solid.vertices_mm - solid.vertices_mm[::7].mean(0), solid.normals)
        shared += (np.float32(np.hypot(*stretch)) * outwards_mm) ** 2
    averaged = _REFINED_VARIANCE_SHARE * solid.smoothed(assembly.sigma_mm(solid.support) ** 2)
    return Sigmas(np.sqrt(averaged + lasting / (weight + np.float32(1e-9)) + shared), np.sqrt(shared), stretch)


def drop_unsupported(assembly: Assembly, solid: Solid) -> Solid:
    """Mark unsure surface and loose scraps as made up. Light that bounces into a shadow can give one view those."""

    def counts(index: int) -> np.ndarray:
        """Count this view's points at each weak vertex: all, and those that are sure or that another view confirms."""
        depth = assembly.views[index].depth
        points_mm = transform_points(depth.points_mm, assembly.poses[index])
        vertex = solid.vertex_near(points_mm)
        weak = np.flatnonzero((vertex >= 0) & (solid.support[vertex] < _WELL_SEEN))
        sure = depth.sigma_mm[weak] < _MAX_SIGMA_RATIO * assembly.usual_sigma_mm
        for other, pose in zip(*assembly.carvers(), strict=True):
            sure |= other is not depth and other.shows(points_mm[weak], pose, assembly.adjustment.views.tolerance_mm)
        return np.column_stack([np.bincount(vertex[weak], part, len(solid.support)) for part in (None, sure)])

    points, vouched = solid.smoothed(reduce(np.add, read_ahead(counts, range(len(assembly.views)))), 4).T
    solid = _mark_made_up(solid, (solid.support < _WELL_SEEN) & (vouched < _MIN_VOUCHED * points))
    piece = label_components(solid.quads[solid.measured[solid.quads].all(1)], len(solid.support))
    return _mark_made_up(solid, solid.measured & (np.bincount(piece) < min(_MIN_PIECE, len(piece) // 100))[piece])


def _mark_made_up(solid: Solid, vertices: np.ndarray) -> Solid:
    return replace(solid, measured=solid.measured & ~vertices)
