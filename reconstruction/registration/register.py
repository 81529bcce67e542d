"""Every view's pose is found here: within each placement, then between the placements, then all together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.core.views import ViewLabel
from nelu3d.geometry.rigid import separation_mm
from nelu3d.reconstruction.registration import messages
from nelu3d.reconstruction.registration.adjustment import Adjusted, Adjustment, Slack
from nelu3d.reconstruction.registration.correspondences import Views
from nelu3d.reconstruction.registration.fitting import LEVEL
from nelu3d.reconstruction.registration.joining import Failure, join
from nelu3d.reconstruction.registration.placements import group_views, settle_poses, split_placements, stood_still
from nelu3d.reconstruction.registration.table_prior import Link

_TASK = "Fitting the views together"
_MAX_STEPS = 12  # a pose that only a small feature holds needs many
_SETTLED_PX = 0.02  # a step that moves no view further than this is the last
_MAX_SIGMA_PX = 1.0  # a patch that the poses leave less sure than this is loose
_MAX_LOOSE = 0.05  # share of the patches


@dataclass(frozen=True, eq=False)
class Registration:
    adjustment: Adjustment  # which has the views that were joined, in order
    adjusted: Adjusted
    left_out: dict[int, str]  # with the reason
    warnings: list[str]


@dataclass(eq=False)
class _Joined:
    members: list[int]
    failure: Failure = Failure.no_fit  # to join another whole
    on_trust: list[int] = field(default_factory=list)
    slacks: list[Slack] = field(default_factory=list)


def register(views: Views, labels: Sequence[ViewLabel], progress: Progress) -> Registration:
    progress.report(_TASK, 0, len(views))
    poses, runs = np.tile(np.eye(4), (len(views), 1, 1)), split_placements(labels)
    still = [run for run in runs if stood_still(views, run)]
    runs = [run for run in runs if run not in still]
    groups = sorted(still + group_views(views, labels, runs, poses), key=lambda group: -len(group))
    whole, *apart = _join_groups(views, labels, groups, poses, progress)
    members, failures = sorted(whole.members), {view: other.failure for other in apart for view in other.members}
    # A few lone views may be left out. Views that fit each other are a side of the object, which may not be.
    if len(failures) > min(len(apart), views.settings.most_left_out * len(views)):
        raise messages.not_joined(labels, failures)
    if stray := sorted(set(members) - set(settle_poses(views, members, poses))):
        raise messages.not_joined(labels, dict.fromkeys(stray, Failure.no_fit))

    adjustment = Adjustment(views, members, _link_views(views, labels, runs, members, poses), whole.slacks)
    poses = np.linalg.inv(poses[members[0]]) @ poses[members]
    for _ in range(_MAX_STEPS):
        adjusted = adjustment.step_by_points(poses)
        moves_mm = map(separation_mm, poses, adjusted.poses, views.samples[members, :64, :3])
        if max(moves_mm) < _SETTLED_PX * views.pixel_mm:
            break
        poses = adjusted.poses
    if np.mean(adjusted.patch_sigma_mm > _MAX_SIGMA_PX * views.pixel_mm) > _MAX_LOOSE:
        raise messages.too_loose()
    progress.report(_TASK, len(views), len(views))
    warnings = [messages.never_turned([labels[view] for view in run]) for run in still]
    warnings += [messages.taken_on_trust([labels[view] for view in whole.on_trust])] if whole.on_trust else []
    left_out = {view: messages.LEFT_OUT[why] for view, why in failures.items()}
    return Registration(adjustment, adjusted, left_out, warnings)


def _link_views(
    views: Views, labels: Sequence[ViewLabel], runs: list[list[int]], members: list[int], poses: np.ndarray
) -> list[Link]:
    links, ups = [], poses[:, :3, :3] @ views.up
    for before, after in (pair for run in runs for pair in pairwise(view for view in run if view in members)):
        first, second = labels[before].angle_deg, labels[after].angle_deg
        turn_deg = None if first is None or second is None else (second - first + 180) % 360 - 180
        on_one_side = turn_deg is not None if views.table is None else ups[before] @ ups[after] > LEVEL
        if on_one_side:
            links.append(Link(members.index(before), members.index(after), turn_deg))
    return links


def _join_groups(
    views: Views, labels: Sequence[ViewLabel], groups: list[list[int]], poses: np.ndarray, progress: Progress
) -> list[_Joined]:
    """Join the groups into as few wholes as fit, the largest first. The `poses` of each are brought into one frame."""
    wholes, tried = [_Joined(list(group)) for group in groups], set[frozenset[int]]()
    for whole in list(wholes):
        if whole not in wholes:
            continue
        if wholes.index(whole) > 1 + views.settings.most_left_out * len(views):  # no whole can be large enough now
            break
        # Whatever failed is tried again once either side has grown, but after those that have waited longer.
        waited = dict[_Joined, int]()
        while waiting := [
            one for one in wholes if one is not whole and frozenset(one.members + whole.members) not in tried
        ]:
            other = min(waiting, key=lambda one: waited.get(one, 0))
            progress.report(_TASK, len(whole.members), len(views))
            tried.add(frozenset(other.members + whole.members))
            waited[other] = len(whole.members)
            if _absorb(views, labels, whole, other, poses):
                wholes.remove(other)
    return sorted(wholes, key=lambda whole: -len(whole.members))


def _absorb(views: Views, labels: Sequence[ViewLabel], whole: _Joined, other: _Joined, poses: np.ndarray) -> bool:
    """Join the other's views to the whole, or note why they do not fit."""
    group = other.members
    turned_over = all(labels[one].on_another_side_than(labels[view]) for one in group for view in whole.members)
    found = join(views, group, whole.members, poses, turned_over)
    if isinstance(found, Failure):
        other.failure = found
        whole.failure = whole.failure if found is Failure.no_fit else found
        return False
    change = np.linalg.inv(found.motion) @ found.rival
    whole.slacks += [*other.slacks, {view: np.linalg.inv(poses[view]) @ change @ poses[view] for view in group}]
    poses[group] = found.motion @ poses[group]
    whole.members += group
    whole.on_trust += group if found.on_trust else other.on_trust
    return True
