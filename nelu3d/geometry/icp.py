"""The linear step of point-to-plane ICP. How points are paired with planes is the caller's choice."""

import numpy as np


def point_to_plane_jacobian(points: np.ndarray, normals: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return how far each part of a twist about the centre moves each point along its normal, as (..., 6)."""
    return np.concatenate([np.cross(points - centre, normals), normals], -1)


def twist_scales(radius: float) -> np.ndarray:
    """Return how far a surface of this radius moves for each unit of a twist."""
    return np.repeat([radius, 1.0], 3)


def outer_sums(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Form the normal equations, (..., m, m), of rows (..., n, m) that end in their residual."""
    return (rows * weights[..., None]).mT @ rows


def total_weight(sums: np.ndarray) -> np.ndarray:
    """The weight of all the points is a trace of these normal equations, since their normals have unit length."""
    return np.trace(sums[..., 3:6, 3:6], axis1=-2, axis2=-1)


def solve_twist(sums: np.ndarray, radius: float, damping: float) -> np.ndarray:
    """Find the twist that removes the residuals. `damping`, a share of the weight, stops a symmetric shape sliding."""
    held = np.multiply.outer(damping * total_weight(sums) + 1e-9, np.diag(twist_scales(radius) ** 2))
    return -np.linalg.solve(sums[..., :6, :6] + held, sums[..., :6, 6:7])[..., 0]
