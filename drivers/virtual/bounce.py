"""One bounce of matt light between coarse patches of the solids that the camera sees."""

import cv2
import numpy as np

from nelu3d.drivers.virtual.frames import dot
from nelu3d.drivers.virtual.tracing import Samples

_PATCHES = 1200


class Bounce:
    def __init__(self, samples: Samples, solid: np.ndarray, focal_px: float, strength: float) -> None:
        """`solid` (height, width) marks the pixels that exchange light."""
        self._shape = height, width = solid.shape
        self._pixels = np.flatnonzero(solid)
        self._side = side = int(np.ceil(np.sqrt(len(self._pixels) / _PATCHES)))
        self._grid = -(-height // side), -(-width // side)
        y, x = np.divmod(self._pixels, width)
        cell = y // side * self._grid[1] + x // side

        # A patch stands where its most central pixel does: a mean across an edge would hang in mid-air.
        central_first = np.argsort(np.hypot(x % side - (side - 1) / 2, y % side - (side - 1) / 2), kind="stable")
        self._cells, first = np.unique(cell[central_first], return_index=True)
        self._patch = np.searchsorted(self._cells, cell)
        points, normals = (v[:, self._pixels[central_first[first]]] for v in (samples.points, samples.normals))

        area = (samples.points[2, self._pixels] / focal_px) ** 2 / np.maximum(samples.cos_view[self._pixels], 0.15)
        self._power = area * samples.matt[self._pixels]
        offset = points[:, None, :] - points[:, :, None]  # from receiver to sender
        distance2 = dot(offset, offset) + 1e-6
        facing = np.maximum(dot(offset, normals[:, :, None]), 0)
        softened = np.pi * distance2 + np.bincount(self._patch, area).astype(np.float32)
        self._transfer = facing * facing.T / (distance2 * softened)

        coverage = np.maximum(self._spread(np.ones(len(self._cells))), 1e-3)
        self._gain = strength * solid * samples.albedo.reshape(solid.shape) / coverage

    def __call__(self, light: np.ndarray) -> np.ndarray:
        """The image that the bounce adds, given the projector's light at each pixel."""
        power = np.bincount(self._patch, self._power * light[self._pixels]).astype(np.float32)
        return self._gain * self._spread(self._transfer @ power)

    def _spread(self, values: np.ndarray) -> np.ndarray:
        grid = np.zeros(self._grid, np.float32)
        grid.flat[self._cells] = values
        return cv2.resize(grid, None, fx=self._side, fy=self._side)[: self._shape[0], : self._shape[1]]
