"""`Volume` is the calibrated volume, and `LightRays` gives the coordinates that the colour field is a function of."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.compute.kernels import portable


@dataclass(frozen=True, eq=False)
class Volume:
    """The board's white middle swept this skewed box. In box coordinates it is [-1, 1] on each axis."""

    box_from_camera: np.ndarray  # (3, 4) affine

    def contains(self, rays: np.ndarray, depth_mm: np.ndarray, margin: float = 0) -> np.ndarray:
        inside = np.ones(depth_mm.shape, bool)
        for row in self.box_from_camera.astype(np.float32):
            inside &= np.abs(_along(rays, row) * depth_mm + row[3]) <= 1 + margin
        return inside

    def lengthened(self, share: float) -> "Volume":
        """Add that share of the sweep's travel at each end."""
        return Volume(self.box_from_camera / [[1], [1], [1 + 2 * share]])

    @property
    def corners_mm(self) -> np.ndarray:
        """Return the four corners of the near end, and then the same four of the far end."""
        box = np.array([(x, y, z) for z, (x, y) in itertools.product((-1, 1), ((-1, -1), (1, -1), (1, 1), (-1, 1)))])
        return np.linalg.solve(self.box_from_camera[:, :3], (box - self.box_from_camera[:, 3]).T).T


@dataclass(frozen=True, eq=False)
class LightRays:
    """This projective map takes camera points to (u, v, w).

    (u, v) is where the line from the projector's lens meets the middle board plane, in texels. w is 0 on that plane
    and grows with distance, by about one for each camera pixel that the light moves. Along a camera ray, u and v are
    linear in w, which makes w the natural measure of depth.
    """

    field_from_camera: np.ndarray  # (4, 4)
    w_range: tuple[float, float]  # of the sweep

    def lines(self, rays: np.ndarray) -> np.ndarray:
        """Return (u0, v0, du, dv) for each camera ray, which passes through (u0 + w du, v0 + w dv, w)."""
        (u, v, w, one), eye = self.field_from_camera[:, :3], self.field_from_camera[:, 3]
        rows = [eye[0] * w - eye[2] * u, eye[1] * w - eye[2] * v, eye[3] * u - eye[0] * one, eye[3] * v - eye[1] * one]
        matrix = np.array([*rows, eye[3] * w - eye[2] * one], np.float32)
        scale = 1 / _along(rays, matrix[-1])
        return np.stack([_along(rays, row) * scale for row in matrix[:-1]], -1)

    def depth_mm(self, rays: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return the camera z at which each ray reaches w."""
        up, down = self.field_from_camera[2:].astype(np.float32)
        return (up[3] - w * down[3]) / (w * _along(rays, down) - _along(rays, up))

    @cached_property
    def projector_mm(self) -> np.ndarray:
        """Return the point from which the light spreads. Parallel light gets a distant point."""
        u, v, w, one = self.field_from_camera
        middle_mm = np.array([0, 0, -w[3] / w[2]])  # where the camera's axis meets the middle plane
        source = np.linalg.svd(np.array([u, v, one]))[2][-1]
        towards = source[:3] - source[3] * middle_mm
        distance_mm = min(np.linalg.norm(towards) / max(abs(source[3]), 1e-12), 20 * middle_mm[2])
        return (middle_mm - np.sign(towards @ w[:3]) * distance_mm * unit(towards)).astype(np.float32)

    @property
    def along_stripes(self) -> np.ndarray:
        """Return the direction in which v grows, on the middle plane."""
        return unit(np.cross(self.field_from_camera[0, :3], self.field_from_camera[2, :3]))

    def mm_per_w(self, rays: np.ndarray, w: np.ndarray) -> np.ndarray:
        return self.depth_mm(rays, w + 0.5) - self.depth_mm(rays, w - 0.5)

    def w_at(self, rays: np.ndarray, depth_mm: np.ndarray) -> np.ndarray:
        up, down = self.field_from_camera[2:].astype(np.float32)
        return (depth_mm * _along(rays, up) + up[3]) / (depth_mm * _along(rays, down) + down[3])


def _along(rays: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Take the dot product with a row's first three numbers, for rays whose z is 1."""
    return rays[..., 0] * row[0] + rays[..., 1] * row[1] + row[2]


@portable
def texel_at(line: Any, w: Any) -> tuple[Any, Any]:
    """Return (u, v) at w. `line` is four numbers, or four arrays or tensors along its first axis."""
    return line[0] + w * line[2], line[1] + w * line[3]
