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

    def moved(self, poses: np.ndarray) -> "OrientedPoints":
        """By one (4, 4) pose, or by each of several."""
        turned = np.swapaxes(poses[..., :3, :3], -1, -2)
        return OrientedPoints(self.points @ turned + poses[..., None, :3, 3], self.normals @ turned)

    def thinned(self, spacing: float) -> "OrientedPoints":
        """One point for each cube and rough direction, so that small faces keep a voice."""
        cells = np.column_stack([np.floor(self.points / spacing), np.rint(self.normals * 0.99)]).astype(np.int64)
        cells -= cells.min(axis=0)
        return self[np.sort(np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), return_index=True)[1])]


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def motions(turns: np.ndarray, shifts: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Poses (n, 4, 4) that turn about the centres by rotation vectors, and then shift."""
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3] = scipy.spatial.transform.Rotation.from_rotvec(turns).as_matrix()
    poses[:, :3, 3] = shifts + centres - dot(poses[:, :3, :3], centres[:, None])
    return poses


def frame_about(axes: np.ndarray) -> np.ndarray:
    """Rows x, y and z of a right-handed frame whose z is each axis."""
    across = unit(np.cross(axes, np.eye(3)[np.argmin(np.abs(axes), axis=-1)]))
    return np.stack([across, np.cross(axes, across), axes], axis=-2)


class PairTable:
    """Every pair of a model's points, sorted by its feature."""

    def __init__(self, model: OrientedPoints, spacing: float) -> None:
        self._model, self.spacing = model, spacing
        self._frames, keys, turns = _pairs(model, len(model), spacing)
        order = np.random.default_rng(0).permutation(keys.size)
        order = order[np.argsort(keys.ravel()[order], kind="stable")]
        self._keys, self._turns, self._owners = keys.ravel()[order], turns.ravel()[order], order // len(model)

    def guess_poses(self, scan: OrientedPoints, anchors: int) -> np.ndarray:
        """Transforms model_from_scan, (n, 4, 4): the best few for each of the first `anchors` points of the scan."""
        poses = []
        for anchor, (frame, keys, turns) in enumerate(zip(*_pairs(scan, anchors, self.spacing), strict=True)):
            first = np.searchsorted(self._keys, keys)
            counts = np.minimum(np.searchsorted(self._keys, keys, "right") - first, MOST_MATCHES)
            matches = np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
            turn = np.rint((self._turns[matches] - np.repeat(turns, counts)) * TURNS / (2 * np.pi)).astype(int) % TURNS
            weights = np.repeat(1 / np.sqrt(np.maximum(counts, 1)), counts)
            votes = np.bincount(self._owners[matches] * TURNS + turn, weights, len(self._model) * TURNS)
            for owner, best in zip(*np.divmod(np.argpartition(votes, -4)[-4:], TURNS), strict=True):
                twist = scipy.spatial.transform.Rotation.from_rotvec([0, 0, best * 2 * np.pi / TURNS]).as_matrix()
                pose = np.eye(4)
                pose[:3, :3] = self._frames[owner].T @ twist @ frame
                pose[:3, 3] = self._model.points[owner] - pose[:3, :3] @ scan.points[anchor]
                poses.append(pose)
        return np.array(poses)


def _pairs(cloud: OrientedPoints, anchors: int, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each anchor: a frame with z along its normal, and each other point's feature and bearing in that frame."""
    normals = cloud.normals[:anchors]
    frames = frame_about(normals)
    offsets = cloud.points - cloud.points[:anchors, None]
    directions = unit(offsets)
    keys = np.rint(np.linalg.norm(offsets, axis=2) / spacing).astype(np.int64)
    for cosine in (dot(directions, normals[:, None]), dot(directions, cloud.normals), normals @ cloud.normals.T):
        # The offset puts 0 and 90 degrees, which machined parts are full of, well inside their bins.
        keys = keys * 32 + (np.arccos(np.clip(cosine, -1, 1)) / ANGLE_STEP + 0.75).astype(np.int64)
    return frames, keys, np.arctan2(dot(offsets, frames[:, None, 1]), dot(offsets, frames[:, None, 0]))
