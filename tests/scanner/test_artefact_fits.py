import numpy as np
import pytest

from nelu3d.core.errors import Refusal
from nelu3d.metrology.artefacts.fits import fit_plane, fit_sphere
from tests.inspection import parts

X, Y = np.mgrid[-20:20:0.25, -20:20:0.25].reshape(2, -1)
NOISE = np.random.default_rng(0).normal(0, 0.02, X.shape)


def patch(height):
    return np.column_stack([X, Y, 500 - height + NOISE])


def test_a_neighbouring_face_does_not_tilt_a_plane():
    fit = fit_plane(patch(np.where(X > 8, 3.0, 0.0)))
    assert fit.normal == pytest.approx([0, 0, -1], abs=1e-4)
    assert fit.used.mean() == pytest.approx(np.mean(X <= 8), abs=0.001)
    assert fit.rms_mm == pytest.approx(0.02, rel=0.05)


def test_robustness_does_not_hide_a_warp():
    fit = fit_plane(patch(0.8 * (X / 20) ** 2))
    assert fit.used.all()
    assert 0.8 < np.ptp(fit.residuals_mm) < 1


def test_the_plate_behind_a_ball_does_not_change_its_diameter():
    mesh = parts.scan(parts.ball_on_plate()).mesh
    fit = fit_sphere(mesh.vertices_mm[parts.in_ball(mesh, np.array([-25, 0, 460]), 46)])
    assert fit.used.mean() < 0.9
    assert fit.diameter_mm == pytest.approx(40, abs=0.03)
    assert fit.centre_mm == pytest.approx([-25, 0, 480], abs=0.02)


@pytest.mark.parametrize(
    ("fit", "points", "cause"),
    [
        (fit_plane, patch(np.sqrt(900 - X**2 - Y**2)), "not flat"),
        (fit_plane, patch(np.abs(X)), "not flat"),
        (fit_sphere, patch(0 * X), "too flat"),
        (fit_sphere, patch(np.sqrt(625 - X**2)), "not part of a sphere|too flat"),
        (fit_sphere, patch(X)[:5], "has 5"),
    ],
)
def test_the_wrong_shape_gets_no_figure(fit, points, cause):
    with pytest.raises(Refusal, match=cause):
        fit(points)
