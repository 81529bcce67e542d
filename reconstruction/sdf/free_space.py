"""Where the object is known not to be: wherever a view saw through, and under the table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nelu3d.reconstruction.compute.threads import kernel, parallel_for
from nelu3d.reconstruction.registration.depth_view import DepthView, pixel_of, transformed
from nelu3d.reconstruction.registration.table_plane import heights_mm


@dataclass(frozen=True, eq=False)
class FreeSpace:
    views: Sequence[DepthView]
    object_from_view: Sequence[np.ndarray]
    tables: Sequence[np.ndarray]  # the table's plane in the object's frame, for each placement
    margin_mm: float  # in front of what a view saw

    def sightings(self, points_mm: np.ndarray) -> np.ndarray:
        """How many views saw through each point."""
        counts = np.zeros(len(points_mm), np.uint8)
        for view, pose in zip(self.views, self.object_from_view, strict=True):
            camera = np.linalg.inv(pose).astype(np.float32), view.pinhole, view.free_mm - np.float32(self.margin_mm)
            parallel_for(_count, len(counts), points_mm, *camera, counts, pieces_per_core=1)
        return counts

    def least_distance_mm(self, points_mm: np.ndarray, in_the_open_mm: float) -> np.ndarray:
        """A lower bound on the signed distance."""
        least = np.where(self.sightings(points_mm) > 0, np.float32(in_the_open_mm), -np.inf)
        for table in self.tables:
            np.maximum(least, -heights_mm(points_mm, table), out=least)
        return least


@kernel
def _count(
    start: int,
    stop: int,
    points: np.ndarray,
    view_from_object: np.ndarray,
    pinhole: np.ndarray,
    free: np.ndarray,
    counts: np.ndarray,
) -> None:
    (rows, columns), flat = free.shape, free.ravel()
    for n in range(start, stop):
        x, y, z = transformed(view_from_object, points[n, 0], points[n, 1], points[n, 2], np.float32(1))
        pixel = pixel_of(pinhole, rows, columns, x, y, z)
        if pixel >= 0 and z < flat[pixel]:
            counts[n] += 1
