"""These functions solve least squares for what many pixels share, while each keeps a few unknowns of its own.

A design is (n pixels, k channels, p columns), already divided by the noise. Its last column is the residual.
"""

import numpy as np

from nelu3d.geometry.robust import cauchy_by_median


def project_onto_nuisances(design: np.ndarray, *unknowns: np.ndarray) -> np.ndarray:
    """Return the part (n, m, p) of `design` that each pixel's m unknowns (n, k) explain under a unit prior."""
    basis: list[np.ndarray] = []
    for unknown in unknowns:
        overlaps = [np.einsum("nk,nk->n", unknown, earlier)[:, None] for earlier in basis]
        squared = np.einsum("nk,nk->n", unknown, unknown)[:, None] - sum(overlap**2 for overlap in overlaps)
        orthogonal = unknown - sum(overlap * earlier for overlap, earlier in zip(overlaps, basis, strict=True))
        basis.append(orthogonal / np.sqrt(np.maximum(squared, 0) + 1))
    return np.stack(basis, 1) @ design


def robust_weights(design: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """Weigh each pixel by its unexplained residual, so that silhouettes and false matches do not decide."""
    return cauchy_by_median(np.square(design[..., -1]).sum(1) - np.square(explained[..., -1]).sum(1))


def normal_equations(design: np.ndarray, explained: np.ndarray, weights: np.ndarray, eliminated: int = 0) -> np.ndarray:
    """Build the normal equations, and eliminate the first `eliminated` columns by the Schur complement."""
    rows = [
        (part * np.sqrt(weights)[:, None, None]).reshape(-1, design.shape[2]).astype(float)
        for part in (design, explained)
    ]
    normal = rows[0].T @ rows[0] - rows[1].T @ rows[1] + np.eye(design.shape[2])
    own, shared = normal[:eliminated, :eliminated], normal[:eliminated, eliminated:]
    return normal[eliminated:, eliminated:] - shared.T @ np.linalg.solve(own, shared)
