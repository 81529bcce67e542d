"""The object's colour: the flashes, without their shading."""

import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.transforms import moved
from nelu3d.reconstruction.whole.assembly import Assembly

_POINTS_PER_VERTEX = 3


def albedo_of(assembly: Assembly, solid: Solid, projector_mm: np.ndarray) -> np.ndarray:
    """(vertices, bands): the flash that each would show if it faced the projector from 1 mm."""
    stride = max(sum(map(len, assembly.views)) // (_POINTS_PER_VERTEX * len(solid.normals)), 1)
    sums = np.zeros((len(solid.normals), 1 + assembly.views[0].flash.shape[1]), np.float32)
    for view, pose in zip(assembly.views, assembly.poses, strict=True):
        points_mm = view.depth.points_mm[::stride]
        towards, vertex = projector_mm - points_mm, solid.vertex_near(moved(points_mm, pose))
        cosine = np.maximum(dot(view.depth.normals[::stride], unit(towards)), 0.1) * (vertex >= 0)
        for column, part in enumerate((cosine, *(view.flash[::stride].T * dot(towards, towards)))):
            sums[:, column] += np.bincount(np.maximum(vertex, 0), cosine * part, len(sums))
    usual = sums.sum(0, float) / sums[:, 0].sum(dtype=float)
    sums = solid.smoothed(sums) + 0.02 * solid.smoothed(sums, 4) + np.float32(1e-6 * usual)
    return sums[:, 1:] / sums[:, :1]
