"""Two rigid groups of views are joined by their shape alone, and only if every good answer gives the same shape."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nelu3d.geometry.icp import twist_scales
from nelu3d.geometry.point_pairs import PairTable
from nelu3d.geometry.rigid import OrientedPoints, screw, separation_mm
from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Views
from nelu3d.reconstruction.registration.fitting import DISTINCT, FINE_POINTS, Answer, Groups, least_denied
from nelu3d.reconstruction.registration.icp import normal_equations
from nelu3d.threads import parallel_map, read_ahead

_FINALISTS = 8  # rough answers that are refined
_CLOSE_RADII = 0.25  # answers that are closer than this are one loose answer
_MIN_STIFFNESS = 0.01  # mean squared share of a motion that shows along the normals, below which the shape may slide
_SLIDES = np.radians(np.arange(-180, 180, 15) + 7.5)  # steps along a free motion, in radians or in radii
_RIVAL_OVERLAP, _RIVAL_CONFLICT = 0.7, 0.002  # a rival has this share of the overlap, and this much more conflict
_ALL_ROUND_OVERLAP = 0.3  # that share, for groups from all round, which leave no room for a chance fit
_SYMMETRIC_OVERLAP = 0.9  # share of a group that must lie on itself under a symmetry
_SAME_WAY_UP = np.cos(np.radians(20))


class Failure(Enum):
    no_fit = auto()
    ambiguous = auto()
    ambiguous_ends = auto()  # the part may have been turned upside down


class Joined(NamedTuple):
    motion: np.ndarray  # takes the moving group's poses into the fixed group's frame
    rival: np.ndarray  # the furthest motion close by that fits as well, as when one small feature holds a round part
    on_trust: bool  # whether only the records say that the part was turned over


def join(
    views: Views, moving: Sequence[int], fixed: Sequence[int], poses: np.ndarray, turned_over: bool
) -> Joined | Failure:
    """Fit the moving group to the fixed one. `turned_over` says whether the records put them on different sides."""
    groups = Groups(views, moving, fixed, poses)
    if not (answers := groups.drop_contradicted(_find_answers(groups))):
        return Failure.no_fit
    rises = {answer: _rise(views, answer.motion @ poses[moving[0]], poses[list(fixed)]) for answer in answers}
    over = [answer for answer in answers if turned_over and rises[answer].max() < _SAME_WAY_UP]
    # A symmetric part fits in many ways. The likeliest is that for which a hand turned it least.
    likeliest = max(least_denied(over or answers), key=lambda answer: np.trace(answer.motion))
    apart_mm = {one: separation_mm(likeliest.motion, one.motion, groups.probes_mm) for one in over or answers}
    close_by = [answer for answer in apart_mm if apart_mm[answer] < _CLOSE_RADII * views.radius_mm]
    best = min(close_by, key=lambda answer: answer.denied)
    others = sorted((one for one in apart_mm if one is not best), key=lambda answer: -apart_mm[answer])
    alike = read_ahead(lambda one: _same_shape(groups, best.motion, one.motion), others)
    rival = next((one for one, same in zip(others, alike, strict=True) if not same), best)
    if rival not in close_by:
        ends = any(rise.min() < -_SAME_WAY_UP for rise in rises.values())
        return Failure.ambiguous_ends if ends else Failure.ambiguous
    settled = {answer: groups.settle(answer.motion) for answer in {best, rival}}
    return Joined(settled[best], settled[rival], 0 < len(over) < len(answers))


def _find_answers(groups: Groups) -> list[Answer]:
    """Find the best answer, if it is sound, and all that fit about as well at a glance."""
    rough = groups.rank(parallel_map(groups.fit_roughly, _guess_motions(groups, max_count=24)))
    answers = groups.rank(parallel_map(groups.fit_finely, [answer.motion for answer in rough[:_FINALISTS]]))
    if not (answers and answers[0].agreement.overlap >= groups.views.settings.least_overlap):
        return []
    turns = groups.rank(parallel_map(groups.fit_roughly, [turn @ answers[0].motion for turn in _box_turns(groups)]))
    answers += parallel_map(groups.fit_finely, [turn.motion for turn in turns[:_FINALISTS] if groups.is_sound(turn)])
    answers = groups.rank(answers)
    ways_up: list[np.ndarray] = []
    for answer in [*filter(groups.is_sound, answers)]:  # even one that is no rival may slide to where it is
        if slides := _slides(groups, answer.motion, ways_up):
            answers += parallel_map(groups.fit_finely, slides)
    return _keep_rivals(groups, groups.rank(answers))


def _keep_rivals(groups: Groups, answers: list[Answer]) -> list[Answer]:
    if not groups.is_sound(answers[0]):
        return []
    best = answers[0].agreement
    min_overlap = best.overlap * (_ALL_ROUND_OVERLAP if groups.all_round else _RIVAL_OVERLAP)
    max_conflict = 1.5 * best.conflict + _RIVAL_CONFLICT
    return [one for one in answers if one.agreement.overlap > min_overlap and one.agreement.conflict < max_conflict]


def _rise(views: Views, pose: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the cosines between one view's upward direction on the part and the others'."""
    return others[:, :3, :3] @ views.up @ (pose[:3, :3] @ views.up)


def _guess_motions(groups: Groups, max_count: int) -> list[np.ndarray]:
    """Return the motions that gather the most votes of point pairs, each from its own cluster."""
    probes_mm, cell_mm = groups.probes_mm, groups.cell_mm
    # The smaller surface votes, since more of it lies on the other.
    moving, fixed = _sample_surface(groups, groups.moving), _sample_surface(groups, groups.fixed)
    scan, model = sorted((moving, fixed), key=len)
    motions, votes = PairTable(model, cell_mm).guess_poses(scan, anchors=150, per_anchor=1, max_matches=48)
    motions = motions if scan is moving else np.linalg.inv(motions)
    places = (motions[:, :3, :3] @ probes_mm.T + motions[:, :3, 3:]).reshape(len(motions), -1)
    squares = np.square(places).sum(1)
    alike = squares[:, None] + squares - 2 * places @ places.T < len(probes_mm) * (2 * cell_mm) ** 2
    chosen: list[np.ndarray] = []
    while votes.any() and len(chosen) < max_count:
        cluster = alike[np.argmax(alike @ votes**2 * (votes > 0))]
        chosen.append(motions[np.argmax(votes * cluster)])
        votes = votes * ~cluster
    return chosen


def _box_turns(groups: Groups) -> list[np.ndarray]:
    """List the turns that take the fixed group's box onto itself. Voting misses some where they are all alike."""
    surface, axes = _sample_surface(groups, groups.fixed), list[np.ndarray]()
    normals = surface.normals[:500]
    for _ in range(2):
        if axes:
            normals = unit(normals - np.outer(normals @ axes[0], axes[0]))[np.abs(normals @ axes[0]) < 0.9]
        if not len(normals):
            return []
        axes.append(normals[(np.abs(normals @ normals.T) > 0.99).sum(1).argmax()])
    frame = np.array([*axes, np.cross(axes[0], axes[1])])
    places_mm = surface.points @ frame.T
    middle_mm = (places_mm.min(0) + places_mm.max(0)) / 2 @ frame
    spins = Rotation.create_group("O").as_rotvec() @ frame
    return [screw(np.append(spin, np.zeros(3)), middle_mm) for spin in spins if spin.any()]


def _slides(groups: Groups, motion: np.ndarray, ways_up: list[np.ndarray]) -> list[np.ndarray]:
    """List other places along any motion that the overlap hardly resists. `ways_up` records the slides so far."""
    views, poses = groups.views, groups.posed(motion)
    pairs, scales = groups.pairs(poses), twist_scales(views.radius_mm)
    compared = views.compare(pairs, poses, FINE_POINTS // len(groups.moving), views.tolerance_mm)
    hessian = normal_equations(compared.sums + compared.contact, pairs, groups.twists)[:, :6] / np.outer(scales, scales)
    stiffness, directions = np.linalg.eigh(hessian / (np.trace(hessian[3:, 3:]) + 1e-9))
    twist = directions[:, 0] / scales
    twist /= max(np.linalg.norm(twist[:3]), np.linalg.norm(twist[3:]) / (2 * views.radius_mm))
    # Answers that lie along one slide need it only once.
    along = unit(twist[:3] if np.linalg.norm(twist[:3]) > 0.5 else twist[3:])
    way = np.outer(along, along @ motion[:3, :3])
    if stiffness[0] > _MIN_STIFFNESS or any((way * other).sum() > _SAME_WAY_UP for other in ways_up):
        return []
    ways_up.append(way)
    nudge = 2 * DISTINCT * views.tolerance_mm / np.linalg.norm(twist * scales)
    return [screw(step * twist, views.centre_mm) @ motion for step in (-nudge, nudge, *_SLIDES)]


def _same_shape(groups: Groups, best: np.ndarray, rival: np.ndarray) -> bool:
    """Say whether both answers give the same object, because they differ by a symmetry of one of the groups."""
    # A small slide leaves any surface mostly on itself, so it is repeated until it is a large one.
    repeats = int(0.5 * groups.views.radius_mm / separation_mm(best, rival, groups.probes_mm)) + 1
    fixed = groups.fixed, np.linalg.matrix_power(rival @ np.linalg.inv(best), repeats)
    moving = groups.moving, np.linalg.matrix_power(np.linalg.inv(best) @ rival, repeats)
    # A group that is tipped lies on its own underside, which it never saw. Only the other group can vouch for that.
    return any(
        groups.is_symmetry(*one, _SYMMETRIC_OVERLAP) and not (groups.tips(*one) and groups.differs_from_itself(*other))
        for one, other in ((fixed, moving), (moving, fixed))
    )


def _sample_surface(groups: Groups, group: list[int]) -> OrientedPoints:
    """Return the group's points, thinned and shuffled, without those at edges and rims, whose normals are poor."""
    views, count = groups.views, 4 * SAMPLES // len(group)
    samples, even = views.samples[group, :count], views.even[group, :count].T
    placed = OrientedPoints(samples[..., :3], samples[..., 3:6]).moved(groups.poses[group])
    even = even if even.mean() > 0.25 else np.ones_like(even)  # a thin part is all rim
    surface = OrientedPoints(placed.points.swapaxes(0, 1)[even], placed.normals.swapaxes(0, 1)[even])
    return surface.thinned(groups.cell_mm)
