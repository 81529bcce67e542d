"""Parts of a mesh."""

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh


def crop(mesh: Mesh, keep: np.ndarray) -> Mesh:
    """The triangles whose corners are all kept."""
    triangles = mesh.triangles[keep[mesh.triangles].all(axis=1)]
    if not len(triangles):
        raise Refusal("That crop would leave nothing.", "Choose a region that holds part of the surface.")
    used = np.zeros(len(keep), bool)
    used[triangles] = True
    renumbered = (np.cumsum(used) - 1).astype(np.int32)[triangles]
    return Mesh(mesh.vertices_mm[used], mesh.normals[used], mesh.colours[used], renumbered)
