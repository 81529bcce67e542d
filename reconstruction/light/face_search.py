"""Finding the flat faces of a part whose inside corners have been rounded by stray light.

Where faces light each other, their depth map runs too deep and the corner looks round. Traced on that, the light comes
out wrong too. So each plane is fitted where it is lit mostly directly, and carried on into the corner as far as its
share of stray light could have displaced it.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.light.faces import Faces, fit_plane, flash_edges
from nelu3d.reconstruction.light.lit_surface import LitSurface

# For unit normals and the pixels that have them: the share of the flash that would have come straight there.
DirectShare = Callable[[np.ndarray, tuple], np.ndarray]

_SEEDS, _SEED_SIDE, _SEED_REACH, _LEAST_SUPPORT = 2000, 7, 13, 8.0  # the last two in steps from seed to seed
_MOST_TRIES, _REFITS, _LEAST_FACE_PX = 24, 6, 150
_TOO_BRIGHT = 0.35  # by which a plane's direct share may exceed what the stripes' contrast shows
_USUAL_RADIANS, _MOST_RADIANS = 0.035, 2.2  # of bias, for each unit of stray light over direct light; and at most
_FLAT_SIGMA, _LEAST_TOLERANCE, _MOST_TOLERANCE, _MOST_IN_FRONT = 0.03, 0.1, 0.9, 2.7  # levels
_MOST_BOW = 0.1  # of the tolerance; a facet that is cut from a curve fills about 0.3 of it
_BOX = np.ones((3, 3), np.uint8)


class _Face(NamedTuple):
    plane: np.ndarray
    middle: np.ndarray  # the mean ray of the pixels that it was fitted to
    reach: np.ndarray  # the pixels that it could explain
    cost: np.ndarray  # of explaining each


def find_faces(surface: LitSurface, seen_share: np.ndarray, direct_share: DirectShare) -> Faces:
    """`seen_share` is the direct share that the stripes' contrast shows. Mirrored stripes add to it."""
    search = _Search(surface, seen_share, direct_share)
    faces = search.faces()
    if not faces:
        return Faces(np.zeros((0, 3)), np.zeros((0, *seen_share.shape), bool), search.level_mm)
    planes, middles, reaches, costs = map(np.array, zip(*faces, strict=True))
    best = np.where(reaches.any(0), np.where(reaches, costs, np.inf).argmin(0), -1)
    in_front = dot(middles, planes)[:, None] < middles @ planes.T
    shared = np.c_[in_front & in_front.T | np.eye(len(faces), dtype=bool), np.zeros(len(faces), bool)]
    claims = [_joined(reach & shared[label][best], best == label) for label, reach in enumerate(reaches)]
    return Faces(planes, np.array(claims), search.level_mm)


class _Search:
    """Takes the best supported plane, sets aside what it explains, and goes on with the rest."""

    def __init__(self, surface: LitSurface, seen_share: np.ndarray, direct_share: DirectShare) -> None:
        view, present = surface.view, surface.present
        self._surface, self._rays, self._free = surface, view.rays.astype(float), present.copy()
        self._seen_share, self._direct_share = seen_share, direct_share
        mm_per_w = view.table.light_rays.mm_per_w(view.rays[present], surface.w[present])
        self.level_mm = float(np.median(surface.depth_mm[present] ** 2 / mm_per_w)) * 2 / view.binning
        self._level = np.where(present, -self.level_mm / surface.depth_mm.astype(float), 1e6)
        self._edges = flash_edges(view)
        self._radian = view.radian_w * 2 / view.binning

    def faces(self) -> list[_Face]:
        at, planes, support = self._seeds()
        untried, faces = np.ones(len(planes), bool), []
        for _ in range(_MOST_TRIES if len(planes) else 0):
            scores = support @ self._free[at] * untried * self._free[at]
            if scores[best := scores.argmax()] < _LEAST_SUPPORT:
                break
            untried[best], seed = False, np.zeros_like(self._free)
            seed[at[0][best], at[1][best]] = True
            if face := self._grown(planes[best], cv2.dilate(seed.view(np.uint8), None, iterations=3) > 0):
                faces.append(face)
        return faces

    def _seeds(self) -> tuple[tuple, np.ndarray, np.ndarray]:
        """Pixels on a grid, the plane at each, and how well each plane suits each of the pixels."""
        surface, side = self._surface, (_SEED_SIDE, _SEED_SIDE)
        stride = max(round((np.count_nonzero(surface.present) / _SEEDS) ** 0.5), 2)
        inner = cv2.erode(surface.present.view(np.uint8), np.ones(side, np.uint8), borderValue=0)
        places = np.argwhere(inner[::stride, ::stride])
        at = tuple(places.T * stride)
        normals, rays, level = unit(cv2.blur(np.nan_to_num(surface.normals), side)[at]), self._rays[at], self._level[at]
        planes, share = normals * (level / dot(normals, rays))[:, None], self._direct_share(normals, at)
        sigma = self._sigma(share)[:, None]
        support = (1 - ((planes @ rays.T - level) / _tolerance(sigma)) ** 2).clip(0) / (1 + (sigma / 0.7) ** 2)
        support *= np.hypot(*(axis[:, None] - axis for axis in places.T)) < _SEED_REACH
        return at, planes, support * (share < self._seen_share[at] + _TOO_BRIGHT)[:, None]

    def _grown(self, plane: np.ndarray, inliers: np.ndarray) -> _Face | None:
        for refit in range(_REFITS):
            if refit % 3 == 0:
                share = np.nan_to_num(self._direct_share(unit(plane).astype(np.float32), (...,)))
                possible, share = share < self._seen_share + _TOO_BRIGHT, np.minimum(share, self._seen_share + 0.1)
                sigma = self._sigma(share)
            ratio = (self._level - self._rays @ plane) / _tolerance(sigma)
            inliers = _joined(_opened(self._free & possible & (np.abs(ratio) < 1), 4), inliers)
            if np.count_nonzero(inliers) < _LEAST_FACE_PX:
                return None
            weight = (1 - ratio[inliers] ** 2) ** 2 / (sigma[inliers] ** 2 + _FLAT_SIGMA**2)
            plane, bow = fit_plane(self._rays[inliers], self._level[inliers], weight)
        self._free &= ~inliers
        if np.mean((bow / _tolerance(sigma[inliers])) ** 2) > _MOST_BOW**2:
            return None

        stray, behind = (1 - share).clip(0, 0.9), np.float32(self._level - self._rays @ plane)
        most = _LEAST_TOLERANCE + self._radian * np.minimum(_MOST_RADIANS, stray * (2 * stray / (1 - stray) + 0.3))
        near = possible & (behind < most) & (-behind < np.minimum(most, _MOST_IN_FRONT))
        reach = _joined(_opened(near & ~self._edges, 4), inliers)
        reach = ~_opened(~reach, 5) & self._surface.present | (cv2.dilate(reach.view(np.uint8), _BOX) > 0) & near
        tilt = np.hypot(*(cv2.Sobel(behind, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))))
        self._free &= ~(reach & (tilt < 0.3 + sigma / 2))
        cost = cv2.blur(np.log(np.abs(behind) + 2 * tilt + sigma, dtype=np.float32), (3, 3))
        return _Face(plane, self._rays[inliers].mean(0), reach, cost)

    def _sigma(self, direct_share: np.ndarray) -> np.ndarray:
        stray = (1 - direct_share).clip(0, 0.88)
        return _FLAT_SIGMA + _USUAL_RADIANS * self._radian * stray**2 / (1 - stray)


def _tolerance(sigma: np.ndarray) -> np.ndarray:
    return _LEAST_TOLERANCE + np.minimum(2 * sigma, _MOST_TOLERANCE)


def _opened(mask: np.ndarray, side: int) -> np.ndarray:
    box = np.ones((side, side), np.uint8)
    eroded = cv2.erode(mask.view(np.uint8), box, anchor=(0, 0), borderValue=0)
    return cv2.dilate(eroded, box, anchor=(side - 1, side - 1)) > 0


def _joined(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The pieces of the mask that hold a seed."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return mask & (np.bincount(labels[seeds], minlength=count) > 0)[labels]
