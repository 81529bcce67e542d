"""Point-to-plane ICP with outlines solves for one twist that moves many views, or for every view's own pose."""

from collections.abc import Sequence

import numpy as np

from nelu3d.geometry.icp import outer_sums, solve_twist, total_weight, twist_scales
from nelu3d.geometry.rigid import screw, to_twist
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Views, spread_out
from nelu3d.reconstruction.registration.mask_loss import outline_rows

_DAMPING, _OWN_DAMPING = 1e-3, 0.01  # of the data's weight, which keeps a round or flat shape from sliding away

MAX_PAIR_ANGLE_DEG = 100  # between the directions of two views that may overlap
_LAST_GATE = 0.4  # tolerances
_POINTS_PER_ERROR = 30  # neighbouring points share their errors
_SAMPLES_PER_RAY = 6  # surface samples for each ray of the outline
_OUTLINE_WEIGHT = 0.02  # in square pixel widths, so that a ray counts as a third of a point


def schedule_gates_mm(views: Views, first_mm: float, steps: int) -> list[float]:
    return np.geomspace(max(first_mm, views.tolerance_mm), _LAST_GATE * views.tolerance_mm, steps).tolist()


def sums_with_outlines(views: Views, pairs: np.ndarray, poses: np.ndarray, samples: int, gate_mm: float) -> np.ndarray:
    """Return sums like `Correspondences.sums`, for the faces, the table and the outlines together."""
    compared = views.compare(pairs, poses, samples, gate_mm)
    rows, weights = outline_rows(views, pairs, poses, samples // _SAMPLES_PER_RAY, max(gate_mm, 2 * views.pixel_mm))
    return compared.sums + compared.contact + outer_sums(rows[..., :7], _OUTLINE_WEIGHT * views.pixel_mm**2 * weights)


def normal_equations(sums: np.ndarray, pairs: np.ndarray, twists: np.ndarray) -> np.ndarray:
    """Add the pairs' sums into (6, 7) equations for one twist. `twists` (views, 6, 6) say how it moves each view."""
    relative = twists[pairs[:, 0]] - twists[pairs[:, 1]]
    weighted = relative.mT @ sums[:, :6]
    return np.column_stack([(weighted[..., :6] @ relative).sum(0), weighted[..., 6].sum(0)])


def gauss_newton_step(views: Views, sums: np.ndarray, pairs: np.ndarray, twists: np.ndarray) -> np.ndarray:
    """Solve for that one twist, and return it as a motion (4, 4)."""
    return screw(solve_twist(normal_equations(sums, pairs, twists), views.radius_mm, _DAMPING), views.centre_mm)


def solve_own_twists(views: Views, sums: np.ndarray) -> np.ndarray:
    """Return the step (pairs, 6) that each pair would take alone."""
    return solve_twist(sums, views.radius_mm, _OWN_DAMPING)


def pair_neighbours(views: Views, members: Sequence[int], poses: np.ndarray) -> np.ndarray:
    """Choose pairs of views that may overlap: a few for each view, however many there are."""
    pairs = views.pairs(members, members, poses, MAX_PAIR_ANGLE_DEG)
    each = (np.flatnonzero(pairs[:, 0] == view).tolist() for view in members)
    return pairs[[row for rows in each for row in spread_out(rows, max_count=10)]]


def adjust_poses(
    views: Views, members: Sequence[int], poses: np.ndarray, gates: Sequence[float], samples: int = SAMPLES
) -> np.ndarray:
    """Adjust all the members' poses at once. The given ones are a prior, which holds whatever the shape leaves free."""
    start, poses, count = poses, poses.copy(), len(members)
    pairs = pair_neighbours(views, members, poses)
    for gate_mm in gates:
        prior = _prior(views, count) * min(2 * views.settings.table_sigma_mm / gate_mm, 1) ** 2  # as loose as the gate
        sums = sums_with_outlines(views, pairs, poses, samples, gate_mm)
        weight = total_weight(sums).sum()
        sums /= _POINTS_PER_ERROR * min(sums[:, 6, 6].sum() / (weight + 1e-9), views.tolerance_mm**2 / 25) + 1e-6
        equations = pose_equations(sums, pairs, members)
        hessian, gradient = equations[:-1, :-1], equations[:-1, -1]
        strayed = np.array([to_twist(poses[view] @ np.linalg.inv(start[view]), views.centre_mm) for view in members])
        # A view that has left its prior far behind, as when the table slips, is let go.
        strayed_sigmas = (prior * strayed.ravel() ** 2).reshape(count, 6).sum(1)
        held = prior / np.repeat(1 + strayed_sigmas / 9, 6)
        steps = -np.linalg.solve(hessian + np.diag(held), gradient + held * strayed.ravel()).reshape(count, 6)
        poses[list(members)] = screw(steps, views.centre_mm) @ poses[list(members)]
    return poses


def _prior(views: Views, count: int) -> np.ndarray:
    return np.tile(twist_scales(views.radius_mm) ** 2, count) / views.settings.table_sigma_mm**2


def pose_equations(sums: np.ndarray, pairs: np.ndarray, members: Sequence[int]) -> np.ndarray:
    """Assemble the pairs' sums into one matrix: six rows for each member's twist, then the rows that all share."""
    count, slot = len(members), np.zeros(max(members) + 1, int)
    slot[list(members)] = range(count)
    source, target = slot[pairs].T
    blocks, shared = np.zeros((count, count, 6, 6)), np.zeros((count, 6, sums.shape[1] - 6))
    for one, other, sign in ((source, target, 1), (target, source, -1)):
        np.add.at(blocks, (one, one), sums[:, :6, :6])
        np.add.at(blocks, (one, other), -sums[:, :6, :6])
        np.add.at(shared, one, sign * sums[:, :6, 6:])
    twists, beside = blocks.transpose(0, 2, 1, 3).reshape(6 * count, -1), shared.reshape(6 * count, -1)
    return np.block([[twists, beside], [beside.T, sums[:, 6:, 6:].sum(0)]])
