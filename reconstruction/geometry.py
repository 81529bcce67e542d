"""The calibrated volume, and the light-ray coordinates that the colour field is a function of."""

import itertools
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Volume:
    """The skewed box that the board's white middle swept. In box coordinates it is [-1, 1] on each axis."""

    box_from_camera: np.ndarray  # (3, 4) affine

    def contains(self, points_mm: np.ndarray, margin: float = 0) -> np.ndarray:
        box = points_mm @ self.box_from_camera[:, :3].T.astype(np.float32) + np.float32(self.box_from_camera[:, 3])
        return (np.abs(box, out=box) <= 1 + margin) @ np.ones(3, np.uint8) == 3

    @property
    def corners_mm(self) -> np.ndarray:
        """Four around the near end, then the same four around the far end."""
        box = np.array([(x, y, z) for z, (x, y) in itertools.product((-1, 1), ((-1, -1), (1, -1), (1, 1), (-1, 1)))])
        return np.linalg.solve(self.box_from_camera[:, :3], (box - self.box_from_camera[:, 3]).T).T


@dataclass(frozen=True, eq=False)
class LightRays:
    """A projective map from camera points to (u, v, w).

    (u, v) is where the line from the projector's lens meets the middle board plane, in texels. w is 0 on that plane
    and grows with distance, by about one for each camera pixel that the light moves. Along a camera ray, u and v are
    linear in w, which makes w the natural measure of depth.
    """

    field_from_camera: np.ndarray  # (4, 4)
    w_range: tuple[float, float]  # of the sweep

    def lines(self, rays: np.ndarray) -> np.ndarray:
        """(u0, v0, du, dv) for each camera ray: it passes through (u0 + w du, v0 + w dv, w)."""
        eye = self.field_from_camera[:, 3]
        far = rays @ self.field_from_camera[:, :3].T.astype(np.float32)
        scale = (far[..., 2] * np.float32(eye[3]) - far[..., 3] * np.float32(eye[2]))[..., None]
        to_lines = np.array(
            [[-eye[2], 0, eye[3], 0], [0, -eye[2], 0, eye[3]], [eye[0], eye[1], 0, 0], [0, 0, -eye[0], -eye[1]]]
        )
        return far @ to_lines.astype(np.float32) / scale

    def depth_mm(self, rays: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Camera z at which each ray reaches w."""
        up, down = self.field_from_camera[2:].astype(np.float32)
        return (up[3] - w * down[3]) / (w * (rays @ down[:3]) - rays @ up[:3])

    def w_at(self, rays: np.ndarray, depth_mm: np.ndarray) -> np.ndarray:
        up, down = self.field_from_camera[2:].astype(np.float32)
        return (depth_mm * (rays @ up[:3]) + up[3]) / (depth_mm * (rays @ down[:3]) + down[3])
