"""Triangle meshes, as arrays of vertices and of their indices."""

import numpy as np

from nelu3d.geometry.vectors import length, unit


def triangle_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return unit(_side_products(vertices, triangles))


def triangle_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return length(_side_products(vertices, triangles)) / 2


def vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Average the normals of the triangles around each vertex, weighted by their areas."""
    products = _side_products(vertices, triangles).repeat(3, axis=0)
    return unit(np.column_stack([np.bincount(triangles.ravel(), part, len(vertices)) for part in products.T]))


def _side_products(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The cross product of two sides lies along a triangle's normal, and is as long as twice its area."""
    first, second, third = vertices[triangles.T]
    return np.cross(second - first, third - first)


def weld(vertices: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices to keep, since STL and STEP repeat every corner, and the triangles among those."""
    step = 1e-6 * np.ptp(vertices, axis=0).max()
    _, first, merged = np.unique(np.rint(vertices / step), axis=0, return_index=True, return_inverse=True)
    triangles = merged[triangles]
    return first, triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


def find_edges(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each edge's two vertices, and the triangle on each side. The second is -1 unless there are just two."""
    ends = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)], -1).reshape(-1, 2), axis=1)
    keys = ends[:, 0].astype(np.int64) << 32 | ends[:, 1]
    order = np.argsort(keys)
    _, first, counts = np.unique(keys[order], return_index=True, return_counts=True)
    second = np.where(counts == 2, order.take(first + 1, mode="clip") // 3, -1)
    return ends[order[first]], order[first] // 3, second


def is_closed(triangles: np.ndarray) -> bool:
    """A mesh is closed if every edge belongs to exactly two triangles."""
    ends = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)]).astype(np.int64), axis=0)
    return bool(np.all(np.unique(ends[0] << 32 | ends[1], return_counts=True)[1] == 2))


def renumber(faces: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return the faces whose vertices are all kept, as indices into those."""
    return (np.cumsum(kept, dtype=np.int32) - 1)[faces[kept[faces].all(1)]]


def cut_mesh(vertices: np.ndarray, triangles: np.ndarray, axis: int, level: float) -> np.ndarray:
    """Return the lines (n, 2, 3) along which the mesh crosses this level of one coordinate."""
    above = (vertices[:, axis] > level)[triangles]
    crossed = above != np.roll(above, 1, axis=1)  # two sides of a triangle, or none
    starts, ends = vertices[triangles[crossed]], vertices[np.roll(triangles, 1, axis=1)[crossed]]
    share = (level - starts[:, axis]) / (ends[:, axis] - starts[:, axis])
    return (starts + share[:, None] * (ends - starts)).reshape(-1, 2, 3)


def find_nearest(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return each point's nearest among the others. Most often the two are the same points."""
    if np.array_equal(points, among):
        return np.arange(len(points))
    from scipy.spatial import KDTree

    return KDTree(among, balanced_tree=False).query(points)[1]
