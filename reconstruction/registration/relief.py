"""Two surfaces that already lie on each other are settled exactly here, and compared patch by patch.

A patch averages many points, so this finds marks that are too shallow, or too little apart, for any one point to deny.
"""

from typing import NamedTuple

import numpy as np

from nelu3d.geometry.icp import outer_sums, point_to_plane_jacobian, solve_twist
from nelu3d.geometry.rigid import rotate_vectors, screw, transform_points
from nelu3d.geometry.robust import cauchy, mad_sigma
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Views
from nelu3d.reconstruction.registration.patches import POINTS_PER_ERROR, Patches

_PATCH_PX, _PATCHES_PER_RADIUS = 5, 16  # a patch's side is the larger of these
_SIGMA_PX, _BENT_SIGMA_PX = 0.05, 0.3  # a patch's noise floor: on any, and per radian of spread in its normals


class Relief(NamedTuple):
    points_mm: np.ndarray
    normals: np.ndarray
    sigma_mm: np.ndarray
    edges: bool  # whether it has the points at edges and rims

    @classmethod
    def of(cls, views: Views, group: list[int], poses: np.ndarray, edges: bool) -> "Relief":
        """Take as many samples as six views have, whatever the size of the group."""
        count = 6 * SAMPLES // len(group)
        own = {view: views.samples[view, :count][views.even[view, :count] | edges] for view in group}
        points_mm = np.concatenate([transform_points(rows[:, :3], poses[view]) for view, rows in own.items()])
        normals = np.concatenate([rotate_vectors(rows[:, 3:6], poses[view]) for view, rows in own.items()])
        return cls(points_mm, normals, np.concatenate([rows[:, 6] for rows in own.values()]), edges)

    def moved(self, motion: np.ndarray) -> "Relief":
        return self._replace(
            points_mm=transform_points(self.points_mm, motion), normals=rotate_vectors(self.normals, motion)
        )


def settle(views: Views, moving: Relief, fixed: Relief, motion: np.ndarray, sigmas: float) -> np.ndarray:
    """Find the best rigid motion near this one. A patch that differs by so many `sigmas` counts half."""
    for _ in range(3):
        rows, variance = _compare_patches(views, moving.moved(motion), fixed)
        sums = outer_sums(rows, cauchy(rows[:, 6] ** 2 / (sigmas**2 * variance)) / variance)
        motion = screw(solve_twist(sums, views.radius_mm, damping=1e-5), views.centre_mm) @ motion
    return motion


def count_differing_patches(views: Views, moving: Relief, fixed: Relief, motion: np.ndarray, sigmas: float) -> int:
    """Count the patches that differ by over so many `sigmas`, once the motion has been settled."""
    rows, variance = _compare_patches(views, moving.moved(settle(views, moving, fixed, motion, sigmas)), fixed)
    gaps = np.abs(rows[:, 6]) / np.sqrt(variance)
    # The poses within each group are not final, and what they leave is spread over all the patches.
    return int(np.count_nonzero(gaps > sigmas * max(mad_sigma(gaps), 1))) if len(gaps) else 0


def _compare_patches(views: Views, first: Relief, second: Relief) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each shared patch, with its Jacobian and then the gap, and the gap's variance."""
    points_mm, normals, sigma_mm = map(np.concatenate, zip(first[:3], second[:3], strict=True))
    side_mm = max(_PATCH_PX * views.pixel_mm, views.radius_mm / _PATCHES_PER_RADIUS)
    patches, patch = Patches.of(points_mm, normals, side_mm)
    slot, slots = 2 * (patch + 1) + (np.arange(len(patch)) >= len(first.sigma_mm)), 2 * len(patches.spread) + 2
    heights_mm = patches.heights_mm(patch, points_mm, normals)
    parts = None, *(heights_mm**power / sigma_mm**2 for power in range(3))
    count, *sums = (np.bincount(slot, part, slots)[2:].reshape(-1, 2) for part in parts)
    shared = count.min(1) >= POINTS_PER_ERROR
    weight, total, squares = (part[shared] for part in sums)
    # Where edges are left out, a patch that scatters holds both faces of a small step, in shares that differ by chance.
    scatter = np.maximum(squares / weight - (total / weight) ** 2, 0) / POINTS_PER_ERROR * (not first.edges)
    noise = np.maximum(POINTS_PER_ERROR / weight, scatter).sum(1)
    floor = views.pixel_mm**2 * (_SIGMA_PX**2 + (_BENT_SIGMA_PX * patches.spread[shared]) ** 2)
    jacobians = point_to_plane_jacobian(patches.points_mm[shared], patches.normals[shared], views.centre_mm)
    return np.column_stack([jacobians, total / weight @ [1, -1]]), floor + noise
