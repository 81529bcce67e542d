"""In projective data association, each sampled point of one view meets the pixel of another that it falls on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nelu3d.geometry.rigid import transform_points
from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.image_formation.depth_map import MIN_FACING
from nelu3d.reconstruction.registration.depth_view import DepthView, project_to_pixel, transform_vector
from nelu3d.reconstruction.registration.outline import Outline
from nelu3d.reconstruction.settings import RegistrationSettings
from nelu3d.threads import parallel_for

SAMPLES = 6000  # of each view
# These flags say what a sample has met in the target.
NEAR, ON, CLOSE = 1, 2, 4  # its surface: within the gate, within the tolerance, and within a small part of that
SEEN_THROUGH = 8  # space that it saw to be empty, or that is under the table
IN_FRONT = 16  # space in front of measured surface, which is surer: an unlit side can pass for the background
_CLOSE_TOLERANCES = 0.2  # the bound for CLOSE
_RESTING_COSINE = 0.995  # of a face with the table, if the part is to lie on it
_NO_TABLE = np.array([0, 0, 0, np.inf])
CAMERA_UP = np.array([0.0, -1, 0])
_OUTLINE_RAYS = 400  # of each view
_MIN_COSINE = 0.7  # between normals that may be of one surface
_NEAR_TOLERANCES = 5  # the default gate
_EXCUSED_SIGMAS = 3  # by which a point may miss, beyond the tolerance
_MIN_SHARED_OUT = 20_000  # samples, below which waking other cores costs more than it saves
_SURE_GATES = 0.1  # a point whose sigma is this share of the gate counts half


@dataclass(frozen=True, eq=False)
class Correspondences:
    """Each row compares one pair of views. A twist moves the source, about `Views.centre_mm`."""

    sums: np.ndarray  # (pairs, 7, 7), the weighted outer products of the Jacobian with the residual after it
    contact: np.ndarray  # the same, for the source's faces that lie on the target's table
    met: np.ndarray  # (pairs, samples), flags


@dataclass(frozen=True)
class Agreement:
    """Overlap and conflict are shares of the sampled points."""

    overlap: float
    conflict: float

    @classmethod
    def of(cls, met: np.ndarray) -> "Agreement":
        on = (met & ON) > 0
        return cls(float(on.mean()), float((((met & SEEN_THROUGH) > 0) | (((met & NEAR) > 0) & ~on)).mean()))

    @property
    def score(self) -> float:
        return self.overlap - 5 * self.conflict


class Views:
    """This packs all the views for the kernel. Poses are `object_from_view`, (views, 4, 4)."""

    def __init__(
        self,
        views: Sequence[DepthView],
        outlines: Sequence[Outline],
        projector_mm: np.ndarray,
        table: np.ndarray | None,
        settings: RegistrationSettings,
    ) -> None:
        """`table` is the table's plane, which is the same in every camera's frame."""
        self.settings, self.projector_mm, self.table = settings, projector_mm, table
        chance = np.random.default_rng(0)
        self.outlines = np.full((len(views), _OUTLINE_RAYS, 6), np.nan, np.float32)
        for rays, outline in zip(self.outlines, outlines, strict=True):
            chosen = chance.permutation(np.hstack([outline.points_mm, outline.normals]))[:_OUTLINE_RAYS]
            rays[: len(chosen)] = chosen
        surfaces = [np.column_stack([view.points_mm, view.normals, view.sigma_mm]) for view in views]
        drawn = [chance.integers(len(surface), size=SAMPLES) for surface in surfaces]
        self.samples = np.stack([surface[some] for surface, some in zip(surfaces, drawn, strict=True)])
        self.even = np.stack([view.is_even()[some] for view, some in zip(views, drawn, strict=True)])
        self.middles_mm = self.samples[..., :3].mean(1, dtype=float)
        self.centre_mm = np.median(self.middles_mm, 0)
        spreads = np.linalg.norm(self.samples[..., :3] - self.middles_mm[:, None], axis=2)
        self.radius_mm = float(np.median(np.percentile(spreads, 95, axis=1)))
        self.pixel_mm = float(np.median([view.pixel_mm for view in views]))
        self.tolerance_mm = max(settings.tolerance_px * self.pixel_mm, settings.tolerance_share * 2 * self.radius_mm)
        starts = np.cumsum([(0, 0), *((view.point_at.size, len(view.points_mm)) for view in views)], 0)[:-1]
        self.packed = (
            np.column_stack([[view.point_at.shape for view in views], starts]),
            np.stack([view.pinhole for view in views]),
            np.concatenate([view.point_at.ravel() for view in views]),
            np.concatenate([view.free_mm.ravel() for view in views]),
            np.concatenate(surfaces),
        )

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def up(self) -> np.ndarray:
        """Return the table's normal in every camera's frame. With no table, the camera is taken to stand upright."""
        return CAMERA_UP if self.table is None else self.table[:3]

    def compare(
        self,
        pairs: np.ndarray,
        poses: np.ndarray,
        samples: int,
        gate_mm: float | None = None,
        target_poses: np.ndarray | None = None,
        nudges: np.ndarray | None = None,
    ) -> Correspondences:
        """Match each source to its target, given `pairs` (n, 2). Residuals past the gate count for nothing.

        `nudges` has a further motion of the source for each pair.
        """
        target_poses = (poses if target_poses is None else target_poses)[pairs[:, 1]]
        sums, met = np.zeros((2, len(pairs), 7, 7)), np.zeros((len(pairs), samples), np.uint8)
        limits = float(gate_mm or _NEAR_TOLERANCES * self.tolerance_mm), self.tolerance_mm
        source_poses = poses[pairs[:, 0]] if nudges is None else nudges @ poses[pairs[:, 0]]
        transforms = np.linalg.inv(target_poses) @ source_poses, target_poses
        table = _NO_TABLE if self.table is None else self.table
        given = pairs, *transforms, self.samples, self.packed, table, self.centre_mm, *limits, sums, met
        if met.size > _MIN_SHARED_OUT:
            parallel_for(_compare, len(pairs), *given)
        else:
            _compare(0, len(pairs), *given)
        faces, contact = sums + np.tril(sums, -1).mT  # the kernel fills one triangle
        return Correspondences(faces, contact, met)

    def agreement(
        self, pairs: np.ndarray, poses: np.ndarray, samples: int, target_poses: np.ndarray | None = None
    ) -> Agreement:
        """Measure how well the sources together agree, each with all of its targets."""
        if not len(pairs):
            return Agreement(0, 0)
        met = self.compare(pairs, poses, samples, target_poses=target_poses).met
        sources = np.unique(pairs[:, 0])
        return Agreement.of(np.stack([np.bitwise_or.reduce(met[pairs[:, 0] == source]) for source in sources]))

    def pairs(
        self, sources: Sequence[int], targets: Sequence[int], poses: np.ndarray, max_angle_deg: float
    ) -> np.ndarray:
        """List the pairs of views that look at the object from within `max_angle_deg` of each other."""
        looks = poses[:, :3, :3] @ (self.centre_mm / np.linalg.norm(self.centre_mm))
        rows, columns = np.nonzero(looks[list(sources)] @ looks[list(targets)].T >= np.cos(np.radians(max_angle_deg)))
        pairs = np.column_stack([np.take(sources, rows), np.take(targets, columns)])
        return pairs[pairs[:, 0] != pairs[:, 1]]

    def points_mm(self, members: Sequence[int], poses: np.ndarray, samples: int) -> np.ndarray:
        return np.concatenate(
            [transform_points(self.samples[view, :samples, :3].astype(float), poses[view]) for view in members]
        )


def spread_out(items: Sequence[int], max_count: int) -> list[int]:
    """Choose at most `max_count` items evenly, which keeps a cost from growing with the square of the views."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)]


@inlined
def write_jacobian(row: np.ndarray, outwards: np.ndarray, centre: np.ndarray, point: tuple, normal: tuple) -> None:
    """Write how far a twist about the centre moves a point along its normal. `outwards` maps to the object's frame."""
    x, y, z = transform_vector(outwards, point[0], point[1], point[2], 1.0)
    x, y, z = x - centre[0], y - centre[1], z - centre[2]
    a, b, c = transform_vector(outwards, normal[0], normal[1], normal[2], 0.0)
    row[0], row[1], row[2] = y * c - z * b, z * a - x * c, x * b - y * a
    row[3], row[4], row[5] = a, b, c


@inlined
def _accumulate(sums: np.ndarray, row: np.ndarray, variance: float, gate: float) -> None:
    weight = (1 - (row[6] / gate) ** 2) ** 2 / (1 + (variance + row[6] ** 2 / 4) / (_SURE_GATES * gate) ** 2)
    for i in range(7):
        weighted = weight * row[i]
        for j in range(i + 1):
            sums[i, j] += weighted * row[j]


@kernel
def _compare(
    start: int,
    stop: int,
    pairs: np.ndarray,
    target_from_source: np.ndarray,
    object_from_target: np.ndarray,
    samples: np.ndarray,
    packed: tuple,
    table: np.ndarray,
    centre: np.ndarray,
    gate: float,
    tolerance: float,
    sums: np.ndarray,
    met: np.ndarray,
) -> None:
    layouts, pinholes, point_at, free, surfaces = packed
    row = np.empty(7)
    for pair in range(start, stop):
        source, target = samples[pairs[pair, 0]], pairs[pair, 1]
        rows, columns, first_pixel, first_point = layouts[target]
        into, outwards, pinhole = target_from_source[pair], object_from_target[pair], pinholes[target]
        faces, contact = sums[0, pair], sums[1, pair]
        for n in range(met.shape[1]):
            x, y, z = transform_vector(into, source[n, 0], source[n, 1], source[n, 2], 1.0)
            a, b, c = transform_vector(into, source[n, 3], source[n, 4], source[n, 5], 0.0)
            height = table[0] * x + table[1] * y + table[2] * z + table[3]
            flags = SEEN_THROUGH if height + _EXCUSED_SIGMAS * source[n, 6] < -tolerance else 0
            if table[0] * a + table[1] * b + table[2] * c < -_RESTING_COSINE and abs(height) < gate:
                write_jacobian(row, outwards, centre, (x, y, z), (table[0], table[1], table[2]))
                row[6] = height
                _accumulate(contact, row, source[n, 6] ** 2, gate)
                flags |= ON if abs(height) < tolerance else 0
            met[pair, n] = flags
            pixel = project_to_pixel(pinhole, rows, columns, x, y, z)
            if pixel < 0:
                continue
            in_front = free[first_pixel + pixel] - z - _EXCUSED_SIGMAS * source[n, 6]
            flags |= SEEN_THROUGH if in_front > 2 * tolerance else 0
            met[pair, n], other = flags, point_at[first_pixel + pixel]
            if other < 0:
                continue
            other += first_point
            flags |= IN_FRONT if in_front > 2 * tolerance else 0
            met[pair, n] = flags
            cosine = a * surfaces[other, 3] + b * surfaces[other, 4] + c * surfaces[other, 5]
            if cosine < _MIN_COSINE or a * x + b * y + c * z > -MIN_FACING * z:
                continue
            # The mean of the two normals cancels the surface's curvature between the two points.
            scale = 1 / np.sqrt(2 + 2 * cosine)
            a, b, c = (
                (a + surfaces[other, 3]) * scale,
                (b + surfaces[other, 4]) * scale,
                (c + surfaces[other, 5]) * scale,
            )
            row[6] = a * (x - surfaces[other, 0]) + b * (y - surfaces[other, 1]) + c * (z - surfaces[other, 2])
            if abs(row[6]) > gate or abs(z - surfaces[other, 2]) > 3 * (gate + tolerance):
                continue
            variance = source[n, 6] ** 2 + surfaces[other, 6] ** 2
            miss = abs(row[6]) - _EXCUSED_SIGMAS * np.sqrt(variance)
            met[pair, n] = NEAR | (ON if miss < tolerance else flags) | (CLOSE * (miss < _CLOSE_TOLERANCES * tolerance))
            write_jacobian(row, outwards, centre, (x, y, z), (a, b, c))
            _accumulate(faces, row, variance, gate)
