"""The turntable's axis is found from the views of one placement and the table's angles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median

import numpy as np

from nelu3d.geometry.rigid import adjoint, rotate_vectors, screw, transform_points
from nelu3d.reconstruction.registration.correspondences import SAMPLES, Agreement, Views, spread_out
from nelu3d.reconstruction.registration.icp import gauss_newton_step, schedule_gates_mm
from nelu3d.threads import parallel_map

_SAMPLES = 300  # of each view
_BEST_STEP_DEG = 35  # between the views that are compared: much overlap, and enough turn to show the axis
_BEHIND = (0.1, 0.5)  # radii behind the surface that the views see, at which the axis is first looked for
_CONVINCING_SCORE = 0.35  # a score past which no other direction is tried; half will do for a likely one
# The axis is tried pointing to each side of the picture, seen from a little or well above, and straight from above.
_SIDES, _TILTS = ((0, 1), (1, 0), (-1, 0), (0, -1)), (0.25, 0.8)
_DIRECTIONS = [(0, 0, 1), *((np.cos(t) * x, np.cos(t) * y, np.sin(t)) for t in _TILTS for x, y in _SIDES)]


@dataclass(frozen=True, eq=False)
class Axis:
    """The axis is in the camera's frame. As its angle grows, the table turns anticlockwise about `direction`."""

    point_mm: np.ndarray
    direction: np.ndarray

    def undoing(self, angle_deg: float) -> np.ndarray:
        return screw(np.concatenate([-np.radians(angle_deg) * self.direction, np.zeros(3)]), self.point_mm)


def find_axis(views: Views, angles_deg: dict[int, float], known: Axis | None = None) -> Axis | None:
    """Fit the axis to one placement's views and their angles. The table's normal and a `known` axis are tried first."""
    likely = [] if views.table is None else [views.up]
    members = spread_out(sorted(angles_deg, key=angles_deg.__getitem__), max_count=12)
    pairs = _pair_views(members, np.array([angles_deg[view] for view in members]))
    points_mm = places_behind_mm(views, members)
    found: list[tuple[Agreement, Axis]] = []
    for directions in (likely, np.array(_DIRECTIONS)):
        starts = [Axis(point, sign * direction) for direction in directions for sign in (1, -1) for point in points_mm]
        starts += [known] if known and not found else []
        found += parallel_map(partial(_fit_axis, views, {view: angles_deg[view] for view in members}, pairs), starts)
        if any(agreement.score > _CONVINCING_SCORE / (1 + _is_one_of(axis, likely)) for agreement, axis in found):
            break
    agreement, axis = max(found, key=lambda pair: pair[0].score)
    if agreement.overlap <= views.settings.least_overlap / 2:
        return None
    # A round part in the middle of the table fits either way round, and only its small features tell which is right.
    return max(
        (axis, Axis(axis.point_mm, -axis.direction)),
        key=lambda way: Agreement.of(views.compare(pairs, poses_about(way, angles_deg, len(views)), SAMPLES).met).score,
    )


def places_behind_mm(views: Views, members: Sequence[int]) -> list[np.ndarray]:
    """Guess where the middle of the part may be."""
    middle_mm = np.median(views.middles_mm[list(members)], 0)
    return [middle_mm * (1 + share * views.radius_mm / np.linalg.norm(middle_mm)) for share in _BEHIND]


def poses_about(axis: Axis, angles_deg: dict[int, float], count: int) -> np.ndarray:
    poses = np.tile(np.eye(4), (count, 1, 1))
    for view, angle_deg in angles_deg.items():
        poses[view] = axis.undoing(angle_deg)
    return poses


def _is_one_of(axis: Axis, directions: Sequence[np.ndarray]) -> bool:
    return any(abs(axis.direction @ direction) > np.cos(np.radians(1)) for direction in directions)


def _pair_views(members: list[int], angles_deg: np.ndarray) -> np.ndarray:
    """Pair each view with one ahead of it and one behind."""
    pairs = []
    for sign in (1, -1):
        ahead = (sign * (angles_deg - angles_deg[:, None])) % 360
        others = np.abs(np.log(np.maximum(ahead, 1e-6) / _BEST_STEP_DEG)).argmin(1)
        pairs += [(members[n], members[other]) for n, other in enumerate(others) if 0 < ahead[n, other] < 180]
    return np.array(pairs, int).reshape(-1, 2)


def _fit_axis(views: Views, angles_deg: dict[int, float], pairs: np.ndarray, axis: Axis) -> tuple[Agreement, Axis]:
    twists = np.zeros((len(views), 6, 6))
    for gate_mm in schedule_gates_mm(views, 0.4 * views.radius_mm, steps=20):
        poses = poses_about(axis, angles_deg, len(views))
        for view in angles_deg:
            twists[view] = -adjoint(poses[view], views.centre_mm)
        motion = gauss_newton_step(views, views.compare(pairs, poses, _SAMPLES, gate_mm).sums, pairs, twists)
        axis = Axis(transform_points(axis.point_mm, motion), rotate_vectors(axis.direction, motion))
    if not len(pairs):
        return Agreement(0, 0), axis
    # The median spares the axis a view that does not belong, and a slip of the table.
    each = [Agreement.of(met) for met in views.compare(pairs, poses_about(axis, angles_deg, len(views)), _SAMPLES).met]
    return Agreement(fmean(one.overlap for one in each), median(one.conflict for one in each)), axis
