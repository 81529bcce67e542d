"""Finding an artefact's plane or sphere among measured points, of which some belong to other surfaces."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.vectors import unit

FEWEST_POINTS = 30
TRIALS = 200
OTHER_SURFACE_SIGMAS = 6.0  # wide enough that the shape's own waviness counts as form error
FORM_SHARE = 0.997  # VDI/VDE 2634 lets the worst 0.3% of the points go
LEAST_SHARE = 0.6

Solve = Callable[[np.ndarray], np.ndarray]  # points (n, 3) to four parameters
Residuals = Callable[[np.ndarray, np.ndarray], np.ndarray]  # parameters and points to signed distances


@dataclass(frozen=True, eq=False)
class Fit:
    residuals_mm: np.ndarray  # one for each point given, positive above the shape
    used: np.ndarray  # false where a point belongs to some other surface

    @property
    def rms_mm(self) -> float:
        return float(np.sqrt(np.mean(self.residuals_mm[self.used] ** 2)))


@dataclass(frozen=True, eq=False)
class PlaneFit(Fit):
    centre_mm: np.ndarray
    normal: np.ndarray  # faces the camera


@dataclass(frozen=True, eq=False)
class SphereFit(Fit):
    centre_mm: np.ndarray
    diameter_mm: float


def fit_plane(points_mm: np.ndarray) -> PlaneFit:
    points = _enough(points_mm)
    plane, used = _robustly(points, _plane, _above_plane, smallest_sample=3)
    fit = PlaneFit(_above_plane(plane, points), used, points[used].mean(axis=0), plane[:3])
    if used.mean() < LEAST_SHARE or fit.rms_mm > 0.05 * _spreads_mm(points[used])[1]:
        raise Refusal(
            "The chosen patch is not flat, or too small for its noise.", "Choose a wide patch of one flat face."
        )
    return fit


def fit_sphere(points_mm: np.ndarray) -> SphereFit:
    points = _enough(points_mm)
    sphere, used = _robustly(points, _sphere, _outside_sphere, smallest_sample=4)
    fit = SphereFit(_outside_sphere(sphere, points), used, sphere[:3], 2 * float(sphere[3]))
    bulge_mm, width_mm, _ = _spreads_mm(points[used])
    if width_mm < 0.15 * sphere[3]:
        raise Refusal(
            "The chosen patch is too flat to give a diameter.", "Choose a patch that covers most of the ball."
        )
    if used.mean() < LEAST_SHARE or fit.rms_mm > 0.15 * bulge_mm:
        raise Refusal(
            "The chosen patch is not part of a sphere.", "Choose a patch that covers the ball and little else."
        )
    return fit


def _enough(points_mm: np.ndarray) -> np.ndarray:
    if len(points_mm) < FEWEST_POINTS:
        raise Refusal(
            f"A fit needs {FEWEST_POINTS} points, and this patch has {len(points_mm)}.", "Choose a larger one."
        )
    return np.asarray(points_mm, float)


def _robustly(points: np.ndarray, solve: Solve, residuals: Residuals, smallest_sample: int) -> tuple[np.ndarray, ...]:
    """Least median of squares finds the shape, and least squares on the points near it measures it."""
    random = np.random.default_rng(0)
    jury = points[random.permutation(len(points))[:2000]]
    trials = (solve(jury[random.choice(len(jury), smallest_sample, replace=False)]) for _ in range(TRIALS))
    shape = min(trials, key=lambda trial: float(np.median(np.abs(residuals(trial, jury)))))
    used = np.ones(len(points), bool)
    for _ in range(5):
        away = np.abs(residuals(shape, points))
        sigma_mm = max(1.4826 * float(np.median(away[used])), 1e-4)
        used = away <= OTHER_SURFACE_SIGMAS * sigma_mm
        shape = solve(points[used])
    return shape, used


def _spreads_mm(points: np.ndarray) -> np.ndarray:
    """Standard deviations along the principal axes, smallest first."""
    return np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(points.T))))


def _plane(points: np.ndarray) -> np.ndarray:
    centre = points.mean(axis=0)
    normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    normal = -normal if normal @ centre > 0 else normal
    return np.append(normal, normal @ centre)


def _above_plane(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ plane[:3] - plane[3]


def _sphere(points: np.ndarray) -> np.ndarray:
    """The algebraic fit shrinks a noisy cap, so Gauss-Newton on true distances follows it."""
    middle = points.mean(axis=0)
    local, ones = points - middle, np.ones(len(points))
    centre = np.linalg.lstsq(np.column_stack([2 * local, ones]), np.sum(local**2, axis=1))[0][:3]
    sphere = np.append(centre, np.linalg.norm(local - centre, axis=1).mean())
    for _ in range(4):
        outward = local - sphere[:3]
        outward = unit(outward)
        sphere += np.linalg.lstsq(np.column_stack([outward, ones]), _outside_sphere(sphere, local))[0]
    return sphere + np.append(middle, 0)


def _outside_sphere(sphere: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - sphere[:3], axis=1) - sphere[3]
