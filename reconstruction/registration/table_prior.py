"""The table is a prior on the poses, as far as the photographs bear it out.

From one view to the next a part should rest on the table, stay on its axis, and turn by the recorded angle. Each of
those is a Gaussian prior. How true the table runs, and where the part has slipped, are chosen by marginal likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from nelu3d.geometry.rigid import cross_matrix, rotation_vector
from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.registration.turntable import Axis

# A link has six residuals, in millimetres at the part's radius: three of resting, two of shift, and one of turn.
_RESTING, _SHIFT, _TURN = np.repeat(np.eye(3), [3, 2, 1], 1)
_WOBBLES_PX = (0.02, 0.06, 0.2, 0.6)  # the sigmas that are tried for how true the table runs
_ANGLE_SIGMA = np.radians(0.1)  # of a recorded angle
_SLIPS_PX = np.geomspace(0.2, 200, 7)  # the sigmas that are tried for a slip
_SLIP_COST = 3.0  # in log likelihood
_TIE = 3.0  # another link explains a slip as well if its log likelihood is within this
_LOOSE_RADII = 3.0  # the sigma of what is not known at all


class Link(NamedTuple):
    """A link joins two views in a row, between which the part was not turned over."""

    before: int
    after: int
    turn_deg: float | None  # as recorded, either way round


class Step(NamedTuple):
    """A step is the motion that the part was found to make in a link."""

    link: Link
    turn_deg: float  # counted the way that the records count
    turn_sigma_deg: float
    slip_mm: float  # off the axis; 0 unless the photographs show that it did


@dataclass(frozen=True, eq=False)
class Posterior:
    unknowns: np.ndarray  # the views' twists come first
    covariance: np.ndarray
    axis: Axis | None = None  # if the part turned about one
    steps: Sequence[Step] = ()


def apply_table_prior(
    free: Posterior,
    links: Sequence[Link],
    poses: np.ndarray,
    up: np.ndarray | None,
    centre_mm: np.ndarray,
    radius_mm: float,
    pixel_mm: float,
) -> Posterior:
    """Add the table's prior to `free`, which is what the photographs alone say of the twists from these poses."""
    if not links:
        return free
    model, count = _Links(links, poses, up, centre_mm, radius_mm), len(free.unknowns)
    unknowns = np.append(free.unknowns, np.zeros(4))  # and the axis's own shift and tilt
    covariance = block_diag(free.covariance, np.diag(np.repeat([_LOOSE_RADII * radius_mm, 0.1], 2) ** 2))
    jacobian = model.jacobian(len(unknowns))
    misses_mm, spread = model.residuals_mm + jacobian @ unknowns, jacobian @ covariance
    prediction = spread @ jacobian.T

    loose, recorded = (_LOOSE_RADII * radius_mm) ** 2, np.array([link.turn_deg is not None for link in links])
    turns = np.outer(np.where(recorded, (_ANGLE_SIGMA * radius_mm) ** 2, loose), _TURN)
    kinds = _TURN, _SHIFT, _TURN + _SHIFT, _TURN + _SHIFT + _RESTING
    slips = np.array([0 * _TURN, *(kind * (size * pixel_mm) ** 2 for kind, size in product(kinds, _SLIPS_PX))])
    by_hand = (_SHIFT + _TURN) * (radius_mm / 4) ** 2
    tables = [
        (_Slips(prediction, misses_mm, turns + (wobble * pixel_mm) ** 2 + handled * by_hand, slips), handled)
        for wobble, handled in product(_WOBBLES_PX, (False, True))
    ]
    table, handled = max(tables, key=lambda pair: pair[0].score)
    gain = np.linalg.solve(prediction + np.diag(table.variances().ravel()), spread).T
    unknowns, covariance = unknowns - gain @ misses_mm, covariance - gain @ spread

    left_mm = (model.residuals_mm + jacobian @ unknowns).reshape(-1, 6)
    slips_mm = np.linalg.norm(left_mm * _SHIFT, axis=1) * (handled | (slips[table.states] @ _SHIFT > 0))
    turns_deg = model.signs * np.degrees(left_mm[:, 5] / radius_mm) + [link.turn_deg or 0 for link in links]
    sigmas_deg = np.degrees(np.sqrt((jacobian[5::6] @ covariance * jacobian[5::6]).sum(1).clip(0)) / radius_mm)
    steps = list(map(Step, links, turns_deg.tolist(), sigmas_deg.tolist(), slips_mm.tolist()))
    axis = None if handled else model.axis(unknowns[count:])
    return Posterior(unknowns[:count], covariance[:count, :count], axis, steps)


class _Links:
    """The residuals are taken about a first guess of the axis. They are linear in it, so a rough guess will do."""

    def __init__(
        self, links: Sequence[Link], poses: np.ndarray, up: np.ndarray | None, centre_mm: np.ndarray, radius_mm: float
    ) -> None:
        self._ends, self._centre_mm, self._radius_mm = np.array([link[:2] for link in links]), centre_mm, radius_mm
        self._before, self._after = poses[self._ends.T]
        motions = np.linalg.inv(self._after) @ self._before  # of the part, in the camera's frame
        spins = np.array([rotation_vector(motion) for motion in motions])
        self._direction = np.linalg.svd(spins)[2][0] if up is None else up
        self._level = np.linalg.svd(self._direction[None])[2][1:].T  # (3, 2)
        moving = (motions[:, :3, :3] - np.eye(3)) @ self._level
        off_mm = motions[:, :3, :3] @ centre_mm + motions[:, :3, 3] - centre_mm
        shift_mm = -np.linalg.pinv(moving.reshape(-1, 2)) @ off_mm.ravel()
        self._point_mm = centre_mm + self._level @ shift_mm.clip(-_LOOSE_RADII * radius_mm, _LOOSE_RADII * radius_mm)

        turns, told = spins @ self._direction, np.radians([link.turn_deg or 0 for link in links])
        runs = np.cumsum(np.append(0, self._ends[1:, 0] != self._ends[:-1, 1]))
        self.signs = np.where(np.bincount(runs, np.sin(turns) * np.sin(told))[runs] < 0, -1, 1)
        wrong = (turns - self.signs * told + np.pi) % (2 * np.pi) - np.pi
        tilts = (motions[:, :3, :3] @ self._direction) @ self._level
        off_mm = motions[:, :3, :3] @ self._point_mm + motions[:, :3, 3] - self._point_mm
        self._moving = moving
        self.residuals_mm = np.column_stack(
            [radius_mm * tilts, off_mm @ self._direction, off_mm @ self._level, radius_mm * wrong]
        ).ravel()

    def jacobian(self, width: int) -> np.ndarray:
        jacobian = np.zeros((len(self._ends), 6, width))
        for rows, (before, after), pose, later, moving in zip(
            jacobian, self._ends, self._before, self._after, self._moving, strict=True
        ):
            level, up = (later[:3, :3] @ self._level).T, later[:3, :3] @ self._direction
            arm_mm = pose[:3, :3] @ self._point_mm + pose[:3, 3] - self._centre_mm
            twist = rows[:, 6 * before : 6 * before + 6]
            twist[:2, :3], twist[5, :3] = -self._radius_mm * level @ cross_matrix(up), self._radius_mm * up
            twist[2:5] = np.vstack([up, level]) @ np.hstack([-cross_matrix(arm_mm), np.eye(3)])
            rows[:, 6 * after : 6 * after + 6] = -twist
            rows[2:5, -4:-2] = np.vstack([self._direction, self._level.T]) @ moving
            rows[:2, -2:] = self._radius_mm * self._level.T @ moving
            rows[2, -2:] = self._off_level(pose, later)
        return jacobian.reshape(-1, width)

    def _off_level(self, pose: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Return the part's shift along the table, which looks like a rise if the axis is tilted."""
        place_mm = np.linalg.solve(later, pose @ np.append(self._point_mm, 1))[:3]
        return (place_mm - self._point_mm) @ self._level

    def axis(self, change: np.ndarray) -> Axis:
        direction = unit(self._direction + self._level @ change[2:]) * self.signs[0]
        return Axis(self._point_mm + self._level @ change[:2], direction)


class _Slips:
    """Coordinate ascent finds each link's likeliest slip. `usual` and `slips` have rows of six variances."""

    def __init__(self, prediction: np.ndarray, misses_mm: np.ndarray, usual: np.ndarray, slips: np.ndarray) -> None:
        self._misses_mm, self._usual, self._slips = misses_mm, usual, slips
        self.states, total = np.zeros(len(usual), int), prediction + np.diag(usual.ravel())
        self._inverse = np.linalg.inv(total)
        self.score = -(misses_mm @ self._inverse @ misses_mm + np.linalg.slogdet(total)[1]) / 2
        for _ in range(4 + len(usual) // 3):  # any more, and the part was moved by hand
            gains = self._gains()
            if gains.max() < 1e-6:
                break
            self.score += gains.max()
            self._set(*divmod(int(gains.argmax()), len(slips)))

    def variances(self) -> np.ndarray:
        """Return each link's variances. A slip that another link would explain about as well is allowed to both."""
        extra = self._slips[self.states]
        for link in np.flatnonzero(self.states).tolist():
            state = self.states[link]
            self._set(link, 0)
            gains = self._gains()
            rivals = gains.max(1) > max(gains[link, state] - _TIE, 0)
            extra[rivals] = np.maximum(extra[rivals], self._slips[gains.argmax(1)[rivals]])
            self._set(link, state)
        return self._usual + extra

    def _gains(self) -> np.ndarray:
        """Return the gain in log posterior (links, slips) if one link alone changed its slip."""
        each = np.arange(len(self.states))
        blocks = self._inverse.reshape(len(each), 6, -1, 6)[each, :, each][:, None]
        pulls = (self._inverse @ self._misses_mm).reshape(-1, 1, 6, 1)
        change = (self._slips - self._slips[self.states, None])[..., None]
        factor = np.eye(6) + change * blocks
        explained = (pulls * np.linalg.solve(factor, change * pulls)).sum((2, 3))
        costs = np.where(self._slips.any(1), _SLIP_COST, 0)
        return (explained - np.linalg.slogdet(factor)[1]) / 2 - costs + costs[self.states, None]

    def _set(self, link: int, state: int) -> None:
        """Change one link's slip, and update the inverse by Woodbury's identity."""
        change, rows = np.diag(self._slips[state] - self._slips[self.states[link]]), slice(6 * link, 6 * link + 6)
        columns = self._inverse[:, rows]
        update = np.linalg.solve(np.eye(6) + change @ columns[rows], change @ columns.T)
        self._inverse = self._inverse - columns @ update
        self.states[link] = state
