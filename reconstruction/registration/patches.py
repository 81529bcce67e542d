"""The surface is cut into small patches, and each view says how far out it places each of them.

The surface is one unknown for each patch. Eliminating those (the Schur complement) leaves equations for the poses.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nelu3d.geometry.icp import point_to_plane_jacobian
from nelu3d.geometry.rigid import label_cubes
from nelu3d.geometry.robust import mad_sigma
from nelu3d.geometry.vectors import dot, unit

# Depth errs with the slant to the camera and to the projector, alike in every view, and far more beside an edge.
BIASES = 6
_BIAS_PX, _BENT_BIAS_PX = 0.02, 1.0  # their sigmas: on any patch, and per radian of spread in its normals
_FACES_PER_CUBE = 3
_MIN_FACE_COSINE = 0.8  # between the normals of one face
POINTS_PER_ERROR = 4  # neighbouring points share their errors
_SIGMA_PX, _BENT_SIGMA_PX = 0.03, 1.0  # a patch's noise floor: on any, and per radian of spread in its normals
_GRAZING_COSINE = 0.55  # of the projector's light
_GRAZING_SIGMA_PX = 1.0  # added to the floor for each unit of cosine below that
_ROBUST_SIGMAS = 2.5  # a view that differs from the others by this much counts half


class Sight(NamedTuple):
    """A sight holds one view's points, each as a height on its patch."""

    patch: np.ndarray  # of each, or -1
    height_mm: np.ndarray  # above a surface that is the same for all the views
    precision: np.ndarray


@dataclass(frozen=True, eq=False)
class Patches:
    """Patches are small, nearly flat pieces of the surface, in the object's frame."""

    points_mm: np.ndarray  # (patches, 3), their middles
    normals: np.ndarray
    spread: np.ndarray  # of the normals in each, in radians

    @classmethod
    def of(cls, points_mm: np.ndarray, normals: np.ndarray, side_mm: float) -> tuple["Patches", np.ndarray]:
        """Cluster the points by cube and by normal. Returns the patches, and each point's patch or -1."""
        cube = label_cubes(points_mm, side_mm)
        keys, facing = np.full(len(cube), -1), np.zeros((cube.max() + 1, 3), normals.dtype)
        for face in range(_FACES_PER_CUBE):
            left = np.flatnonzero(keys < 0)
            facing[cube[left]] = normals[left]
            alike = left[dot(normals[left], facing[cube[left]]) > _MIN_FACE_COSINE]
            keys[alike] = _FACES_PER_CUBE * cube[alike] + face
        counts = np.bincount(keys + 1)
        counts[0] = 0
        patch = (np.cumsum(counts > 0) - 1)[keys + 1]
        sums = np.column_stack([np.bincount(patch + 1, part)[1:] for part in (*points_mm.T, *normals.T)])
        means = sums / counts[counts > 0, None]
        spread = np.sqrt(np.maximum(1 - dot(means[:, 3:], means[:, 3:]), 0))
        return cls(means[:, :3], unit(means[:, 3:]), spread), patch

    def heights_mm(self, patch: np.ndarray, points_mm: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Measure each point's height on its patch, along the mean of their normals, which cancels curvature."""
        return dot(points_mm - self.points_mm[patch], unit(normals + self.normals[patch]))


class Sightings:
    """This holds each view's mean over each patch. The unknowns are the views' twists, then the biases in sigmas."""

    def __init__(
        self,
        patches: Patches,
        sights: Sequence[Sight],
        poses: np.ndarray,
        projector_mm: np.ndarray,
        centre_mm: np.ndarray,
        pixel_mm: float,
    ) -> None:
        self.patches, self.jacobians = patches, point_to_plane_jacobian(patches.points_mm, patches.normals, centre_mm)
        eyes_mm = poses[:, :3, 3], poses[:, :3, :3] @ projector_mm + poses[:, :3, 3]
        seen, lit = ((unit(eye[:, None] - patches.points_mm) * patches.normals).sum(2) for eye in eyes_mm)
        slants, bent_px = 1 - np.stack([seen, lit], 2), _BENT_BIAS_PX * patches.spread[:, None]
        self._slants = pixel_mm * np.concatenate([_BIAS_PX * slants, _BIAS_PX * slants**2, bent_px * slants], 2)
        floor = _SIGMA_PX**2 + (_BENT_SIGMA_PX * patches.spread) ** 2
        floor = pixel_mm**2 * (floor + (_GRAZING_SIGMA_PX * np.maximum(_GRAZING_COSINE - lit, 0)) ** 2)
        self._heights_mm, self._precision = np.zeros((2, *floor.shape))
        for view, (patch, height_mm, precision) in enumerate(sights):
            weight, first, second = (
                np.bincount(patch + 1, precision * height_mm**power, floor.shape[1] + 1)[1:] for power in range(3)
            )
            total = weight + 1e-9
            self._heights_mm[view] = first / total
            scatter = np.maximum(second / total - (first / total) ** 2, 0)
            self._precision[view] = weight / (POINTS_PER_ERROR + weight * (floor[view] + scatter / POINTS_PER_ERROR))
        self._weights, self.seen = self._precision, self._precision > 0

    def reweigh(self, unknowns: np.ndarray) -> None:
        """Lower the weight of views that still differ after this step, and of all of them if that is usual."""
        twists, biases = unknowns[:-BIASES].reshape(-1, 6), unknowns[-BIASES:]
        heights_mm = self._heights_mm + twists @ self.jacobians.T + self._slants @ biases
        shares = self._weights / (self._weights.sum(0) + 1e-9)
        squares = self._precision * (heights_mm - (shares * heights_mm).sum(0)) ** 2 / np.maximum(1 - shares, 0.05)
        informative = (shares > 0.5 / len(shares)) & (shares < 0.8)
        scale = max(mad_sigma(np.sqrt(squares[informative])) ** 2, 1) if informative.any() else 1
        self._weights = self._precision / (scale + squares / _ROBUST_SIGMAS**2)

    def equations(self, *more: np.ndarray) -> np.ndarray:
        """Return the normal equations, with the residual as their last row and the surface eliminated.

        Each of `more` is the Jacobian (views, patches) of one further unknown, which follows the biases.
        """
        count, weights = len(self._weights), self._weights
        shared = np.dstack([self._slants, *more, self._heights_mm])
        sums = np.zeros((6 * count + shared.shape[2],) * 2)
        for view in range(count):
            rows, at = np.hstack([self.jacobians, shared[view]]), np.r_[6 * view : 6 * view + 6, -shared.shape[2] : 0]
            sums[np.ix_(at, at)] += (rows.T * weights[view]) @ rows
        means = self._means(shared) * np.sqrt(weights.sum(0))[:, None]
        return sums - means.T @ means

    def sigmas_mm(self, covariance: np.ndarray) -> np.ndarray:
        """Return each patch's sigma along its normal. A motion of the whole object does not count."""
        moves, seen = self._means(self._slants), self.seen.any(0)
        moves -= self.jacobians @ (np.linalg.pinv(self.jacobians[seen], 1e-4) @ moves[seen])
        return np.where(seen, np.sqrt(np.maximum((moves @ covariance * moves).sum(1), 0)), np.nan)

    def _means(self, shared: np.ndarray) -> np.ndarray:
        """Return, for each patch, the weighted mean of the views' rows."""
        shares = (self._weights / (self._weights.sum(0) + 1e-9)).T
        by_twist = (shares[..., None] * self.jacobians[:, None]).reshape(len(shares), -1)
        return np.hstack([by_twist, np.einsum("pv,vpc->pc", shares, shared)])
