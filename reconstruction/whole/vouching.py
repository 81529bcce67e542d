"""Surface that rests on too little to count as measured. It stays in the solid, as made up."""

from dataclasses import replace
from functools import reduce

import numpy as np

from nelu3d.reconstruction.compute.threads import read_ahead
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.meshing.zero_set import pieces_of
from nelu3d.reconstruction.registration.transforms import moved
from nelu3d.reconstruction.whole.assembly import Assembly

_UNSURE = 4.0  # times the usual sigma
_WELL_SEEN, _MIN_VOUCHED = 0.5, 0.5  # a support, and a share of the points around
_MIN_PIECE = 300  # vertices


def vouched_for(assembly: Assembly, solid: Solid) -> Solid:
    """Light that has bounced into a shadow can give one view a false surface, which is unsure or a loose scrap."""

    def counts(index: int) -> np.ndarray:
        """Of this view's points at each weak vertex: all, and those that are sure or that another view confirms."""
        depth = assembly.views[index].depth
        points_mm = moved(depth.points_mm, assembly.poses[index])
        vertex = solid.vertex_near(points_mm)
        weak = np.flatnonzero((vertex >= 0) & (solid.support[vertex] < _WELL_SEEN))
        sure = depth.sigma_mm[weak] < _UNSURE * assembly.usual_sigma_mm
        for other, pose in zip(*assembly.carvers(), strict=True):
            sure |= other is not depth and other.shows(points_mm[weak], pose, assembly.adjustment.views.tolerance_mm)
        return np.column_stack([np.bincount(vertex[weak], part, len(solid.support)) for part in (None, sure)])

    points, vouched = solid.smoothed(reduce(np.add, read_ahead(counts, range(len(assembly.views)))), 4).T
    solid = _without(solid, (solid.support < _WELL_SEEN) & (vouched < _MIN_VOUCHED * points))
    piece = pieces_of(solid.quads[solid.measured[solid.quads].all(1)], len(solid.support))
    return _without(solid, solid.measured & (np.bincount(piece) < min(_MIN_PIECE, len(piece) // 100))[piece])


def _without(solid: Solid, vertices: np.ndarray) -> Solid:
    return replace(solid, measured=solid.measured & ~vertices)
