"""Rigid transforms as 4 x 4 matrices. A twist is a rotation vector, then a translation."""

import cv2
import numpy as np

_IDENTITY = np.eye(4)
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def moved(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return turned(points, transform) + transform[:3, 3].astype(points.dtype)


def turned(directions: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return directions @ transform[:3, :3].T.astype(directions.dtype)


def cross_matrix(vectors: np.ndarray) -> np.ndarray:
    return (vectors @ _CROSS).reshape(*vectors.shape, 3)


def screw(twists: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The motion of each twist about a centre: the exponential map."""
    spin = cross_matrix(twists[..., :3])
    angle, twice = np.sqrt(np.square(spin).sum((-2, -1), keepdims=True) / 2 + 1e-10), spin @ spin
    sine, versine = np.sin(angle) / angle, 2 * (np.sin(angle / 2) / angle) ** 2
    turn, path = sine * spin + versine * twice, _IDENTITY[:3, :3] + versine * spin + (1 - sine) / angle**2 * twice
    transforms = np.zeros((*twists.shape[:-1], 4, 4))
    transforms[..., :3, :3], transforms[..., :3, 3] = turn, (path @ twists[..., 3:, None])[..., 0] - turn @ centre
    return transforms + _IDENTITY


def twist_of(transform: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The inverse of `screw`, for a small motion."""
    return np.concatenate([cv2.Rodrigues(transform[:3, :3])[0].ravel(), moved(centre, transform) - centre])


def adjoint(transform: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(6, 6): where the transform carries a twist about the centre."""
    rotation, matrix = transform[:3, :3], np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[3:, :3] = cross_matrix(moved(centre, transform) - centre) @ rotation
    return matrix


def separation_mm(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> float:
    """How far apart two transforms put the same points, as a root mean square."""
    return float(np.sqrt(np.square(moved(points, first - second)).sum(1).mean()))
