"""Finding an artefact's plane or sphere among measured points, of which some belong to other surfaces."""

from dataclasses import dataclass, replace

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.primitives import Form, Shape
from nelu3d.geometry.rigid import OrientedPoints
from nelu3d.geometry.robust import mad_sigma
from nelu3d.geometry.vectors import unit

MIN_POINTS = 30
TRIALS = 200
OTHER_SURFACE_SIGMAS = 6.0  # wide enough that the shape's own waviness counts as form error
FORM_SHARE = 0.997  # VDI/VDE 2634 lets the worst 0.3% of the points go
MIN_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class ShapeFit:
    residuals_mm: np.ndarray  # one for each point given, positive above the shape
    used: np.ndarray  # false where a point belongs to some other surface
    centre_mm: np.ndarray
    normal: np.ndarray  # of a plane; it faces the camera
    diameter_mm: float  # of a sphere

    @property
    def rms_mm(self) -> float:
        return float(np.sqrt(np.mean(self.residuals_mm[self.used] ** 2)))


def fit_plane(points_mm: np.ndarray) -> ShapeFit:
    fit = _fit_robustly("plane", points_mm, min_sample=3)
    if fit.used.mean() < MIN_SHARE or fit.rms_mm > 0.05 * _spreads_mm(points_mm[fit.used])[1]:
        raise Refusal(
            "The chosen patch is not flat, or too small for its noise.", "Choose a wide patch of one flat face."
        )
    return fit


def fit_sphere(points_mm: np.ndarray) -> ShapeFit:
    fit = _fit_robustly("sphere", points_mm, min_sample=4)
    bulge_mm, width_mm, _ = _spreads_mm(points_mm[fit.used])
    if width_mm < 0.15 * fit.diameter_mm / 2:
        raise Refusal(
            "The chosen patch is too flat to give a diameter.", "Choose a patch that covers most of the ball."
        )
    if fit.used.mean() < MIN_SHARE or fit.rms_mm > 0.15 * bulge_mm:
        raise Refusal(
            "The chosen patch is not part of a sphere.", "Choose a patch that covers the ball and little else."
        )
    return fit


def _fit_robustly(form: Form, points_mm: np.ndarray, min_sample: int) -> ShapeFit:
    """Least median of squares finds the shape, and least squares on the points near it measures it."""
    if len(points_mm) < MIN_POINTS:
        raise Refusal(f"A fit needs {MIN_POINTS} points, and this patch has {len(points_mm)}.", "Choose a larger one.")
    points = np.asarray(points_mm, float)

    def guess(some: np.ndarray) -> Shape:
        return replace(Shape.guess(form, OrientedPoints(some, -unit(some))), hollow=False)  # they face the camera

    random = np.random.default_rng(0)
    jury = points[random.permutation(len(points))[:2000]]
    trials = (guess(jury[random.choice(len(jury), min_sample, replace=False)]) for _ in range(TRIALS))
    shape, used = min(trials, key=lambda trial: mad_sigma(trial.heights(jury))), np.ones(len(points), bool)
    for _ in range(5):
        away = np.abs(shape.heights(points))
        used = away <= OTHER_SURFACE_SIGMAS * max(mad_sigma(away[used]), 1e-4)
        shape = guess(points[used]).fitted(points[used])
    return ShapeFit(shape.heights(points), used, shape.centre, shape.axis, 2 * float(shape.radius))


def _spreads_mm(points: np.ndarray) -> np.ndarray:
    """Return the standard deviations along the principal axes, smallest first."""
    return np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(points.T))))
