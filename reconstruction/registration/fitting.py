"""One rigid group of views is laid on another here, and judged by how well they then agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from nelu3d.geometry.rigid import separation_mm
from nelu3d.reconstruction.registration.contradiction import count_denied, count_missing_spots
from nelu3d.reconstruction.registration.correspondences import Agreement, Views, spread_out
from nelu3d.reconstruction.registration.icp import (
    MAX_PAIR_ANGLE_DEG,
    gauss_newton_step,
    pair_neighbours,
    schedule_gates_mm,
    sums_with_outlines,
)
from nelu3d.reconstruction.registration.relief import Relief, count_differing_patches, settle
from nelu3d.threads import parallel_map

_MAX_VIEWS = 16  # of a group, that stand for it
_CELLS_PER_RADIUS = 10
_ROUGH_POINTS, FINE_POINTS = 300, 2400  # of a group
_MIN_SCORE_LEAD = 0.05  # by which the start's score must beat the refined one to be kept
DISTINCT = 3  # tolerances between answers that are not the same
LEVEL = np.cos(np.radians(5))  # the smallest cosine between the ups of views with the part on one side
_SPARE_SPOTS = 2  # that noise may contradict, before a symmetry is doubted
_DECIDING_SPOTS = 6  # the same, before an answer is ruled out
# A patch must differ by this many sigmas to count against an answer, against a spin on the table, and against a tip.
# After a spin, each patch is seen at the same slants as before, so that most of its error cancels.
_ANSWER_SIGMAS, _SPIN_SIGMAS, _TIP_SIGMAS = 4.0, 3.0, 6.0
_ALL_ROUND_VIEWS = 4  # a group of this many views shows the part from all round
_SPARE_SAMPLES = 20  # denied samples that an answer may have, beyond twice the fewest


@dataclass(frozen=True, eq=False)
class Answer:
    motion: np.ndarray  # takes the moving group's poses into the fixed group's frame
    agreement: Agreement
    denied: int = 0  # samples; counted only where there are rivals


class Groups:
    def __init__(self, views: Views, moving: Sequence[int], fixed: Sequence[int], poses: np.ndarray) -> None:
        self.views, self.poses = views, poses
        self.moving, self.fixed = spread_out(moving, _MAX_VIEWS), spread_out(fixed, _MAX_VIEWS)
        self.cell_mm = views.radius_mm / _CELLS_PER_RADIUS
        self.probes_mm = views.points_mm(self.moving, poses, 64 // len(self.moving))
        self.twists = np.zeros((len(views), 6, 6))
        self.twists[self.moving] = np.eye(6)
        self.all_round = min(len(self.moving), len(self.fixed)) >= _ALL_ROUND_VIEWS
        self._usually_denied = cache(lambda *group: count_denied(views, pair_neighbours(views, group, poses), poses))

    def fit_roughly(self, motion: np.ndarray) -> Answer:
        samples, pairs = _ROUGH_POINTS // len(self.moving), self.pairs(self.posed(motion))
        for gate_mm in schedule_gates_mm(self.views, 2 * self.cell_mm, 12)[:9]:
            compared = self.views.compare(pairs, self.posed(motion), samples, gate_mm)
            motion = gauss_newton_step(self.views, compared.sums + compared.contact, pairs, self.twists) @ motion
        return self._judge(motion, _ROUGH_POINTS)

    def fit_finely(self, motion: np.ndarray) -> Answer:
        """Refine with the outlines too. They may mislead from afar, so a start that is clearly better is kept."""
        samples, pairs = FINE_POINTS // len(self.moving), self.pairs(self.posed(motion))
        start = self._judge(motion, FINE_POINTS)
        for gate_mm in schedule_gates_mm(self.views, self.cell_mm, 6):
            sums = sums_with_outlines(self.views, pairs, self.posed(motion), samples, gate_mm)
            motion = gauss_newton_step(self.views, sums, pairs, self.twists) @ motion
        found = self._judge(motion, FINE_POINTS)
        return start if start.agreement.score > found.agreement.score + _MIN_SCORE_LEAD else found

    def rank(self, answers: list[Answer]) -> list[Answer]:
        """Sort the answers with the best first, and drop repeats."""
        kept: list[Answer] = []
        for answer in sorted(answers, key=lambda answer: -answer.agreement.score):
            apart_mm = (separation_mm(answer.motion, other.motion, self.probes_mm) for other in kept)
            if min(apart_mm, default=np.inf) > DISTINCT * self.views.tolerance_mm:
                kept.append(answer)
        return kept

    def is_sound(self, answer: Answer) -> bool:
        settings, agreement = self.views.settings, answer.agreement
        return agreement.overlap >= settings.least_overlap and agreement.conflict <= settings.most_conflict

    def drop_contradicted(self, answers: list[Answer]) -> list[Answer]:
        """Keep, in order, the answers that small features contradict about as little as they do the best."""
        if len(answers) < 2:
            return answers
        posed = [self.posed(one.motion) for one in answers]
        denied = parallel_map(lambda poses: count_denied(self.views, self.pairs(poses), poses), posed)
        min_denied = min(denied, key=lambda each: each.spots)
        kept = [
            replace(answer, denied=each.samples)
            for answer, each in zip(answers, denied, strict=True)
            if not each.exceeds(min_denied, _DECIDING_SPOTS)
        ]
        if len(kept) < 2 or not self.all_round:  # a view alone bends its rims more than a small mark would
            return kept
        differing = partial(count_differing_patches, self.views, *self._reliefs(), sigmas=_ANSWER_SIGMAS)
        counts = parallel_map(differing, [one.motion for one in kept])
        return [one for one, count in zip(kept, counts, strict=True) if count <= 2 * min(counts) + _SPARE_SPOTS]

    def settle(self, motion: np.ndarray) -> np.ndarray:
        """Finish a motion that only a small feature holds, along which ICP creeps."""
        return settle(self.views, *self._reliefs(), motion, _ANSWER_SIGMAS) if self.all_round else motion

    def _reliefs(self) -> tuple[Relief, Relief]:
        moving, fixed = (Relief.of(self.views, group, self.poses, edges=True) for group in (self.moving, self.fixed))
        return moving, fixed

    def is_symmetry(self, group: list[int], change: np.ndarray, min_overlap: float) -> bool:
        """Say whether the group, so moved, lies on itself and nowhere contradicts itself."""
        views, changed = self.views, change @ self.poses
        pairs = np.array([(source, target) for source in group for target in group])
        if views.agreement(pairs, changed, FINE_POINTS // len(group), self.poses).overlap < min_overlap:
            return False
        if not self.tips(group, change) and count_missing_spots(views, pairs, changed, self.poses) > _SPARE_SPOTS:
            return False
        if count_denied(views, pairs, changed, self.poses).exceeds(self._usually_denied(*group), _SPARE_SPOTS):
            return False
        return not self.differs_from_itself(group, change)

    def differs_from_itself(self, group: list[int], change: np.ndarray) -> bool:
        """Each mark counts twice, since it differs both where it was and where it goes."""
        relief = Relief.of(self.views, group, self.poses, edges=False)  # which each view rounds in its own way
        sigmas = _TIP_SIGMAS if self.tips(group, change) else _SPIN_SIGMAS
        return count_differing_patches(self.views, relief, relief, change, sigmas) > 2 * _SPARE_SPOTS

    def tips(self, group: list[int], change: np.ndarray) -> bool:
        """Say whether the change puts another side of the group on the table."""
        up = self.poses[group[0], :3, :3] @ self.views.up
        return bool(up @ change[:3, :3] @ up <= LEVEL)

    def posed(self, motion: np.ndarray) -> np.ndarray:
        poses = self.poses.copy()
        poses[self.moving] = motion @ poses[self.moving]
        return poses

    def pairs(self, poses: np.ndarray) -> np.ndarray:
        pairs = self.views.pairs(self.moving, self.fixed, poses, MAX_PAIR_ANGLE_DEG)
        return np.concatenate([pairs, pairs[:, ::-1]])

    def _judge(self, motion: np.ndarray, points: int) -> Answer:
        poses = self.posed(motion)
        there, back = (
            self.views.agreement(self.views.pairs(sources, targets, poses, 180), poses, points // len(sources))
            for sources, targets in ((self.moving, self.fixed), (self.fixed, self.moving))
        )
        return Answer(motion, Agreement(max(there.overlap, back.overlap), max(there.conflict, back.conflict)))


def least_denied(answers: list[Answer]) -> list[Answer]:
    max_denied = 2 * min(answer.denied for answer in answers) + _SPARE_SAMPLES
    return [answer for answer in answers if answer.denied <= max_denied]
