"""Small holes in a solid are spanned by thin plates, which carry on the slope of the surface around them."""

import numpy as np
import scipy

from nelu3d.geometry.graph import Graph
from nelu3d.geometry.vectors import length
from nelu3d.reconstruction.meshing.solid import Solid

_MAX_VERTICES = 3000  # a plate over a wider hole would balloon
_MIN_EVENNESS = 0.7  # the length of a hole's mean normal; a bore or a sharp corner has less


def fair_holes(solid: Solid) -> Solid:
    """Move made-up vertices only. Fusion spans a hole like a soap film, which sinks into a convex surface."""
    quads = solid.quads[solid.smoothed(~solid.measured)[solid.quads].any(1)]
    graph = Graph(quads.ravel(), np.roll(quads, 1, 1).ravel(), len(solid.measured))
    hole = graph.pieces(~solid.measured) + 1
    counts, *sums = (np.bincount(hole, part) for part in (None, *solid.normals.T))
    small = (counts <= _MAX_VERTICES) & (length(np.column_stack(sums)) > _MIN_EVENNESS * counts)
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
