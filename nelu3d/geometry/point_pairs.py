"""Guesses at where one surface lies on another, from any starting pose, by voting with point-pair features.

After Drost, Ulrich, Navab and Ilic (2010). Unlike local descriptors, pairs work on machined parts, whose faces all
look alike from close by.
"""

import numpy as np

from nelu3d.geometry.rigid import OrientedPoints, frame_about, screw
from nelu3d.geometry.vectors import dot, unit
from nelu3d.threads import parallel_map

_ANGLE_STEP, _TURNS = np.radians(12), 30  # the bins that Drost and others recommend
_MAX_PAIRS = 1_000_000  # of a model; only a few dozen with each feature are ever matched


class PairTable:
    """It pairs every point of a model with the others, or with as many as there is room for, sorted by feature."""

    def __init__(self, model: OrientedPoints, spacing: float) -> None:
        self._model, self.spacing = model, spacing
        chance = np.random.default_rng(0)
        partners = np.sort(chance.permutation(len(model))[: _MAX_PAIRS // len(model)])
        self._frames, keys, turns = _pairs(model, model[partners], spacing)
        order = chance.permutation(keys.size)
        order = order[np.argsort(keys.ravel()[order], kind="stable")]
        self._keys, self._turns, self._owners = keys.ravel()[order], turns.ravel()[order], order // len(partners)

    def guess_poses(
        self, scan: OrientedPoints, anchors: int, per_anchor: int, max_matches: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return transforms model_from_scan, (n, 4, 4), and their votes: the best for each of the scan's first points.

        A pair is matched with at most `max_matches` of the model's, since a commoner feature says little.
        """
        frames, *features = _pairs(scan[:anchors], scan, self.spacing)
        cells, votes = np.empty((len(frames), per_anchor), int), np.empty((len(frames), per_anchor))

        def vote(anchor: int) -> None:
            keys, turns = (feature[anchor] for feature in features)
            first = np.searchsorted(self._keys, keys)
            counts = np.minimum(np.searchsorted(self._keys, keys, "right") - first, max_matches)
            matches = np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
            turn = np.rint((self._turns[matches] - np.repeat(turns, counts)) * _TURNS / (2 * np.pi)).astype(int)
            weights = np.repeat(1 / np.sqrt(np.maximum(counts, 1)), counts)
            tally = np.bincount(self._owners[matches] * _TURNS + turn % _TURNS, weights, len(self._model) * _TURNS)
            cells[anchor] = np.argpartition(tally, -per_anchor)[-per_anchor:]
            votes[anchor] = tally[cells[anchor]]

        parallel_map(vote, range(len(frames)))
        (owner, turn), voter = np.divmod(cells.ravel(), _TURNS), np.arange(len(frames)).repeat(per_anchor)
        poses = screw(np.outer(turn, np.eye(6)[2] * 2 * np.pi / _TURNS), np.zeros(3))
        poses[:, :3, :3] = self._frames[owner].mT @ poses[:, :3, :3] @ frames[voter]
        poses[:, :3, 3] = self._model.points[owner] - dot(poses[:, :3, :3], scan.points[voter, None])
        return poses, votes.ravel()


def _pairs(anchors: OrientedPoints, cloud: OrientedPoints, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each anchor a frame with z along its normal, and each other point a feature and a bearing in that frame."""
    normals = anchors.normals
    frames = frame_about(normals)
    offsets = cloud.points - anchors.points[:, None]
    directions = unit(offsets)
    keys = np.rint(np.linalg.norm(offsets, axis=2) / spacing).astype(np.int64)
    for cosine in (dot(directions, normals[:, None]), dot(directions, cloud.normals), normals @ cloud.normals.T):
        # The offset puts 0 and 90 degrees, which machined parts are full of, well inside their bins.
        keys = keys * 32 + (np.arccos(np.clip(cosine, -1, 1)) / _ANGLE_STEP + 0.75).astype(np.int64)
    return frames, keys, np.arctan2(dot(offsets, frames[:, None, 1]), dot(offsets, frames[:, None, 0]))
