"""Small holes in a solid are spanned by thin plates, which carry on the slope of the surface around them."""

import numpy as np
import scipy

from nelu3d.geometry.graph import Graph
from nelu3d.geometry.vectors import length, unit
from nelu3d.reconstruction.meshing.solid import Solid

_MAX_VERTICES = 3000  # a plate over a wider hole would balloon
_MIN_EVENNESS = 0.7  # the length of the mean normal around a hole; a base, a bore or a corner has less
_RIM_ROUNDS = 4  # of smoothing, since the very rim of a hole curls


def fair_holes(solid: Solid) -> Solid:
    """Move made-up vertices only. Fusion spans a hole like a soap film, which sinks into a convex surface."""
    quads = solid.quads[solid.smoothed(~solid.measured)[solid.quads].any(1)]
    graph = Graph(quads.ravel(), np.roll(quads, 1, 1).ravel(), len(solid.measured))
    hole = graph.pieces(~solid.measured) + 1
    inner, outer = graph.links.nonzero()
    rim = ~solid.measured[inner] & solid.measured[outer]
    beyond = solid.smoothed(solid.normals * solid.measured[:, None], _RIM_ROUNDS)[outer[rim]]
    counts, *sums = (np.bincount(hole[inner[rim]], part, hole.max() + 1) for part in (None, *unit(beyond).T))
    small = (np.bincount(hole) <= _MAX_VERTICES) & (length(np.column_stack(sums)) > _MIN_EVENNESS * counts)
    free = ~solid.measured & small[hole]
    if not free.any():
        return solid
    near = np.flatnonzero(graph.around(free))
    links = graph.links[near].astype(float)
    own = scipy.sparse.csr_array((np.ones(len(near)), (np.arange(len(near)), near)), links.shape)
    bending = scipy.sparse.diags_array(1 / links.sum(1)) @ links - own
    moving, vertices_mm = bending[:, free], solid.vertices_mm.copy()
    vertices_mm[free] -= scipy.sparse.linalg.spsolve(moving.T @ moving, moving.T @ (bending @ vertices_mm))
    return solid.with_vertices(vertices_mm)
