"""Views on one turntable share an axis. Their poses are drawn to it as far as the table proves to run true."""

from collections.abc import Sequence

import numpy as np

from nelu3d.reconstruction.registration.correspondences import Views
from nelu3d.reconstruction.registration.icp import pose_covariance, twist_scales
from nelu3d.reconstruction.registration.transforms import cross_matrix, screw

_WOBBLES_PX = np.geomspace(0.005, 100, 30)  # the sigmas that are tried
_LEAST_VIEWS = 3


def on_common_axes(views: Views, members: list[int], poses: np.ndarray, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """A Kalman update for each group, with the wobble that makes its views' own poses likeliest."""
    covariance, twists = pose_covariance(views, members, poses), np.zeros(6 * len(members))
    for group in (group for group in groups if len(group) >= _LEAST_VIEWS):
        off_axis_mm, by_twist = _off_axis(views, poses[list(group)])
        jacobian = np.zeros((len(off_axis_mm), len(twists)))
        jacobian[:, [6 * members.index(view) + part for view in group for part in range(6)]] = by_twist
        variances, directions = np.linalg.eigh(jacobian @ covariance @ jacobian.T)
        jacobian, off_axis_mm = directions.T @ jacobian, directions.T @ (off_axis_mm + jacobian @ twists)
        totals = variances + (_WOBBLES_PX[:, None] * views.pixel_mm) ** 2
        total = totals[(off_axis_mm**2 / totals + np.log(totals)).sum(1).argmin()]
        gain = covariance @ jacobian.T / total
        twists, covariance = twists - gain @ off_axis_mm, covariance - gain @ jacobian @ covariance
    poses = poses.copy()
    for view, twist in zip(members, twists.reshape(-1, 6), strict=True):
        poses[view] = screw(twist, views.centre_mm) @ poses[view]
    return poses


def _off_axis(views: Views, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point on the axis has one place in the camera's frame and one in the object's, whatever the angle.

    These are the independent parts of what is left of that for two such points, and their Jacobian.
    """
    rotations, centre_mm, count = poses[:, :3, :3], views.centre_mm, len(poses)
    design = np.concatenate([rotations, np.broadcast_to(-np.eye(3), rotations.shape)], 2).reshape(-1, 6)
    shifts_mm = (rotations @ centre_mm + poses[:, :3, 3] - centre_mm).ravel()
    left, sizes, right = np.linalg.svd(design, full_matrices=False)
    left, middle_mm = left[:, :5], -(shifts_mm @ left[:, :5] / sizes[:5]) @ right[:5]
    residuals, jacobians = [], []
    for side in (-1, 1):
        places_mm = rotations @ (middle_mm + side * views.radius_mm * right[5])[:3] + shifts_mm.reshape(-1, 3)
        jacobian = np.zeros((count, 3, count, 6))
        jacobian[range(count), :, range(count)] = [np.c_[-cross_matrix(place), np.eye(3)] for place in places_mm]
        both = np.c_[jacobian.reshape(3 * count, -1), (places_mm - places_mm.mean(0)).ravel()]
        both -= left @ (left.T @ both)
        residuals.append(both[:, -1])
        jacobians.append(both[:, :-1])
    jacobian = np.concatenate(jacobians)
    basis = np.linalg.svd(jacobian / np.tile(twist_scales(views), count), full_matrices=False)[0][:, : 5 * count - 9]
    return basis.T @ np.concatenate(residuals), basis.T @ jacobian
