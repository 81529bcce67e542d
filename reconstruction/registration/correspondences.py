"""Projective data association: each sampled point of one view meets the pixel of another view that it falls on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.compute.threads import kernel
from nelu3d.reconstruction.registration.depth_view import DepthView, pixel_of, transformed
from nelu3d.reconstruction.registration.transforms import moved
from nelu3d.reconstruction.settings import RegistrationSettings

SAMPLES = 6000  # of each view
NEAR, ON, SEEN_THROUGH = 1, 2, 4  # what a sample has met
_LEAST_COSINE = 0.7  # between normals that may be of one surface
_NEAR_TOLERANCES = 5
_EXCUSED_SIGMAS = 3  # by which a point may miss, beyond the tolerance
_SURE_GATES = 0.1  # a point whose sigma is this share of the gate counts half
_GRAZING_COSINE, _GRAZING_SIGMA_PX = 0.55, 2.0  # the second for each unit of cosine below the first


@dataclass(frozen=True, eq=False)
class Comparison:
    """Of pairs of views. A twist moves the source, about `Views.centre_mm`."""

    sums: np.ndarray  # (pairs, 7, 7), the weighted outer products of the Jacobian with the residual after it
    met: np.ndarray  # (pairs, samples), flags


@dataclass(frozen=True)
class Agreement:
    """Shares of the sampled points."""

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
    """All the views, packed for the kernel. Poses are `object_from_view`, (views, 4, 4)."""

    def __init__(self, views: Sequence[DepthView], projector_mm: np.ndarray, settings: RegistrationSettings) -> None:
        self.settings, chance = settings, np.random.default_rng(0)
        surfaces = [_surface(view, projector_mm) for view in views]
        self.samples = np.stack([surface[chance.integers(len(surface), size=SAMPLES)] for surface in surfaces])
        self.middles_mm = self.samples[..., :3].mean(1, dtype=float)
        self.centre_mm = np.median(self.middles_mm, 0)
        spreads = np.linalg.norm(self.samples[..., :3] - self.middles_mm[:, None], axis=2)
        self.radius_mm = float(np.median(np.percentile(spreads, 95, axis=1)))
        self.pixel_mm = float(np.median([view.pixel_mm for view in views]))
        self.tolerance_mm = max(settings.tolerance_px * self.pixel_mm, settings.tolerance_share * 2 * self.radius_mm)
        starts = np.cumsum([(0, 0), *((view.point_at.size, len(view.points_mm)) for view in views)], 0)[:-1]
        self._packed = (
            np.column_stack([[view.point_at.shape for view in views], starts]),
            np.stack([view.pinhole for view in views]),
            np.concatenate([view.point_at.ravel() for view in views]),
            np.concatenate([view.free_mm.ravel() for view in views]),
            np.concatenate(surfaces),
        )

    def __len__(self) -> int:
        return len(self.samples)

    def compare(
        self,
        pairs: np.ndarray,
        poses: np.ndarray,
        samples: int,
        gate_mm: float | None = None,
        target_poses: np.ndarray | None = None,
        well_lit: bool = False,
    ) -> Comparison:
        """`pairs` is (n, 2): source, target. Residuals past the gate count for nothing.

        With `well_lit`, points that the projector grazes count little. That is more exact, and less robust.
        """
        target_poses = (poses if target_poses is None else target_poses)[pairs[:, 1]]
        found = Comparison(np.zeros((len(pairs), 7, 7)), np.zeros((len(pairs), samples), np.uint8))
        limits = float(gate_mm or _NEAR_TOLERANCES * self.tolerance_mm), self.tolerance_mm, float(well_lit)
        transforms = np.linalg.inv(target_poses) @ poses[pairs[:, 0]], target_poses
        _compare(pairs, *transforms, self.samples, self._packed, self.centre_mm, *limits, found.sums, found.met)
        return found

    def agreement(
        self, pairs: np.ndarray, poses: np.ndarray, samples: int, target_poses: np.ndarray | None = None
    ) -> Agreement:
        """Of the sources together, each with all of its targets."""
        if not len(pairs):
            return Agreement(0, 0)
        met = self.compare(pairs, poses, samples, target_poses=target_poses).met
        sources = np.unique(pairs[:, 0])
        return Agreement.of(np.stack([np.bitwise_or.reduce(met[pairs[:, 0] == source]) for source in sources]))

    def pairs(self, sources: Sequence[int], targets: Sequence[int], poses: np.ndarray, widest_deg: float) -> np.ndarray:
        """Those that look at the object from within that angle of each other."""
        looks = poses[:, :3, :3] @ (self.centre_mm / np.linalg.norm(self.centre_mm))
        rows, columns = np.nonzero(looks[list(sources)] @ looks[list(targets)].T >= np.cos(np.radians(widest_deg)))
        pairs = np.column_stack([np.take(sources, rows), np.take(targets, columns)])
        return pairs[pairs[:, 0] != pairs[:, 1]]

    def points_mm(self, members: Sequence[int], poses: np.ndarray, samples: int) -> np.ndarray:
        return np.concatenate([moved(self.samples[view, :samples, :3].astype(float), poses[view]) for view in members])


def _surface(view: DepthView, projector_mm: np.ndarray) -> np.ndarray:
    """Each point, its normal, its sigma, and a variance for where the projector grazes the surface.

    Such points err alike in every view, so they would draw all the views inwards or outwards together.
    """
    cosine = dot(view.normals, unit(projector_mm - view.points_mm))
    grazed_mm = _GRAZING_SIGMA_PX * view.pixel_mm * np.maximum(_GRAZING_COSINE - cosine, 0)
    return np.column_stack([view.points_mm, view.normals, view.sigma_mm, grazed_mm**2])


def spread_out(items: Sequence[int], most: int) -> list[int]:
    """At most so many, evenly chosen, which keeps a cost from growing with the square of the views."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


@kernel
def _compare(
    pairs: np.ndarray,
    target_from_source: np.ndarray,
    object_from_target: np.ndarray,
    samples: np.ndarray,
    packed: tuple,
    centre: np.ndarray,
    gate: float,
    tolerance: float,
    of_grazing: float,
    sums: np.ndarray,
    met: np.ndarray,
) -> None:
    layouts, pinholes, point_at, free, surfaces = packed
    row = np.empty(7)
    for pair in range(len(pairs)):
        source, target = samples[pairs[pair, 0]], pairs[pair, 1]
        rows, columns, first_pixel, first_point = layouts[target]
        into, outwards, pinhole = target_from_source[pair], object_from_target[pair], pinholes[target]
        for n in range(met.shape[1]):
            x, y, z = transformed(into, source[n, 0], source[n, 1], source[n, 2], 1.0)
            pixel = pixel_of(pinhole, rows, columns, x, y, z)
            if pixel < 0:
                continue
            in_front = free[first_pixel + pixel] - z - _EXCUSED_SIGMAS * source[n, 6]
            flags, other = SEEN_THROUGH if in_front > 2 * tolerance else 0, point_at[first_pixel + pixel]
            met[pair, n] = flags
            if other < 0:
                continue
            other += first_point
            a, b, c = transformed(into, source[n, 3], source[n, 4], source[n, 5], 0.0)
            cosine = a * surfaces[other, 3] + b * surfaces[other, 4] + c * surfaces[other, 5]
            if cosine < _LEAST_COSINE:
                continue
            # The mean of the two normals cancels the surface's curvature between the two points.
            scale = 1 / np.sqrt(2 + 2 * cosine)
            a, b, c = (
                (a + surfaces[other, 3]) * scale,
                (b + surfaces[other, 4]) * scale,
                (c + surfaces[other, 5]) * scale,
            )
            residual = a * (x - surfaces[other, 0]) + b * (y - surfaces[other, 1]) + c * (z - surfaces[other, 2])
            if abs(residual) > gate or abs(z - surfaces[other, 2]) > 3 * (gate + tolerance):
                continue
            variance = source[n, 6] ** 2 + surfaces[other, 6] ** 2
            on = abs(residual) < tolerance + _EXCUSED_SIGMAS * np.sqrt(variance)
            met[pair, n] = NEAR | ON if on else NEAR | flags
            x, y, z = transformed(outwards, x, y, z, 1.0)
            x, y, z = x - centre[0], y - centre[1], z - centre[2]
            a, b, c = transformed(outwards, a, b, c, 0.0)
            row[0], row[1], row[2] = y * c - z * b, z * a - x * c, x * b - y * a
            row[3], row[4], row[5], row[6] = a, b, c, residual
            variance += of_grazing * (source[n, 7] + surfaces[other, 7])
            weight = (1 - (residual / gate) ** 2) ** 2 / (1 + (variance + residual**2 / 4) / (_SURE_GATES * gate) ** 2)
            for i in range(7):
                for j in range(7):
                    sums[pair, i, j] += weight * row[i] * row[j]
