"""Joining two rigid groups of views by their shape alone, and only where one answer stands out."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from nelu3d.reconstruction.registration.correspondences import SAMPLES, Agreement, Views, spread_out
from nelu3d.reconstruction.registration.icp import gates_mm, gauss_newton_step, normal_equations, twist_scales
from nelu3d.reconstruction.registration.point_pairs import guess_motions, thinned
from nelu3d.reconstruction.registration.transforms import moved, screw, separation_mm, turned

_MOST_VIEWS = 16  # of a group, that stand for it
_CELLS_PER_RADIUS = 10
_GUESSES, _FINALISTS = 24, 8
_ROUGH_POINTS, _FINE_POINTS = 300, 2400  # of a group
_WIDEST_DEG = 100
_LOOSE = 0.01  # mean squared share of a motion that shows along the normals, below which the shape may slide
_SLIDES = np.radians(np.arange(-180, 180, 15) + 7.5)  # or as many radii
_DISTINCT = 3  # tolerances between answers that are not the same
_RIVAL_OVERLAP, _RIVAL_CONFLICT = 0.7, 0.002  # a rival has this share of the overlap, and this much more conflict
_SYMMETRIC_OVERLAP, _ALIKE_CONFLICT = 0.95, 0.001


class Failure(Enum):
    no_fit = auto()
    ambiguous = auto()


@dataclass(frozen=True, eq=False)
class _Answer:
    motion: np.ndarray
    agreement: Agreement


def join(views: Views, moving: Sequence[int], fixed: Sequence[int], poses: np.ndarray) -> np.ndarray | Failure:
    """The motion that takes the moving group's poses into the fixed group's frame."""
    groups = _Groups(views, spread_out(moving, _MOST_VIEWS), spread_out(fixed, _MOST_VIEWS), poses)
    rough = groups.ranked([groups.roughly(guess) for guess in groups.guesses()])
    answers = groups.ranked([groups.finely(answer.motion) for answer in rough[:_FINALISTS]])
    if not (answers and answers[0].agreement.overlap >= views.settings.least_overlap):
        return Failure.no_fit
    answers = groups.ranked(answers + [groups.finely(motion) for motion in groups.slides(answers[0].motion)])
    best, *others = answers
    if best.agreement.overlap < views.settings.least_overlap or best.agreement.conflict > views.settings.most_conflict:
        return Failure.no_fit
    alike = [best]
    for other in others:
        as_good = other.agreement.overlap > _RIVAL_OVERLAP * best.agreement.overlap
        as_good &= other.agreement.conflict < 1.5 * best.agreement.conflict + _RIVAL_CONFLICT
        if as_good and not groups.same_shape(best.motion, other.motion):
            return Failure.ambiguous
        if as_good and other.agreement.conflict < best.agreement.conflict + _ALIKE_CONFLICT:
            alike.append(other)
    # A symmetric part fits in many ways. The likeliest is that for which a hand turned it least.
    return max(alike, key=lambda answer: np.trace(answer.motion)).motion


class _Groups:
    def __init__(self, views: Views, moving: list[int], fixed: list[int], poses: np.ndarray) -> None:
        self.views, self.moving, self.fixed, self.poses = views, moving, fixed, poses
        self.cell_mm = views.radius_mm / _CELLS_PER_RADIUS
        self.probes_mm = views.points_mm(moving, poses, 64 // len(moving))
        self.twists = np.zeros((len(views), 6, 6))
        self.twists[moving] = np.eye(6)

    def guesses(self) -> list[np.ndarray]:
        """The motions that gather the most votes, each from its own cluster."""
        motions, votes = guess_motions(self._surface(self.moving), self._surface(self.fixed), self.cell_mm)
        places = (motions[:, :3, :3] @ self.probes_mm.T + motions[:, :3, 3:]).reshape(len(motions), -1)
        squares = np.square(places).sum(1)
        alike = squares[:, None] + squares - 2 * places @ places.T < len(self.probes_mm) * (2 * self.cell_mm) ** 2
        chosen: list[np.ndarray] = []
        while votes.any() and len(chosen) < _GUESSES:
            cluster = alike[np.argmax(alike @ votes**2 * (votes > 0))]
            chosen.append(motions[np.argmax(votes * cluster)])
            votes = votes * ~cluster
        return chosen

    def roughly(self, motion: np.ndarray) -> _Answer:
        return self._aligned(motion, gates_mm(self.views, 2 * self.cell_mm, 12)[:9], _ROUGH_POINTS)

    def finely(self, motion: np.ndarray) -> _Answer:
        return self._aligned(motion, gates_mm(self.views, self.cell_mm / 2, 6), _FINE_POINTS)

    def ranked(self, answers: list[_Answer]) -> list[_Answer]:
        """The best first, without repeats."""
        kept: list[_Answer] = []
        for answer in sorted(answers, key=lambda answer: -answer.agreement.score):
            apart_mm = (separation_mm(answer.motion, other.motion, self.probes_mm) for other in kept)
            if min(apart_mm, default=np.inf) > _DISTINCT * self.views.tolerance_mm:
                kept.append(answer)
        return kept

    def slides(self, motion: np.ndarray) -> list[np.ndarray]:
        """Other places along the motion that the overlap resists least, if it hardly resists."""
        views, poses = self.views, self._posed(motion)
        pairs, scales = self._pairs(poses), twist_scales(views)
        sums = views.compare(pairs, poses, _FINE_POINTS // len(self.moving), views.tolerance_mm).sums
        hessian = normal_equations(sums, pairs, self.twists)[0] / np.outer(scales, scales)
        stiffness, directions = np.linalg.eigh(hessian / np.trace(hessian[3:, 3:]))
        twist = directions[:, 0] / scales
        twist /= max(np.linalg.norm(twist[:3]), np.linalg.norm(twist[3:]) / (2 * views.radius_mm))
        nudge = 2 * _DISTINCT * views.tolerance_mm / np.linalg.norm(twist * scales)
        steps = [-nudge, nudge, *_SLIDES] if stiffness[0] < _LOOSE else []
        return [screw(step * twist, views.centre_mm) @ motion for step in steps]

    def same_shape(self, best: np.ndarray, rival: np.ndarray) -> bool:
        """Whether either answer gives the same object, because they differ by a symmetry of one of the groups."""
        # A small slide leaves any surface mostly on itself, so it is repeated until it is a large one.
        repeats = int(0.5 * self.views.radius_mm / separation_mm(best, rival, self.probes_mm)) + 1
        for group, change in ((self.fixed, rival @ np.linalg.inv(best)), (self.moving, np.linalg.inv(best) @ rival)):
            pairs = np.array([(source, target) for source in group for target in group])
            changed = np.linalg.matrix_power(change, repeats) @ self.poses
            itself = self.views.agreement(pairs, changed, _FINE_POINTS // len(group), self.poses)
            if itself.overlap > _SYMMETRIC_OVERLAP:
                return True
        return False

    def _aligned(self, motion: np.ndarray, gates: list[float], points: int) -> _Answer:
        samples, pairs = points // len(self.moving), self._pairs(self._posed(motion))
        for gate_mm in gates:
            sums = self.views.compare(pairs, self._posed(motion), samples, gate_mm).sums
            motion = gauss_newton_step(self.views, sums, pairs, self.twists) @ motion
        poses = self._posed(motion)
        there, back = (
            self.views.agreement(self.views.pairs(sources, targets, poses, 180), poses, points // len(sources))
            for sources, targets in ((self.moving, self.fixed), (self.fixed, self.moving))
        )
        return _Answer(motion, Agreement(max(there.overlap, back.overlap), max(there.conflict, back.conflict)))

    def _posed(self, motion: np.ndarray) -> np.ndarray:
        poses = self.poses.copy()
        poses[self.moving] = motion @ poses[self.moving]
        return poses

    def _pairs(self, poses: np.ndarray) -> np.ndarray:
        pairs = self.views.pairs(self.moving, self.fixed, poses, _WIDEST_DEG)
        return np.concatenate([pairs, pairs[:, ::-1]])

    def _surface(self, group: list[int]) -> np.ndarray:
        parts = [(self.views.samples[view, : 4 * SAMPLES // len(group)], self.poses[view]) for view in group]
        surface = np.concatenate([np.hstack([moved(s[:, :3], pose), turned(s[:, 3:6], pose)]) for s, pose in parts])
        return thinned(surface, self.cell_mm)
