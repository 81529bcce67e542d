"""Guesses at where a scan lies on a model, from any starting pose, by voting with point-pair features.

After Drost, Ulrich, Navab and Ilic (2010). Unlike local descriptors, pairs work on machined parts, whose faces all
look alike from close by.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from nelu3d.core.vectors import dot, unit

ANGLE_STEP = np.radians(12)
TURNS = 30
MOST_MATCHES = 300  # for one pair; a commoner feature says little


@dataclass(frozen=True, eq=False)
class OrientedPoints:
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)

    def __getitem__(self, which: np.ndarray | slice) -> "OrientedPoints":
        return OrientedPoints(self.points[which], self.normals[which])

    def __len__(self) -> int:
        return len(self.points)

    def thinned(self, spacing: float) -> "OrientedPoints":
        """One point for each cube and rough direction, so that small faces keep a voice."""
        cells = np.column_stack([np.floor(self.points / spacing), np.rint(self.normals * 0.99)])
        return self[np.sort(np.unique(cells, axis=0, return_index=True)[1])]


def guess_poses(scan: OrientedPoints, model: OrientedPoints, spacing: float, anchors: int) -> np.ndarray:
    """Transforms model_from_scan, (n, 4, 4): the best few for each of the first `anchors` points of the scan."""
    model_frames, model_keys, model_turns = _pairs(model, len(model), spacing)
    order = np.random.default_rng(0).permutation(model_keys.size)
    order = order[np.argsort(model_keys.ravel()[order], kind="stable")]
    keys, turns, owners = model_keys.ravel()[order], model_turns.ravel()[order], order // len(model)

    poses = []
    for anchor, (frame, scan_keys, scan_turns) in enumerate(zip(*_pairs(scan, anchors, spacing), strict=True)):
        first = np.searchsorted(keys, scan_keys)
        counts = np.minimum(np.searchsorted(keys, scan_keys, "right") - first, MOST_MATCHES)
        matches = np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
        turn = np.rint((turns[matches] - np.repeat(scan_turns, counts)) * TURNS / (2 * np.pi)).astype(int) % TURNS
        weights = np.repeat(1 / np.sqrt(np.maximum(counts, 1)), counts)
        votes = np.bincount(owners[matches] * TURNS + turn, weights, len(model) * TURNS)
        for owner, best_turn in zip(*np.divmod(np.argsort(votes)[-4:], TURNS), strict=True):
            twist = scipy.spatial.transform.Rotation.from_rotvec([0, 0, best_turn * 2 * np.pi / TURNS]).as_matrix()
            pose = np.eye(4)
            pose[:3, :3] = model_frames[owner].T @ twist @ frame
            pose[:3, 3] = model.points[owner] - pose[:3, :3] @ scan.points[anchor]
            poses.append(pose)
    return np.array(poses)


def _pairs(cloud: OrientedPoints, anchors: int, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each anchor: a frame with z along its normal, and each other point's feature and bearing in that frame."""
    normals = cloud.normals[:anchors]
    across = unit(np.cross(normals, np.eye(3)[np.argmin(np.abs(normals), axis=1)]))
    frames = np.stack([across, np.cross(normals, across), normals], axis=1)
    offsets = cloud.points - cloud.points[:anchors, None]
    directions = unit(offsets)
    keys = np.rint(np.linalg.norm(offsets, axis=2) / spacing).astype(np.int64)
    for cosine in (dot(directions, normals[:, None]), dot(directions, cloud.normals), normals @ cloud.normals.T):
        # The offset puts 0 and 90 degrees, which machined parts are full of, well inside their bins.
        keys = keys * 32 + (np.arccos(np.clip(cosine, -1, 1)) / ANGLE_STEP + 0.75).astype(np.int64)
    return frames, keys, np.arctan2(dot(offsets, frames[:, None, 1]), dot(offsets, frames[:, None, 0]))
