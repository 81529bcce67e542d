"""The registered views, seen as one object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nelu3d.core.views import ViewLabel
from nelu3d.reconstruction.compute.threads import read_ahead
from nelu3d.reconstruction.registration.adjustment import Adjusted, Adjustment
from nelu3d.reconstruction.registration.correspondences import spread_out
from nelu3d.reconstruction.registration.depth_view import DepthView
from nelu3d.reconstruction.registration.register import Registration
from nelu3d.reconstruction.registration.transforms import moved, turned
from nelu3d.reconstruction.sdf.free_space import FreeSpace
from nelu3d.reconstruction.sdf.fusion import Cloud
from nelu3d.reconstruction.settings import WholeSettings
from nelu3d.reconstruction.whole.solved_view import SolvedView

_MOST_CARVERS = 24  # views; more would see little more space, at a cost that grows with the square of their number
_SURE_PX = 0.08  # pixel widths: the sigma of a point whose weight is 1
_POINTS_PER_ERROR = 4.0  # the weight that one view's points have around a vertex, and they share their error
POSE_SIGMA_PX = 0.025  # no point is surer than this


@dataclass(frozen=True, eq=False)
class Assembly:
    labels: list[ViewLabel]
    views: list[SolvedView]
    adjustment: Adjustment
    adjusted: Adjusted

    @classmethod
    def of(cls, labels: Sequence[ViewLabel], views: Sequence[SolvedView], registration: Registration) -> "Assembly":
        """Without the points that other views saw through."""
        members = registration.adjustment.members
        labels, views = [labels[view] for view in members], [views[view] for view in members]
        whole = cls(labels, views, registration.adjustment, registration.adjusted)
        free_space = whole.free_space()
        kept = read_ahead(lambda index: whole._not_outvoted(index, free_space), range(len(views)))
        return replace(whole, views=list(map(SolvedView.only, views, kept)))

    def _not_outvoted(self, index: int, free_space: FreeSpace) -> np.ndarray:
        """A false surface that lies too deep sees through the true one, so a single view cannot delete a point."""
        own, tolerance_mm = self.views[index].depth, free_space.margin_mm
        points_mm = moved(own.points_mm, self.poses[index])
        kept = free_space.least_distance_mm(points_mm, np.inf) < tolerance_mm
        doubted_mm = points_mm[~kept]
        votes = np.zeros(len(doubted_mm), int)
        for other, pose in zip(*self.carvers(), strict=True):
            if other is not own:
                votes += other.shows(doubted_mm, pose, tolerance_mm)
                votes -= other.saw_through(doubted_mm, pose, tolerance_mm)
        kept[~kept] = (votes >= 0) & (free_space.under_tables_mm(doubted_mm) < tolerance_mm)
        return kept

    @property
    def poses(self) -> np.ndarray:
        """(views, 4, 4), object_from_view; the object's frame is the first view's."""
        return self.adjusted.poses

    @property
    def table(self) -> np.ndarray | None:
        """Its plane, in every camera's frame."""
        return self.adjustment.views.table

    @cached_property
    def pixel_mm(self) -> float:
        return float(np.median([view.depth.pixel_mm for view in self.views]))

    @cached_property
    def usual_sigma_mm(self) -> float:
        """Of a point whose weight is 1."""
        sigmas_mm = np.concatenate([view.depth.sigma_mm[::16] for view in self.views])
        return max(_SURE_PX * self.pixel_mm, float(np.median(sigmas_mm)))

    def sigma_mm(self, support: np.ndarray) -> np.ndarray:
        """Of the fused surface, along its normal, where the points have this weight."""
        return np.float32(self.usual_sigma_mm) * np.sqrt(_POINTS_PER_ERROR / (support + np.float32(5e-3)))

    @cached_property
    def cloud(self) -> Cloud:
        posed = [(view.depth, pose) for view, pose in zip(self.views, self.poses, strict=True)]
        sigma_mm = np.concatenate([np.hypot(depth.sigma_mm, depth.straddling_sigma_mm()) for depth, _ in posed])
        return Cloud(
            np.concatenate([moved(depth.points_mm, pose) for depth, pose in posed]),
            np.concatenate([turned(depth.normals, pose) for depth, pose in posed]),
            self.usual_sigma_mm**2 / (sigma_mm**2 + (POSE_SIGMA_PX * self.pixel_mm) ** 2),
        )

    def carvers(self) -> tuple[list[DepthView], np.ndarray]:
        """The views whose free space counts, and their poses."""
        chosen = spread_out(range(len(self.views)), _MOST_CARVERS)
        return [self.views[view].depth for view in chosen], self.poses[chosen]

    def free_space(self) -> FreeSpace:
        tables = list[np.ndarray]()
        for table in () if self.table is None else self.table @ np.linalg.inv(self.poses):
            if all(table[:3] @ other[:3] < 0.999 for other in tables):
                tables.append(table)
        return FreeSpace(*self.carvers(), tables, self.adjustment.views.tolerance_mm)

    def cell_mm(self, settings: WholeSettings) -> float:
        """A pixel's width, or more if that would give too many cells."""
        cloud, coarse_mm = self.cloud[::7], 8 * self.pixel_mm
        cells = ((cloud.points_mm - cloud.points_mm.min(0)) // coarse_mm).astype(np.int64)
        area_mm2 = len(np.unique(cells @ [1 << 42, 1 << 21, 1])) * coarse_mm**2
        return max(settings.cell_px * self.pixel_mm, float(np.sqrt(area_mm2 / settings.most_cells)))
