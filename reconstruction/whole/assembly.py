"""An `Assembly` is the registered views, seen as one object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nelu3d.core.views import ViewLabel
from nelu3d.geometry.rigid import label_cubes, rotate_vectors, transform_points
from nelu3d.reconstruction.meshing.fusion import Cloud
from nelu3d.reconstruction.registration.adjustment import Adjusted, Adjustment
from nelu3d.reconstruction.registration.correspondences import spread_out
from nelu3d.reconstruction.registration.depth_view import DepthView
from nelu3d.reconstruction.registration.patches import POINTS_PER_ERROR
from nelu3d.reconstruction.registration.register import Registration
from nelu3d.reconstruction.registration.table_plane import heights_mm
from nelu3d.reconstruction.settings import WholeSettings
from nelu3d.reconstruction.whole.solved_view import SolvedView
from nelu3d.reconstruction.whole.voting import find_refuted_pixels, vote_on_points
from nelu3d.threads import parallel_map

_SURE_PX = 0.08  # pixel widths: the sigma of a point whose weight is 1
POSE_SIGMA_PX = 0.025  # no point is surer than this


@dataclass(frozen=True, eq=False)
class Assembly:
    labels: list[ViewLabel]
    views: list[SolvedView]
    adjustment: Adjustment
    adjusted: Adjusted

    @classmethod
    def of(cls, labels: Sequence[ViewLabel], views: Sequence[SolvedView], registration: Registration) -> "Assembly":
        """Assemble the registered views, without the points and the free space that the other views refute."""
        members = registration.adjustment.members
        labels, views = [labels[view] for view in members], [views[view] for view in members]
        whole = cls(labels, views, registration.adjustment, registration.adjusted)
        votes = parallel_map(whole._vote, range(len(views)))
        upheld_mm, tolerance_mm = np.concatenate([upheld for _, upheld in votes]), whole.adjustment.views.tolerance_mm

        def correct(index: int) -> SolvedView:
            view, kept = views[index], votes[index][0]
            refuted = find_refuted_pixels((view.depth, whole.poses[index]), kept, upheld_mm, tolerance_mm)
            kept = np.append(kept, False)
            kept[view.depth.point_at[refuted]] = False
            return replace(view, depth=view.depth.without_free_space(refuted)).only(kept[:-1])

        return replace(whole, views=parallel_map(correct, range(len(views))))

    def _vote(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the view's points to keep. Also returns those that another view saw through, and that won the vote."""
        own, tolerance_mm = self.views[index].depth, self.adjustment.views.tolerance_mm
        points_mm = transform_points(own.points_mm, self.poses[index])
        doubted = self.min_distance_mm(points_mm, np.inf) >= tolerance_mm
        others = [(view, pose) for view, pose in zip(*self.carvers(), strict=True) if view is not own]
        kept = ~doubted
        kept[doubted] = vote_on_points(points_mm[doubted], own.sigma_mm[doubted], others, self._weigh, tolerance_mm)
        kept[doubted] &= self._under_table_mm(points_mm[doubted]) < tolerance_mm
        return kept, points_mm[kept & doubted]

    def _weigh(self, sigma_mm: np.ndarray) -> np.ndarray:
        return (self.usual_sigma_mm / np.maximum(sigma_mm, self.usual_sigma_mm)) ** 2

    @property
    def poses(self) -> np.ndarray:
        """Return each `object_from_view`, (views, 4, 4). The object's frame is the first view's."""
        return self.adjusted.poses

    @property
    def table(self) -> np.ndarray | None:
        """Return the table's plane, which is the same in every camera's frame."""
        return self.adjustment.views.table

    @cached_property
    def pixel_mm(self) -> float:
        return float(np.median([view.depth.pixel_mm for view in self.views]))

    @cached_property
    def usual_sigma_mm(self) -> float:
        """Return the sigma of a point whose weight is 1."""
        sigmas_mm = np.concatenate([view.depth.sigma_mm[::16] for view in self.views])
        return max(_SURE_PX * self.pixel_mm, float(np.median(sigmas_mm)))

    def sigma_mm(self, support: np.ndarray) -> np.ndarray:
        """Return the sigma of the fused surface along its normal, where the points' weights add up to `support`."""
        return np.float32(self.usual_sigma_mm) * np.sqrt(POINTS_PER_ERROR / (support + np.float32(5e-3)))

    @cached_property
    def cloud(self) -> Cloud:
        posed = [(view.depth, pose) for view, pose in zip(self.views, self.poses, strict=True)]
        sigma_mm = np.concatenate([np.hypot(depth.sigma_mm, depth.straddling_sigma_mm()) for depth, _ in posed])
        return Cloud(
            np.concatenate([transform_points(depth.points_mm, pose) for depth, pose in posed]),
            np.concatenate([rotate_vectors(depth.normals, pose) for depth, pose in posed]),
            self.usual_sigma_mm**2 / (sigma_mm**2 + (POSE_SIGMA_PX * self.pixel_mm) ** 2),
        )

    def carvers(self) -> tuple[list[DepthView], np.ndarray]:
        """Return the views whose free space counts, and their poses."""
        # More views would see little more space, at a cost that grows with the square of their number.
        chosen = spread_out(range(len(self.views)), max_count=24)
        return [self.views[view].depth for view in chosen], self.poses[chosen]

    def min_distance_mm(self, points_mm: np.ndarray, free_space_mm: float) -> np.ndarray:
        """Bound the signed distance from below. The object is not where a view saw through, nor under the table."""
        seen = np.zeros(len(points_mm), bool)
        for view, pose in zip(*self.carvers(), strict=True):
            seen |= view.saw_through(points_mm, pose, self.adjustment.views.tolerance_mm)
        return np.where(seen, np.float32(free_space_mm), np.minimum(self._under_table_mm(points_mm), free_space_mm))

    def _under_table_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """Return how far each point lies under the table, in the placement that puts it deepest."""
        under_mm, ups = np.full(len(points_mm), -np.inf, np.float32), list[np.ndarray]()
        for table in () if self.table is None else self.table @ np.linalg.inv(self.poses):
            if all(table[:3] @ up < 0.999 for up in ups):
                ups.append(table[:3])
                np.maximum(under_mm, -heights_mm(points_mm, table), out=under_mm)
        return under_mm

    def cell_mm(self, settings: WholeSettings) -> float:
        """Choose the mesh's cell: a pixel's width, or more if that would give too many cells."""
        coarse_mm = 8 * self.pixel_mm
        area_mm2 = (label_cubes(self.cloud.points_mm[::7], coarse_mm).max() + 1) * coarse_mm**2
        return max(settings.cell_px * self.pixel_mm, float(np.sqrt(area_mm2 / settings.most_cells)))
