"""Every view's pose: by the turntable where there are angles, by shape where there are none, then all together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.views import ViewLabel, listed
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Agreement, Views
from nelu3d.reconstruction.registration.icp import adjust_poses, gates_mm, neighbours
from nelu3d.reconstruction.registration.joining import Failure, join
from nelu3d.reconstruction.registration.turntable import Axis, find_axis, poses_about
from nelu3d.reconstruction.registration.wobble import on_common_axes

_TASK = "Fitting the views together"
_SAMPLES, _PLACEMENT_SAMPLES = 600, 18_000  # of a view, and of all: a few views need more to outweigh wrong angles
_MOST_SLIP = 0.1  # radii; a view that has slipped further is joined by its shape
_TELLING_OVERLAP = 0.02
_SAME_TILT = np.cos(np.radians(1))
_REASONS = {
    Failure.no_fit: "It fits no other view. It may show another object, or share too little surface with the others.",
    Failure.ambiguous: "It fits the other views in more than one way.",
}


@dataclass(frozen=True, eq=False)
class Registration:
    members: list[int]  # the views that were joined, in order
    poses: np.ndarray  # (views, 4, 4): from each member's camera frame to the first member's
    left_out: dict[int, str]  # with the reason
    axis: Axis | None


def register(views: Views, labels: Sequence[ViewLabel], up: np.ndarray | None, progress: Progress) -> Registration:
    """`up` is the table's normal, if that is known."""
    poses, groups, axis = np.tile(np.eye(4), (len(views), 1, 1)), [], None
    progress.report(_TASK, 0, len(views))
    for angles_deg in _placements(labels):
        if found := find_axis(views, angles_deg, [] if up is None else [up], axis):
            axis, start = axis or found, poses_about(found, angles_deg, len(views))
            gates = gates_mm(views, _MOST_SLIP * views.radius_mm, 8)
            samples = min(max(_PLACEMENT_SAMPLES // len(angles_deg), _SAMPLES), SAMPLES)
            group = _agreeing(views, list(angles_deg), adjust_poses(views, list(angles_deg), start, gates, samples))
            poses[group] = adjust_poses(views, group, start, gates, samples)[group] if group else poses[group]
            groups += [group] if group else []
    grouped = {view for group in groups for view in group}
    groups = sorted(groups + [[view] for view in range(len(views)) if view not in grouped], key=lambda g: -len(g))

    members, failures = _largest_whole(views, groups, poses, progress)
    _require_joined(views, labels, members, failures)
    members = sorted(members)
    gates = gates_mm(views, 3 * views.tolerance_mm, 4)
    poses = adjust_poses(views, members, poses, gates)
    if stray := sorted(set(members) - set(_agreeing(views, members, poses))):
        _require_joined(views, labels, members, [(stray, Failure.no_fit)], strict=True)
    tables = _on_one_table(members, labels, poses, up)
    poses = adjust_poses(views, members, on_common_axes(views, members, poses, tables), gates[-1:] * 2, well_lit=True)
    poses = on_common_axes(views, members, poses, tables)
    progress.report(_TASK, len(views), len(views))
    left_out = {view: _REASONS[failure] for group, failure in failures for view in group}
    return Registration(members, np.linalg.inv(poses[members[0]]) @ poses, left_out, axis)


def _placements(labels: Sequence[ViewLabel]) -> list[dict[int, float]]:
    """Each view's angle, for every placement that has more than one."""
    placements: dict[str, dict[int, float]] = {}
    for view, label in enumerate(labels):
        if label.angle_deg is not None:
            placements.setdefault(label.placement, {})[view] = label.angle_deg
    return [angles for angles in placements.values() if len(set(angles.values())) > 1]


def _on_one_table(
    members: list[int], labels: Sequence[ViewLabel], poses: np.ndarray, up: np.ndarray | None
) -> list[list[int]]:
    """Views that may differ by a turn of the table alone: as labelled, or else those that stand the same way up."""
    groups = [[view for view in angles if view in members] for angles in _placements(labels)]
    rest = [view for view in members if all(view not in group for group in groups)]
    while rest and up is not None:
        groups.append([view for view in rest if poses[view, :3, :3] @ up @ poses[rest[0], :3, :3] @ up > _SAME_TILT])
        rest = [view for view in rest if view not in groups[-1]]
    return groups


def _agreeing(views: Views, members: list[int], poses: np.ndarray) -> list[int]:
    """Without the views that contradict the others, the worst first, and those that touch none of them."""
    pairs = neighbours(views, members, poses)
    each = [Agreement.of(met) for met in views.compare(pairs, poses, _SAMPLES).met]
    conflict, overlap = np.array([(one.conflict, one.overlap) for one in each]).reshape(-1, 2).T
    bad = conflict > 2 * views.settings.most_conflict
    while bad.any():
        blame, chances = (np.bincount(part.ravel(), minlength=len(views)) for part in (pairs[bad], pairs))
        kept = (pairs != np.argmax(blame / np.maximum(chances, 1))).all(1)
        pairs, bad, overlap = pairs[kept], bad[kept], overlap[kept]
    return np.unique(pairs[overlap > _TELLING_OVERLAP]).tolist()


def _largest_whole(
    views: Views, groups: list[list[int]], poses: np.ndarray, progress: Progress
) -> tuple[list[int], list[tuple[list[int], Failure]]]:
    """The most views that can be joined, with their `poses` brought into one frame, and the groups that cannot."""
    wholes: list[tuple[list[int], Failure]] = []
    failures: dict[int, Failure] = {}
    while groups:
        whole, groups, tried_with = groups[0], groups[1:], dict[int, int]()
        while waiting := [group for group in groups if tried_with.get(group[0]) != len(whole)]:
            group = min(waiting, key=lambda group: tried_with.get(group[0], 0))
            progress.report(_TASK, len(whole), len(views))
            tried_with[group[0]], motion = len(whole), join(views, group, whole, poses)
            if isinstance(motion, Failure):
                failures[group[0]] = motion
            else:
                poses[group] = motion @ poses[group]
                whole, groups = whole + group, [other for other in groups if other is not group]
        wholes.append((whole, failures.get(whole[0], Failure.no_fit)))
        if len(wholes) > 1 + views.settings.most_left_out * len(views):  # no whole can be large enough now
            wholes += [(group, failures[group[0]]) for group in groups]
            break
    wholes.sort(key=lambda pair: -len(pair[0]))
    return wholes[0][0], wholes[1:]


def _require_joined(
    views: Views,
    labels: Sequence[ViewLabel],
    members: list[int],
    failures: list[tuple[list[int], Failure]],
    strict: bool = False,
) -> None:
    """A few lone views may be left out. Views that fit each other are a side of the object, which may not be."""
    apart = sorted(view for group, _ in failures for view in group)
    few = len(apart) <= views.settings.most_left_out * len(views) and len(apart) == len(failures)
    if few and not strict:
        return
    names = listed([labels[view].name for view in apart])
    if any(failure is Failure.ambiguous for _, failure in failures):
        raise Refusal(
            f"The object's shape lets {names} fit the other views in more than one way.",
            "Scan it on a turntable with the angles recorded, or stick a few lumps of putty on it and scan again.",
        )
    raise Refusal(
        f"No sound fit was found between {names} and the other views.",
        "Check that all the views show the same rigid object, and that the bare table was scanned too. Add views in "
        "between, so that each shares at least a third of its surface with another.",
    )
