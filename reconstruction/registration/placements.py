"""Views in which the part lay on one side are grouped and posed: by the table's angles, or else in their order."""

from collections.abc import Sequence

import numpy as np

from nelu3d.core.views import ViewLabel
from nelu3d.geometry.icp import total_weight
from nelu3d.reconstruction.registration.chaining import chain_views
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Agreement, Views
from nelu3d.reconstruction.registration.icp import adjust_poses, pair_neighbours, schedule_gates_mm, solve_own_twists
from nelu3d.reconstruction.registration.turntable import Axis, find_axis, poses_about

_SAMPLES = 600  # of each view, at least
_PLACEMENT_SAMPLES = 18_000  # of all its views, since a few views need more each to outweigh wrong angles
_MAX_SLIP = 0.1  # radii; a view that has slipped further is placed by its shape
_MIN_OVERLAP = 0.02  # share of its samples by which a view must touch another
_STILL_OVERLAP, _STILL_PX = 0.9, 0.04  # views that overlap so much, and lie so close, have not turned


def split_placements(labels: Sequence[ViewLabel]) -> list[list[int]]:
    """List the views of each placement, in order."""
    runs: dict[str, list[int]] = {}
    for view, label in enumerate(labels):
        runs.setdefault(label.placement, []).append(view)
    return list(runs.values())


def stood_still(views: Views, run: list[int]) -> bool:
    """Say whether every view of the run shows the part just where the first does."""
    pairs, poses = np.array([(view, run[0]) for view in run[1:]]), np.tile(np.eye(4), (len(views), 1, 1))
    if not len(pairs):
        return False
    compared = views.compare(pairs, poses, SAMPLES, views.tolerance_mm)
    if min(Agreement.of(met).overlap for met in compared.met) < _STILL_OVERLAP:
        return False
    squares_mm2 = -(solve_own_twists(views, compared.sums) * compared.sums[:, :6, 6]).sum(1) / total_weight(
        compared.sums
    )
    return bool(squares_mm2.max() < (_STILL_PX * views.pixel_mm) ** 2)


def group_views(views: Views, labels: Sequence[ViewLabel], runs: list[list[int]], poses: np.ndarray) -> list[list[int]]:
    """Put each view of the runs in one group. `poses` gets its pose in that group."""
    groups, axis = list[list[int]](), None
    for run in runs:
        angles_deg = {view: angle for view in run if (angle := labels[view].angle_deg) is not None}
        found = find_axis(views, angles_deg, axis) if len(set(angles_deg.values())) > 1 else None
        turned = _place_on_axis(views, found, angles_deg, poses) if found else []
        axis = axis or found
        if len(turned) < len(run) and views.table is not None:
            followed = poses.copy()
            chains = [settle_poses(views, chain, followed) for chain in chain_views(views, run, followed)]
            if max(map(len, chains)) > len(turned):
                poses[run], groups = followed[run], groups + chains
                continue
        groups.append(turned)
    alone = [[view] for run in runs for view in run if all(view not in group for group in groups)]
    return [group for group in groups if group] + alone


def settle_poses(views: Views, members: list[int], poses: np.ndarray) -> list[int]:
    """Adjust the members' poses together, and return the members that then agree."""
    if len(members) < 2:
        return members
    poses[:] = adjust_poses(
        views, members, poses, schedule_gates_mm(views, 3 * views.tolerance_mm, 4), _sample_count(members)
    )
    return _find_agreeing(views, members, poses)


def _sample_count(members: Sequence[int]) -> int:
    return min(max(_PLACEMENT_SAMPLES // len(members), _SAMPLES), SAMPLES)


def _place_on_axis(views: Views, axis: Axis, angles_deg: dict[int, float], poses: np.ndarray) -> list[int]:
    start, members = poses_about(axis, angles_deg, len(views)), list(angles_deg)
    gates, samples = schedule_gates_mm(views, _MAX_SLIP * views.radius_mm, 8), _sample_count(members)
    found = adjust_poses(views, members, start, gates, samples)
    group = _find_agreeing(views, members, found)
    if group and group != members:
        found = adjust_poses(views, group, start, gates, samples)
    poses[group] = found[group]
    return group


def _find_agreeing(views: Views, members: list[int], poses: np.ndarray) -> list[int]:
    """Drop the views that contradict the others, the worst first, and those that touch none of them."""
    pairs = pair_neighbours(views, members, poses)
    each = [Agreement.of(met) for met in views.compare(pairs, poses, _SAMPLES).met]
    conflict, overlap = np.array([(one.conflict, one.overlap) for one in each]).reshape(-1, 2).T
    bad = conflict > 2 * views.settings.most_conflict
    while bad.any():
        blame, chances = (np.bincount(part.ravel(), minlength=len(views)) for part in (pairs[bad], pairs))
        kept = (pairs != np.argmax(blame / np.maximum(chances, 1))).all(1)
        pairs, bad, overlap = pairs[kept], bad[kept], overlap[kept]
    return np.unique(pairs[overlap > _MIN_OVERLAP]).tolist()
