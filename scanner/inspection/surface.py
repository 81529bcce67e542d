"""Rays and nearest points against a triangle mesh."""

import numpy as np
import open3d as o3d

from nelu3d.core.vectors import dot, unit


class Surface:
    def __init__(self, vertices: np.ndarray, triangles: np.ndarray) -> None:
        # Open3D works in single precision, and parts cut from an assembly lie far from the origin.
        self._origin = vertices[triangles[0, 0]].astype(float) if len(triangles) else np.zeros(3)
        self._scene = o3d.t.geometry.RaycastingScene()
        self._scene.add_triangles(_tensor(vertices - self._origin), o3d.core.Tensor(triangles.astype(np.uint32)))

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each ray first meets the surface (NaN if it never does), and the triangle there (then -1)."""
        rays = np.concatenate(np.broadcast_arrays(origins - self._origin, directions), axis=-1)
        hits = self._scene.cast_rays(_tensor(rays))
        along = hits["t_hit"].numpy()
        along = np.where(np.isfinite(along), along, np.nan)
        return origins + along[..., None] * directions, hits["primitive_ids"].numpy().astype(np.int32)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest point of the surface to each point, and the triangle there."""
        found = self._scene.compute_closest_points(_tensor(points - self._origin))
        return found["points"].numpy() + self._origin, found["primitive_ids"].numpy().astype(np.int32)

    def encloses(self, points: np.ndarray) -> np.ndarray:
        """Meaningful for a closed surface only."""
        return self._scene.compute_occupancy(_tensor(points - self._origin), nsamples=3).numpy() > 0


def triangle_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    first, second, third = vertices[triangles.T]
    return unit(np.cross(second - first, third - first))


def triangle_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    first, second, third = vertices[triangles.T]
    return length(np.cross(second - first, third - first)) / 2


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(vectors, vectors))


def welded(vertices: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which vertices to keep, since STL and STEP repeat every corner, and the triangles among those."""
    step = 1e-6 * np.ptp(vertices, axis=0).max()
    _, first, merged = np.unique(np.rint(vertices / step), axis=0, return_index=True, return_inverse=True)
    triangles = merged[triangles]
    return first, triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


def is_closed(triangles: np.ndarray) -> bool:
    """Whether every edge belongs to exactly two triangles."""
    ends = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)]).astype(np.int64), axis=0)
    return bool(np.all(np.unique(ends[0] << 32 | ends[1], return_counts=True)[1] == 2))


def _tensor(values: np.ndarray) -> "o3d.core.Tensor":
    return o3d.core.Tensor(np.ascontiguousarray(values, np.float32))
