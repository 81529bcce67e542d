"""The figures of merit, on exact shapes with known flaws."""

import numpy as np
import pytest

from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal
from nelu3d.metrology.artefacts.figures import Cloud, measure_flat, measure_spheres

RAYS = CameraModel(400, 300, np.array([[900, 0, 200], [0, 900, 150], [0, 0, 1.0]]), np.zeros(5)).rays.astype(float)


def cloud_of(depth_mm, normals=None):
    depth_mm = depth_mm + np.random.default_rng(0).uniform(-0.005, 0.005, depth_mm.shape)
    return Cloud(RAYS, RAYS * depth_mm[..., None], normals, np.isfinite(depth_mm))


def balls(diameter_mm, *centres_mm):
    """Before a wall."""
    depth_mm, normals = np.full(RAYS.shape[:2], 680.0), np.tile([0, 0, -1.0], (*RAYS.shape[:2], 1))
    for centre_mm in np.array(centres_mm, float):
        length2, along = (RAYS**2).sum(-1), RAYS @ centre_mm
        reach2 = along**2 - length2 * (centre_mm @ centre_mm - diameter_mm**2 / 4)
        hit = reach2 > 0
        depth_mm[hit] = (along[hit] - np.sqrt(reach2[hit])) / length2[hit]
        normals[hit] = (RAYS[hit] * depth_mm[hit, None] - centre_mm) / (diameter_mm / 2)
    return depth_mm, normals


@pytest.mark.parametrize(("side_px", "flatness_mm"), [(9, 0.01), (12, 2.005)])
def test_no_more_than_three_points_in_a_thousand_are_dropped(side_px, flatness_mm):
    depth_mm = np.full(RAYS.shape[:2], np.nan)
    depth_mm[50:250, 100:300] = 600
    depth_mm[150 : 150 + side_px, 200 : 200 + side_px] += 2
    flat = measure_flat(cloud_of(depth_mm))
    assert (flat.form_mm, flat.dropped) == (pytest.approx(flatness_mm, abs=0.005), int(0.003 * flat.points))


def test_balls_are_measured_as_they_are_and_not_as_they_are_said_to_be():
    left, right = measure_spheres(cloud_of(*balls(31, (60, -20, 620), (-60, 20, 580))), 30, 2)
    assert (left.diameter_mm, right.diameter_mm) == pytest.approx((31, 31), abs=0.003)
    assert right.centre_mm - left.centre_mm == pytest.approx([120, -40, 40], abs=0.003)


def test_a_dent_counts_as_form_error_and_a_hole_is_not_passed_over():
    depth_mm, normals = balls(80, (0, 0, 600))
    depth_mm[145:155, 195:205] += 1
    assert measure_spheres(cloud_of(depth_mm, normals), 80, 1)[0].form_mm == pytest.approx(1, abs=0.05)
    depth_mm[:145] = np.nan
    with pytest.raises(Refusal, match="too few to judge by"):
        measure_spheres(cloud_of(depth_mm, normals), 80, 1)


@pytest.mark.parametrize("centres", [[], [(0, 0, 600)]])
def test_a_missing_ball_is_refused(centres):
    with pytest.raises(Refusal, match="does not show two balls"):
        measure_spheres(cloud_of(*balls(30, *centres)), 30, 2)
