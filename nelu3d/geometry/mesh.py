"""Triangle meshes, as arrays of vertices and of their indices."""

import numpy as np

from nelu3d.geometry.vectors import length, unit


def triangle_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    first, second, third = vertices[triangles.T]
    return unit(np.cross(second - first, third - first))


def triangle_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    first, second, third = vertices[triangles.T]
    return length(np.cross(second - first, third - first)) / 2


def weld(vertices: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which vertices to keep, since STL and STEP repeat every corner, and the triangles among those."""
    step = 1e-6 * np.ptp(vertices, axis=0).max()
    _, first, merged = np.unique(np.rint(vertices / step), axis=0, return_index=True, return_inverse=True)
    triangles = merged[triangles]
    return first, triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


def is_closed(triangles: np.ndarray) -> bool:
    """Whether every edge belongs to exactly two triangles."""
    ends = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)]).astype(np.int64), axis=0)
    return bool(np.all(np.unique(ends[0] << 32 | ends[1], return_counts=True)[1] == 2))


def renumber(faces: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The faces whose vertices are all kept, as indices into those."""
    return (np.cumsum(kept, dtype=np.int32) - 1)[faces[kept[faces].all(1)]]
