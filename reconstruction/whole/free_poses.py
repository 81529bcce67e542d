"""The poses' share of the optimisation: what the rays ask of each view, as against what they ask of the surface."""

from collections.abc import Sequence

import numpy as np

from nelu3d.core.vectors import dot
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.patches import Patches, Sight
from nelu3d.reconstruction.registration.transforms import moved
from nelu3d.reconstruction.sdf.rays import Rays
from nelu3d.reconstruction.whole.assembly import Assembly

_CARRYING_ROUNDS = 4


class FreePoses:
    def __init__(self, assembly: Assembly, solid: Solid, views: Sequence[Rays]) -> None:
        self.adjusted, self._adjustment = assembly.adjusted, assembly.adjustment
        self.carried_mm = np.zeros(len(solid.normals), np.float32)  # outwards, with the views that show each vertex
        self._solid, self._views = solid, views
        self._ends = np.cumsum([len(rays.pixels) for rays in views])[:-1]
        self._vertex = np.concatenate([solid.vertex_near(rays.points_mm) for rays in views])
        self._patches, patch = Patches.of(solid.vertices_mm, solid.normals, self._adjustment.patch_mm)
        self._patch = patch[self._vertex]

    def step(self, residual_mm: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """A `PoseStep`. The starting surface was fused from these views, so it is carried along by their mean."""
        solid, before = self._solid, self.adjusted.poses
        sights = map(Sight, *(np.split(part, self._ends) for part in (self._patch, residual_mm, precision)))
        self.adjusted = self._adjustment.step(before, self._patches, list(sights))
        motions = self.adjusted.poses @ np.linalg.inv(before) - np.eye(4)
        moves_mm = [moved(rays.points_mm, motion) for rays, motion in zip(self._views, motions, strict=True)]
        rise_mm = dot(np.concatenate(moves_mm), solid.normals.take(self._vertex, 0))
        sums = [np.bincount(self._vertex, part, len(solid.normals)) for part in (precision * rise_mm, precision)]
        total, weight = solid.smoothed(np.column_stack(sums), _CARRYING_ROUNDS).T
        mean_mm = total / (weight + np.float32(1e-9))
        self.carried_mm += mean_mm
        return rise_mm - mean_mm[self._vertex]
