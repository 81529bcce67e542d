"""Estimation among outliers. Each weight takes `squares`: the squared residuals, over the kernel's squared scale."""

from dataclasses import dataclass

import numpy as np

_STEPS = 12
_OUTLIER = 4.0  # sigmas


def cauchy(squares: np.ndarray) -> np.ndarray:
    return 1 / (1 + squares)


def geman_mcclure(squares: np.ndarray) -> np.ndarray:
    return cauchy(squares) ** 2


def tukey(squares: np.ndarray) -> np.ndarray:
    return np.maximum(1 - squares, 0) ** 2


def cauchy_by_median(misfits: np.ndarray) -> np.ndarray:
    """Weight misfits in squared sigmas, where the usual one may be more than noise."""
    return cauchy(misfits / (4 * np.median(misfits) + 1))


def mad_sigma(residuals: np.ndarray) -> float:
    """Estimate the standard deviation of the normal errors among these, from their median absolute value."""
    return 1.4826 * float(np.median(np.abs(residuals)))


@dataclass(frozen=True, eq=False)
class Fit:
    solution: np.ndarray
    covariance: np.ndarray
    inliers: np.ndarray
    sigmas: np.ndarray  # as given, widened by the scatter that was found
    cost: float  # minus twice the log of the evidence, so that a fit pays for its freedom

    def sigma_of(self, rows: np.ndarray) -> float:
        """Return the RMS uncertainty of `rows @ solution`."""
        return float(np.sqrt(np.mean(np.sum(rows @ self.covariance * rows, 1))))


def fit_robustly(
    design: np.ndarray,
    values: np.ndarray,
    sigmas: np.ndarray,
    prior: np.ndarray,
    overlap: np.ndarray | float,
    widen: bool = True,
) -> Fit:
    """Fit a linear model. `prior` holds each unknown's sigma, and `overlap` is how many values count as one."""
    given, scaled = sigmas, design * prior
    weights = 1 / (sigmas**2 + np.median(values**2))
    for step in range(_STEPS):
        normal = (scaled.T * (weights / overlap)) @ scaled + np.eye(len(prior))
        solution = np.linalg.solve(normal, scaled.T @ (weights * values / overlap))
        left = values - scaled @ solution
        scatter = max(1.0, mad_sigma(left / given))
        sigmas = given * (scatter if widen else 1)
        # A wide loss first, so that a small surface at another depth is heard before it can be called an outlier.
        reach = _OUTLIER * given * scatter * max(1, 2 ** (_STEPS - 5 - step))
        weights = geman_mcclure(2 * (left / reach) ** 2) / sigmas**2
    squares = np.minimum((left / sigmas) ** 2, _OUTLIER**2)
    cost = np.sum((squares + 2 * np.log(sigmas)) / overlap) + solution @ solution + np.linalg.slogdet(normal)[1]
    covariance = np.linalg.inv(normal) * np.outer(prior, prior)
    return Fit(solution * prior, covariance, squares < _OUTLIER**2, sigmas, float(cost))
