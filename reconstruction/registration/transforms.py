"""Rigid transforms as 4 x 4 matrices. A twist is a rotation vector, then a translation."""

import cv2
import numpy as np


def moved(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return turned(points, transform) + transform[:3, 3].astype(points.dtype)


def turned(directions: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return directions @ transform[:3, :3].T.astype(directions.dtype)


def cross_matrix(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def screw(twist: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The motion of a twist about a centre: the exponential map."""
    angle, spin = max(float(np.linalg.norm(twist[:3])), 1e-4), cross_matrix(twist[:3])
    path = np.eye(3) + (1 - np.cos(angle)) / angle**2 * spin + (angle - np.sin(angle)) / angle**3 * spin @ spin
    transform = np.eye(4)
    transform[:3, :3] = cv2.Rodrigues(np.array(twist[:3], float))[0]
    transform[:3, 3] = centre - transform[:3, :3] @ centre + path @ twist[3:]
    return transform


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
