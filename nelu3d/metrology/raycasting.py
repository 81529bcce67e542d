"""Rays and nearest points against a triangle mesh."""

import numpy as np
import open3d as o3d


class Surface:
    def __init__(self, vertices: np.ndarray, triangles: np.ndarray) -> None:
        # Open3D works in single precision, and parts cut from an assembly lie far from the origin.
        self._origin = vertices[triangles[0, 0]].astype(float) if len(triangles) else np.zeros(3)
        self._scene = o3d.t.geometry.RaycastingScene()
        self._scene.add_triangles(_tensor(vertices - self._origin), o3d.core.Tensor(triangles.astype(np.uint32)))

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find where each ray first meets the surface (NaN if it never does), and the triangle there (then -1)."""
        rays = np.concatenate(np.broadcast_arrays(origins - self._origin, directions), axis=-1)
        hits = self._scene.cast_rays(_tensor(rays))
        along = hits["t_hit"].numpy()
        along = np.where(np.isfinite(along), along, np.nan)
        return origins + along[..., None] * directions, hits["primitive_ids"].numpy().astype(np.int32)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the nearest point of the surface to each point, and the triangle there."""
        found = self._scene.compute_closest_points(_tensor(points - self._origin))
        return found["points"].numpy() + self._origin, found["primitive_ids"].numpy().astype(np.int32)

    def encloses(self, points: np.ndarray) -> np.ndarray:
        """This is meaningful for a closed surface only."""
        return self._scene.compute_occupancy(_tensor(points - self._origin), nsamples=3).numpy() > 0


def _tensor(values: np.ndarray) -> "o3d.core.Tensor":
    return o3d.core.Tensor(np.ascontiguousarray(values, np.float32))
