"""These functions find where views that have been laid together differ, down to a small and shallow dent."""

from typing import NamedTuple

import numpy as np

from nelu3d.geometry.icp import twist_scales
from nelu3d.geometry.rigid import screw
from nelu3d.reconstruction.registration.correspondences import CLOSE, IN_FRONT, NEAR, ON, Views
from nelu3d.reconstruction.registration.icp import solve_own_twists
from nelu3d.reconstruction.registration.patches import label_cubes

_SAMPLES = 3000  # of each view
_NUDGE_GATE, _MAX_NUDGE = 4, 0.7  # the gate and the largest move of a pair's own fit, in tolerances
_SPOT_PX, _SPOTS_PER_RADIUS = 4, 20  # a spot is a cube whose side is the larger of these
_MIN_VOTES, _MAJORITY = 4, 0.6  # a spot is denied if this many of its samples are, and more than this share
_MIN_WITNESSES = 3  # views that must show a sample before it can be missed


class Denied(NamedTuple):
    samples: int
    spots: int  # in which most samples are denied, which noise seldom does

    def exceeds(self, usual: "Denied", spare_spots: int) -> bool:
        """Compare both counts, since the same samples make more or fewer spots as they fall among the cubes."""
        more_samples = self.samples - usual.samples > _MIN_VOTES * spare_spots
        return more_samples and self.spots > 2 * usual.spots + spare_spots


def count_denied(views: Views, pairs: np.ndarray, poses: np.ndarray, target_poses: np.ndarray | None = None) -> Denied:
    """Count the sources' samples and spots that most of the targets contradict.

    Each pair is also fitted alone, so that what is left of the poses' errors is not taken for a difference in shape.
    """
    if not len(pairs):
        return Denied(0, 0)
    gate_mm = _NUDGE_GATE * views.tolerance_mm
    twists = solve_own_twists(
        views, views.compare(pairs, poses, samples=400, gate_mm=gate_mm, target_poses=target_poses).sums
    )
    sizes = np.linalg.norm(twists * twist_scales(views.radius_mm), axis=1, keepdims=True) / views.tolerance_mm
    nudges = screw(twists / np.maximum(sizes / _MAX_NUDGE, 1), views.centre_mm)
    plain, nudged = (views.compare(pairs, poses, _SAMPLES, None, target_poses, by).met for by in (None, nudges))
    met = plain | nudged & CLOSE
    votes, ayes = (_by_source(pairs, met & flags) for flags in (NEAR | IN_FRONT, CLOSE))
    return _count(views, np.unique(pairs[:, 0]), poses, votes > 0, 2 * ayes < votes)


def count_missing_spots(views: Views, pairs: np.ndarray, poses: np.ndarray, target_poses: np.ndarray) -> int:
    """Count the spots that several targets show at `target_poses`, but that `poses` move to where they show nothing.

    A deep or dark hole may leave no points that could deny anything.
    """
    before, after = (
        _by_source(pairs, views.compare(pairs, posed, _SAMPLES, None, target_poses).met & ON)
        for posed in (target_poses, poses)
    )
    return _count(views, np.unique(pairs[:, 0]), poses, before >= _MIN_WITNESSES, after == 0).spots


def _by_source(pairs: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Count how many targets set a flag, as (sources, samples)."""
    return np.stack([np.count_nonzero(flags[pairs[:, 0] == view], 0) for view in np.unique(pairs[:, 0])])


def _count(views: Views, sources: np.ndarray, poses: np.ndarray, voting: np.ndarray, against: np.ndarray) -> Denied:
    """Tally the votes. Samples at edges and rims have none, since every view rounds those in its own way."""
    voting = (voting & views.even[sources, :_SAMPLES]).ravel()
    side_mm = max(_SPOT_PX * views.pixel_mm, views.radius_mm / _SPOTS_PER_RADIUS)
    spot = label_cubes(views.points_mm(sources.tolist(), poses, _SAMPLES), side_mm)
    voters, noes = np.bincount(spot, voting), np.bincount(spot, voting & against.ravel())
    return Denied(int(noes.sum()), int(np.count_nonzero((noes >= _MIN_VOTES) & (noes > _MAJORITY * voters))))
