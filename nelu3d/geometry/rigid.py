"""Rigid transforms as 4 x 4 matrices. A twist is a rotation vector, then a translation."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.geometry.vectors import unit

_IDENTITY = np.eye(4)
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def transform_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """The result has the precision of the points."""
    return rotate_vectors(points, transform) + transform[:3, 3].astype(points.dtype)


def rotate_vectors(directions: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return directions @ transform[:3, :3].T.astype(directions.dtype)


def cross_matrix(vectors: np.ndarray) -> np.ndarray:
    return (vectors @ _CROSS).reshape(*vectors.shape, 3)


def screw(twists: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the motion of each twist about its centre, by the exponential map."""
    spin = cross_matrix(twists[..., :3])
    angle, twice = np.sqrt(np.square(spin).sum((-2, -1), keepdims=True) / 2 + 1e-10), spin @ spin
    sine, versine = np.sin(angle) / angle, 2 * (np.sin(angle / 2) / angle) ** 2
    turn, path = sine * spin + versine * twice, _IDENTITY[:3, :3] + versine * spin + (1 - sine) / angle**2 * twice
    transforms = np.zeros((*twists.shape[:-1], 4, 4))
    transforms[..., :3, :3] = turn
    transforms[..., :3, 3] = (path @ twists[..., 3:, None] - turn @ centre[..., None])[..., 0]
    return transforms + _IDENTITY


def rotation_vector(transform: np.ndarray) -> np.ndarray:
    return cv2.Rodrigues(transform[:3, :3])[0].ravel()


def to_twist(transform: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """This is the inverse of `screw`, for a small motion."""
    return np.concatenate([rotation_vector(transform), transform_points(centre, transform) - centre])


def adjoint(transform: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """This (6, 6) matrix says where the transform carries a twist about the centre."""
    rotation, matrix = transform[:3, :3], np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[3:, :3] = cross_matrix(transform_points(centre, transform) - centre) @ rotation
    return matrix


def separation_mm(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> float:
    """Measure how far apart two transforms put the same points, as a root mean square."""
    return float(np.sqrt(np.square(transform_points(points, first - second)).sum(1).mean()))


@dataclass(frozen=True, eq=False)
class OrientedPoints:
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)

    def __getitem__(self, which: np.ndarray | slice) -> "OrientedPoints":
        return OrientedPoints(self.points[which], self.normals[which])

    def __len__(self) -> int:
        return len(self.points)

    def moved(self, poses: np.ndarray) -> "OrientedPoints":
        """Move by one (4, 4) pose, or by each of several."""
        transposed = poses[..., :3, :3].mT
        return OrientedPoints(self.points @ transposed + poses[..., None, :3, 3], self.normals @ transposed)

    def thinned(self, spacing: float) -> "OrientedPoints":
        """Keep one point for each cube and rough direction, so that small faces keep a voice."""
        cells = np.column_stack([np.floor(self.points / spacing), np.rint(self.normals * 0.99)]).astype(np.int64)
        cells -= cells.min(axis=0)
        return self[np.sort(np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), return_index=True)[1])]


def frame_about(axes: np.ndarray) -> np.ndarray:
    """Return rows x, y and z of a right-handed frame whose z is each axis."""
    across = unit(np.cross(axes, np.eye(3)[np.argmin(np.abs(axes), axis=-1)]))
    return np.stack([across, np.cross(axes, across), axes], axis=-2)


def label_cubes(points: np.ndarray, side: float) -> np.ndarray:
    """Number the cubes that hold points, and label each point. They lie askew, so that no face runs along them."""
    askew = np.floor(rotate_vectors(points, screw(np.array([0.5, 0.3, 0.4, 0, 0, 0]), np.zeros(3))) / side)
    places = [(along - along.min()).astype(np.int64) for along in askew.T]
    keys = np.ravel_multi_index(places, [along.max() + 1 for along in places])
    if keys.max() > 16 * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]  # the same, without a sort
