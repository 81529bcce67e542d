"""Views with no angles, or wrong ones, are chained: each is the last one turned by about the usual step.

A plain part's views fit each other in many ways. Their order says which of those ways a hand or a table took.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nelu3d.geometry.rigid import rotation_vector
from nelu3d.reconstruction.registration.correspondences import Views
from nelu3d.reconstruction.registration.fitting import LEVEL, Answer, Groups
from nelu3d.reconstruction.registration.turntable import Axis, places_behind_mm
from nelu3d.threads import parallel_map

_TURNS_DEG = range(-135, 136, 15)
_MAX_SURPRISE_DEG = 75  # by which a turn may differ from the usual step
_FINALISTS = 4  # answers that are refined, by each of two rankings
_MIN_OVERLAP_SHARE = 0.5  # of the best answer's overlap
_SPARE_CONFLICT = 0.01  # share of the samples by which an answer's conflict may exceed the lowest


def chain_views(views: Views, run: Sequence[int], poses: np.ndarray) -> list[list[int]]:
    """Split a run of views into groups that chain together. `poses` gets each view's pose in its group."""
    groups: list[list[int]] = []
    for view in run:
        poses[view] = np.eye(4)
        for group in groups[:-3:-1]:  # so that one view that fits nothing does not break the chain
            if (pose := _place_next(views, view, group, poses, 360 / len(run))) is not None:
                poses[view] = pose
                group.append(view)
                break
        else:
            groups.append([view])
    return groups


def _place_next(views: Views, view: int, group: list[int], poses: np.ndarray, even_deg: float) -> np.ndarray | None:
    last, groups = poses[group[-1]], Groups(views, [view], sorted({group[0], *group[-3:]}), poses)
    steps_deg = [_turn_deg(views, poses[before], poses[after]) for before, after in pairwise(group)]

    def surprise_deg(answer: Answer) -> float:
        turn_deg = _turn_deg(views, last, answer.motion)
        return float(abs(turn_deg - np.median(steps_deg)) if steps_deg else abs(abs(turn_deg) - even_deg))

    def plausible(answers: list[Answer]) -> list[Answer]:
        level = (one for one in answers if (last[:3, :3] @ views.up) @ (one.motion[:3, :3] @ views.up) > LEVEL)
        left = groups.rank([one for one in level if surprise_deg(one) < _MAX_SURPRISE_DEG])
        min_overlap = _MIN_OVERLAP_SHARE * max((one.agreement.overlap for one in left), default=0)
        return sorted((one for one in left if one.agreement.overlap > min_overlap), key=surprise_deg)

    axes = [Axis(point_mm, views.up) for point_mm in places_behind_mm(views, [group[-1], view])]
    turns_deg = [turn for turn in _TURNS_DEG if not steps_deg or abs(turn - np.median(steps_deg)) < _MAX_SURPRISE_DEG]
    # At first a view may lie anywhere along a face that it shares, so its conflicts say little.
    rough = plausible(
        parallel_map(groups.fit_roughly, [last @ axis.undoing(turn) for axis in axes for turn in turns_deg])
    )
    likely = {*rough[:_FINALISTS], *groups.rank(rough)[:_FINALISTS]}
    refined = parallel_map(groups.fit_finely, [one.motion for one in rough if one in likely])
    fine = plausible([*filter(groups.is_sound, refined)])
    max_conflict = _SPARE_CONFLICT + min((answer.agreement.conflict for answer in fine), default=0)
    left = groups.drop_contradicted([answer for answer in fine if answer.agreement.conflict < max_conflict])
    return left[0].motion if left else None


def _turn_deg(views: Views, before: np.ndarray, after: np.ndarray) -> float:
    return float(np.degrees(rotation_vector(np.linalg.inv(after) @ before) @ views.up))
