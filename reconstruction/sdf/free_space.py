"""Where the object is known not to be: wherever a view saw through, and under the table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nelu3d.reconstruction.registration.depth_view import DepthView
from nelu3d.reconstruction.registration.table_plane import heights_mm


@dataclass(frozen=True, eq=False)
class FreeSpace:
    views: Sequence[DepthView]
    object_from_view: np.ndarray  # (views, 4, 4)
    tables: Sequence[np.ndarray]  # the table's plane in the object's frame, for each placement
    margin_mm: float  # in front of what a view saw

    def least_distance_mm(self, points_mm: np.ndarray, in_the_open_mm: float) -> np.ndarray:
        """A lower bound on the signed distance."""
        seen = np.zeros(len(points_mm), bool)
        for view, pose in zip(self.views, self.object_from_view, strict=True):
            seen |= view.saw_through(points_mm, pose, self.margin_mm)
        return np.where(seen, np.float32(in_the_open_mm), np.minimum(self.under_tables_mm(points_mm), in_the_open_mm))

    def under_tables_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """How far each point lies under the table, in the placement that puts it deepest."""
        under_mm = np.full(len(points_mm), -np.inf, np.float32)
        for table in self.tables:
            np.maximum(under_mm, -heights_mm(points_mm, table), out=under_mm)
        return under_mm
