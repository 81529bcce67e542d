"""Two surfaces that already lie on each other are settled exactly here, and compared patch by patch.

A patch averages many points, so this finds marks that are too shallow, or too little apart, for any one point to deny.
"""

from typing import NamedTuple

import numpy as np

from nelu3d.geometry.icp import outer_sums, point_to_plane_jacobian, solve_twist
from nelu3d.geometry.rigid import rotate_vectors, screw, transform_points
from nelu3d.geometry.robust import cauchy, mad_sigma
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Views
from nelu3d.reconstruction.registration.patches import Patches

_PATCH_PX, _PATCHES_PER_RADIUS = 5, 16  # a patch's side is the larger of these
_SIGMA_PX, _BENT_SIGMA_PX = 0.05, 0.3  # a patch's noise floor: on any, and per radian of spread in its normals
_POINTS_PER_ERROR = 4  # neighbouring points share their errors, so a patch needs this many of each surface


class Relief(NamedTuple):
    points_mm: np.ndarray
    normals: np.ndarray
    sigma_mm: np.ndarray

    @classmethod
    def of(cls, views: Views, group: list[int], poses: np.ndarray, edges: bool) -> "Relief":
        """Take as many samples as six views have, whatever the size of the group, with or without `edges` and rims."""
        count = 6 * SAMPLES // len(group)
        own = {view: views.samples[view, :count][views.even[view, :count] | edges] for view in group}
        parts = (cls(rows[:, :3], rows[:, 3:6], rows[:, 6]).moved(poses[view]) for view, rows in own.items())
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def moved(self, motion: np.ndarray) -> "Relief":
        return Relief(transform_points(self.points_mm, motion), rotate_vectors(self.normals, motion), self.sigma_mm)


def count_differing_patches(views: Views, moving: Relief, fixed: Relief, motion: np.ndarray, sigmas: float) -> int:
    """Count the patches that differ by over so many `sigmas`, after the best rigid motion near this one."""
    rows, variance = _compare_patches(views, moving.moved(motion), fixed)
    for _ in range(3):
        sums = outer_sums(rows, cauchy(rows[:, 6] ** 2 / (sigmas**2 * variance)) / variance)
        motion = screw(solve_twist(sums, views.radius_mm, damping=1e-5), views.centre_mm) @ motion
        rows, variance = _compare_patches(views, moving.moved(motion), fixed)
    gaps = np.abs(rows[:, 6]) / np.sqrt(variance)
    # The poses within each group are not final, and what they leave is spread over all the patches.
    return int(np.count_nonzero(gaps > sigmas * max(mad_sigma(gaps), 1))) if len(gaps) else 0


def _compare_patches(views: Views, first: Relief, second: Relief) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each shared patch, with its Jacobian and then the gap, and the gap's variance."""
    points_mm, normals, sigma_mm = map(np.concatenate, zip(first, second, strict=True))
    side_mm = max(_PATCH_PX * views.pixel_mm, views.radius_mm / _PATCHES_PER_RADIUS)
    patches, patch = Patches.of(points_mm, normals, side_mm)
    slot, slots = 2 * (patch + 1) + (np.arange(len(patch)) >= len(first.sigma_mm)), 2 * len(patches.spread) + 2
    parts = None, sigma_mm**-2.0, patches.heights_mm(patch, points_mm, normals) / sigma_mm**2
    count, weight, total = (np.bincount(slot, part, slots)[2:].reshape(-1, 2) for part in parts)
    shared = count.min(1) >= _POINTS_PER_ERROR
    gaps_mm = (total[shared] / weight[shared]) @ [1, -1]
    floor = views.pixel_mm**2 * (_SIGMA_PX**2 + (_BENT_SIGMA_PX * patches.spread[shared]) ** 2)
    jacobians = point_to_plane_jacobian(patches.points_mm[shared], patches.normals[shared], views.centre_mm)
    return np.column_stack([jacobians, gaps_mm]), floor + (_POINTS_PER_ERROR / weight[shared]).sum(1)
