"""Guesses at the motion between two surfaces, by voting on point pair features (Drost and others, 2010)."""

import numpy as np

from nelu3d.reconstruction.compute.threads import inlined, kernel

_ANGLES, _TURNS, _DISTANCES = 14, 30, 32  # bins of a half turn, of a whole turn, and of cells
_VOTERS = 200
_MOST_PER_FEATURE = 48  # flat faces give thousands of pairs with one feature, and they say little


def patch_numbers(points_mm: np.ndarray, normals: np.ndarray, cell_mm: float) -> np.ndarray:
    """One number for the points of each cell. Faces that meet in a cell stay apart."""
    side = np.abs(normals).argmax(1)
    facing = 2 * side + (normals[np.arange(len(normals)), side] > 0)
    cells = ((points_mm - points_mm.min(0)) // cell_mm).astype(np.int64)
    return np.unique(cells @ [1 << 43, 1 << 23, 1 << 3] + facing, return_inverse=True)[1]


def thinned(surface: np.ndarray, cell_mm: float) -> np.ndarray:
    """The mean point and normal, (n, 6), of each patch."""
    group = patch_numbers(surface[:, :3], surface[:, 3:], cell_mm)
    count = np.bincount(group)
    means = np.column_stack([np.bincount(group, column) / count for column in surface.T])
    means[:, 3:] /= np.linalg.norm(means[:, 3:], axis=1, keepdims=True)
    return means[count > 0.25 * np.median(count)]


def guess_motions(moving: np.ndarray, fixed: np.ndarray, cell_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Transforms `fixed_from_moving`, (n, 4, 4), and their votes. Both surfaces are `thinned`."""
    if len(moving) > len(fixed):
        motions, votes = guess_motions(fixed, moving, cell_mm)
        return np.linalg.inv(motions), votes
    voters = np.random.default_rng(0).permutation(len(fixed))[:_VOTERS]
    moving_frames, voter_frames = _frames(moving), _frames(fixed[voters])
    features, turns = _features(moving_frames, moving, cell_mm)
    order = np.argsort(features, None)
    starts = np.searchsorted(features.ravel()[order], np.arange(_DISTANCES * _ANGLES**3 + 1))
    table = starts, order // len(moving), turns.ravel()[order]
    tally = _vote(*table, *_features(voter_frames, fixed, cell_mm), len(moving)).reshape(len(voters), -1)
    point, turn = np.divmod(tally.argmax(1), _TURNS)
    angle, about_normal = turn * 2 * np.pi / _TURNS, np.tile(np.eye(4), (len(voters), 1, 1))
    about_normal[:, 0, 0] = about_normal[:, 1, 1] = np.cos(angle)
    about_normal[:, 1, 0], about_normal[:, 0, 1] = np.sin(angle), -np.sin(angle)
    return np.linalg.inv(voter_frames) @ about_normal @ moving_frames[point], tally.max(1)


def _frames(surface: np.ndarray) -> np.ndarray:
    """For each point, the transform that takes it to the origin and its normal to z."""
    normals, frames = surface[:, 3:], np.tile(np.eye(4), (len(surface), 1, 1))
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    frames[:, :3, :3] = np.stack([across, np.cross(normals, across), normals], 1)
    frames[:, :3, 3] = -np.einsum("nij,nj->ni", frames[:, :3, :3], surface[:, :3])
    return frames


def _features(frames: np.ndarray, surface: np.ndarray, cell_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Of every pair of a frame and a point: its feature's number, or -1, and its turn about the frame's normal."""
    rotations = frames[:, :3, :3].astype(np.float32)
    x, y, z = np.moveaxis(rotations @ surface[:, :3].T.astype(np.float32) + np.float32(frames[:, :3, 3:]), 1, 0)
    a, b, c = np.moveaxis(rotations @ surface[:, 3:].T.astype(np.float32), 1, 0)
    length = np.sqrt(x * x + y * y + z * z) + 1e-6
    feature = (length / cell_mm).astype(np.int32)
    unusable = (feature < 1) | (feature >= _DISTANCES)
    for cosine in (z / length, (a * x + b * y + c * z) / length, c):
        # Right angles are the commonest in made parts, so they lie in the middle of a bin.
        feature = feature * _ANGLES + (np.arccos(cosine.clip(-1, 1)) * ((_ANGLES - 2) / np.pi) + 0.5).astype(np.int32)
    feature[unusable] = -1
    return feature, np.arctan2(y, x) * np.float32(_TURNS / (2 * np.pi))


@inlined
def _turn_bin(difference: float) -> int:
    return int(difference + 2 * _TURNS + 0.5) % _TURNS


@kernel
def _vote(
    starts: np.ndarray, owners: np.ndarray, own_turns: np.ndarray, features: np.ndarray, turns: np.ndarray, points: int
) -> np.ndarray:
    tally = np.zeros((len(features), points, _TURNS), np.float32)
    for voter in range(len(features)):
        for other in range(features.shape[1]):
            feature = features[voter, other]
            if feature >= 0:
                stride = (starts[feature + 1] - starts[feature]) // _MOST_PER_FEATURE + 1
                for entry in range(starts[feature] + other % stride, starts[feature + 1], stride):
                    tally[voter, owners[entry], _turn_bin(turns[voter, other] - own_turns[entry])] += 1
    return tally
