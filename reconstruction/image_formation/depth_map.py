"""These functions read a depth map as geometry: which pixels are joined, and their normals."""

import cv2
import numpy as np
from numba import float32

from nelu3d.geometry.vectors import dot
from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.threads import parallel_for

_MAX_SLOPE = 8.0  # depth change per pixel width, 83 degrees; a larger step is a jump from one surface to another
MIN_FACING = 0.1  # cosine between a normal and its ray, below which a view sees the surface edge-on


def link_pixels(depth_mm: np.ndarray, pixel_angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Say whether each pixel lies on one surface with the next to the right, and with the next below."""
    limit = depth_mm * np.float32(_MAX_SLOPE * pixel_angle)
    return np.abs(np.diff(depth_mm, axis=1)) < limit[:, 1:], np.abs(np.diff(depth_mm, axis=0)) < limit[1:]


def label_pieces(depth_mm: np.ndarray, pixel_angle: float) -> np.ndarray:
    """Label the connected pieces of surface from 1; 0 is no surface."""
    height, width = depth_mm.shape
    lattice = np.zeros((2 * height - 1, 2 * width - 1), np.uint8)
    lattice[::2, ::2] = np.isfinite(depth_mm)
    lattice[::2, 1::2], lattice[1::2, ::2] = link_pixels(depth_mm, pixel_angle)
    return cv2.connectedComponents(lattice, connectivity=4)[1][::2, ::2].astype(np.intp)


def facing_cosines(normals: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Return the approximate cosine between each normal and the way back along its ray."""
    return -dot(normals, rays)


def estimate_normals(depth_mm: np.ndarray, rays: np.ndarray, pixel_angle: float) -> np.ndarray:
    """Return unit normals that face the camera, and NaN where a pixel has no joined neighbour along an axis."""
    normals = np.full(rays.shape, np.nan, np.float32)
    parallel_for(_normals, len(rays), depth_mm, np.ascontiguousarray(rays), float32(_MAX_SLOPE * pixel_angle), normals)
    return normals


@inlined
def _tangent(depth: np.ndarray, rays: np.ndarray, y: int, x: int, down: int, across: int, limit: float) -> tuple:
    y0, x0 = max(y - down, 0), max(x - across, 0)
    y1, x1 = min(y + down, depth.shape[0] - 1), min(x + across, depth.shape[1] - 1)
    if not abs(depth[y0, x0] - depth[y, x]) < limit:
        y0, x0 = y, x
    if not abs(depth[y1, x1] - depth[y, x]) < limit:
        y1, x1 = y, x
    z0, z1 = depth[y0, x0], depth[y1, x1]
    return rays[y1, x1, 0] * z1 - rays[y0, x0, 0] * z0, rays[y1, x1, 1] * z1 - rays[y0, x0, 1] * z0, z1 - z0


@kernel
def _normals(start: int, stop: int, depth: np.ndarray, rays: np.ndarray, max_slope: float, normals: np.ndarray) -> None:
    for y in range(start, stop):
        for x in range(depth.shape[1]):
            if depth[y, x] == depth[y, x]:
                a = _tangent(depth, rays, y, x, 1, 0, max_slope * depth[y, x])
                b = _tangent(depth, rays, y, x, 0, 1, max_slope * depth[y, x])
                normal = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
                length = np.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2)
                if length > 1e-12:
                    for axis in range(3):
                        normals[y, x, axis] = normal[axis] / length
