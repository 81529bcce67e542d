"""Where views that have been laid together show different things, down to a small and shallow dent."""

from typing import NamedTuple

import numpy as np

from nelu3d.geometry.icp import twist_scales
from nelu3d.geometry.rigid import screw
from nelu3d.reconstruction.registration.correspondences import CLOSE, IN_FRONT, NEAR, ON, Views
from nelu3d.reconstruction.registration.icp import own_twists
from nelu3d.reconstruction.registration.patches import label_cubes

_SAMPLES, _NUDGE_SAMPLES = 3000, 400
_NUDGE_GATE, _MAX_NUDGE = 4, 0.7  # tolerances
_SPOT_PX, _SPOTS_PER_RADIUS = 4, 20
_MIN_VOTES, _MAJORITY, _MIN_WITNESSES = 4, 0.6, 3


class Denied(NamedTuple):
    samples: int
    spots: int  # in which most samples are denied, which noise seldom does

    def exceeds(self, usual: "Denied", spare_spots: int) -> bool:
        """The same samples make more or fewer spots as they fall among the cubes, so both counts must have grown."""
        more_samples = self.samples - usual.samples > _MIN_VOTES * spare_spots
        return more_samples and self.spots > 2 * usual.spots + spare_spots


def count_denied(views: Views, pairs: np.ndarray, poses: np.ndarray, target_poses: np.ndarray | None = None) -> Denied:
    """What most of the targets deny of the sources.

    Each pair is also fitted alone, so that what is left of the poses' errors is not taken for a difference in shape.
    """
    if not len(pairs):
        return Denied(0, 0)
    twists = own_twists(
        views, views.compare(pairs, poses, _NUDGE_SAMPLES, _NUDGE_GATE * views.tolerance_mm, target_poses).sums
    )
    sizes = np.linalg.norm(twists * twist_scales(views.radius_mm), axis=1, keepdims=True) / views.tolerance_mm
    nudges = screw(twists / np.maximum(sizes / _MAX_NUDGE, 1), views.centre_mm)
    plain, nudged = (views.compare(pairs, poses, _SAMPLES, None, target_poses, by).met for by in (None, nudges))
    met = plain | nudged & CLOSE
    votes, ayes = (_by_source(pairs, met & flags) for flags in (NEAR | IN_FRONT, CLOSE))
    return _count(views, np.unique(pairs[:, 0]), poses, votes > 0, 2 * ayes < votes)


def count_missing_spots(views: Views, pairs: np.ndarray, poses: np.ndarray, target_poses: np.ndarray) -> int:
    """How many spots that several targets show at `target_poses` are moved by `poses` to where they show nothing.

    A deep or dark hole may leave no points that could deny anything.
    """
    before, after = (
        _by_source(pairs, views.compare(pairs, posed, _SAMPLES, None, target_poses).met & ON)
        for posed in (target_poses, poses)
    )
    return _count(views, np.unique(pairs[:, 0]), poses, before >= _MIN_WITNESSES, after == 0).spots


def _by_source(pairs: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """(sources, samples): how many targets set a flag."""
    return np.stack([np.count_nonzero(flags[pairs[:, 0] == view], 0) for view in np.unique(pairs[:, 0])])


def _count(views: Views, sources: np.ndarray, poses: np.ndarray, voting: np.ndarray, against: np.ndarray) -> Denied:
    """Samples at edges and rims have no vote, since every view rounds those in its own way."""
    voting = (voting & views.even[sources, :_SAMPLES]).ravel()
    spot = label_cubes(
        views.points_mm(sources.tolist(), poses, _SAMPLES),
        max(_SPOT_PX * views.pixel_mm, views.radius_mm / _SPOTS_PER_RADIUS),
    )
    voters, noes = np.bincount(spot, voting), np.bincount(spot, voting & against.ravel())
    return Denied(int(noes.sum()), int(np.count_nonzero((noes >= _MIN_VOTES) & (noes > _MAJORITY * voters))))
