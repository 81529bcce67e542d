"""Point-to-plane ICP, for a few unknowns that move many views, and for the poses of all the views together."""

from collections.abc import Sequence

import numpy as np

from nelu3d.reconstruction.registration.correspondences import SAMPLES, Views, spread_out
from nelu3d.reconstruction.registration.transforms import screw, twist_of

_DAMPING = 1e-3  # of the data's weight, which keeps a round or flat shape from sliding away
_NEIGHBOURS, _WIDEST_DEG = 10, 100
_LAST_GATE = 0.4  # tolerances
_POINTS_PER_ERROR = 30  # neighbouring points share their errors
_PAIRS_PER_ERROR = 60  # a view's errors are in all its pairs, and their rigid part makes none disagree


def gates_mm(views: Views, first_mm: float, steps: int) -> list[float]:
    return np.geomspace(max(first_mm, views.tolerance_mm), _LAST_GATE * views.tolerance_mm, steps).tolist()


def twist_scales(views: Views) -> np.ndarray:
    """The millimetres that the surface moves for each unit of a twist."""
    return np.repeat([views.radius_mm, 1.0], 3)


def normal_equations(sums: np.ndarray, pairs: np.ndarray, twists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For one unknown twist. `twists`, (views, 6, 6), says how it moves each view."""
    relative = twists[pairs[:, 0]] - twists[pairs[:, 1]]
    weighted = relative.transpose(0, 2, 1) @ sums[:, :6]
    return (weighted[..., :6] @ relative).sum(0), weighted[..., 6].sum(0)


def gauss_newton_step(views: Views, sums: np.ndarray, pairs: np.ndarray, twists: np.ndarray) -> np.ndarray:
    """The motion, (4, 4), for that unknown."""
    hessian, gradient = normal_equations(sums, pairs, twists)
    damping = (_DAMPING * np.trace(hessian[3:, 3:]) + 1e-6) * np.diag(twist_scales(views) ** 2)
    return screw(-np.linalg.solve(hessian + damping, gradient), views.centre_mm)


def neighbours(views: Views, members: Sequence[int], poses: np.ndarray) -> np.ndarray:
    """Pairs of views that may overlap: a few for each, however many there are."""
    pairs = views.pairs(members, members, poses, _WIDEST_DEG)
    each = (np.flatnonzero(pairs[:, 0] == view).tolist() for view in members)
    return pairs[[row for rows in each for row in spread_out(rows, _NEIGHBOURS)]]


def adjust_poses(
    views: Views,
    members: Sequence[int],
    poses: np.ndarray,
    gates: Sequence[float],
    samples: int = SAMPLES,
    well_lit: bool = False,
) -> np.ndarray:
    """All the members' poses at once. The given ones are a prior, which holds whatever the shape leaves free."""
    start, poses, count = poses, poses.copy(), len(members)
    pairs = neighbours(views, members, poses)
    for gate_mm in gates:
        prior = _prior(views, count) * min(2 * views.settings.table_sigma_mm / gate_mm, 1) ** 2  # as loose as the gate
        sums = views.compare(pairs, poses, samples, gate_mm, well_lit=well_lit).sums
        weight = np.trace(sums[:, 3:6, 3:6], axis1=1, axis2=2).sum()
        sums /= _POINTS_PER_ERROR * min(sums[:, 6, 6].sum() / (weight + 1e-9), views.tolerance_mm**2 / 25) + 1e-6
        hessian, gradient = _pose_equations(sums, pairs, members)
        strayed = np.array([twist_of(poses[view] @ np.linalg.inv(start[view]), views.centre_mm) for view in members])
        # A view that has left its prior far behind, as when the table slips, is let go.
        strayed_sigmas = (prior * strayed.ravel() ** 2).reshape(count, 6).sum(1)
        held = prior / np.repeat(1 + strayed_sigmas / 9, 6)
        steps = -np.linalg.solve(hessian + np.diag(held), gradient + held * strayed.ravel()).reshape(count, 6)
        for view, step in zip(members, steps, strict=True):
            poses[view] = screw(step, views.centre_mm) @ poses[view]
    return poses


def pose_covariance(views: Views, members: Sequence[int], poses: np.ndarray) -> np.ndarray:
    """Of the adjusted members' twists. Its scale is how far each pair, alone, would move from the common answer."""
    pairs = neighbours(views, members, poses)
    sums = views.compare(pairs, poses, SAMPLES, _LAST_GATE * views.tolerance_mm).sums
    hessians, gradients = sums[:, :6, :6], sums[:, :6, 6:]
    damped = hessians + np.diag(twist_scales(views) ** 2)
    disagreement = (gradients * np.linalg.solve(damped, gradients)).sum()
    freedom = np.trace(np.linalg.solve(damped, hessians), axis1=1, axis2=2).sum()
    hessian = _pose_equations(sums, pairs, members)[0] * freedom / (_PAIRS_PER_ERROR * disagreement + 1e-9)
    return np.linalg.inv(hessian + np.diag(_prior(views, len(members))) / 100)


def _prior(views: Views, count: int) -> np.ndarray:
    return np.tile(twist_scales(views) ** 2, count) / views.settings.table_sigma_mm**2


def _pose_equations(sums: np.ndarray, pairs: np.ndarray, members: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian and the gradient for a twist of each member."""
    count, slot = len(members), np.zeros(max(members) + 1, int)
    slot[list(members)] = range(count)
    source, target = slot[pairs].T
    blocks, gradient = np.zeros((count, count, 6, 6)), np.zeros((count, 6))
    for one, other, sign in ((source, target, 1), (target, source, -1)):
        np.add.at(blocks, (one, one), sums[:, :6, :6])
        np.add.at(blocks, (one, other), -sums[:, :6, :6])
        np.add.at(gradient, one, sign * sums[:, :6, 6])
    return blocks.transpose(0, 2, 1, 3).reshape(6 * count, -1), gradient.ravel()
