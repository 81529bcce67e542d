from dataclasses import replace

import numpy as np
import pytest

from nelu3d.calibration.camera.intrinsics import calibrate_camera
from nelu3d.calibration.camera.view_coverage import tilt_of, view_coverage
from nelu3d.calibration.target.detection import find_board
from nelu3d.core.errors import Refusal
from tests.calibration.board_photos import BOARD, CAMERA, Bench, tilted_views

SIZE = CAMERA.width, CAMERA.height


@pytest.fixture(scope="module")
def views():
    return [find_board(photo, BOARD) for photo in tilted_views()]


def view(degrees, centre_mm):
    return find_board(Bench(degrees=degrees, centre_mm=centre_mm).photo(), BOARD)


def test_the_lens_is_recovered_despite_a_shaken_view(views):
    shaken = replace(views[0], pixels=views[0].pixels + np.random.default_rng(0).normal(0, 2, views[0].pixels.shape))
    camera, figures = calibrate_camera([*views, shaken], *SIZE)
    assert figures.views == len(views)
    assert np.abs(camera.rays - CAMERA.rays).max() * camera.focal_px < 0.6
    assert figures.reprojection_px < 0.03


def test_views_that_face_the_camera_cannot_give_the_focal_length():
    flat = [view((1, 1, 5), (x, y, 450)) for x in (-40, 40) for y in (-25, 25)]
    with pytest.raises(Refusal, match="focal length"):
        calibrate_camera(flat, *SIZE)


def test_views_in_the_middle_only_are_refused():
    middle = [view((x, y, 0), (0, 0, 560)) for x, y in ((30, 0), (-30, 0), (0, 30), (0, -30))]
    with pytest.raises(Refusal, match="cover"):
        calibrate_camera(middle, *SIZE)


def test_too_few_views_are_refused(views):
    with pytest.raises(Refusal, match="at least 3"):
        calibrate_camera(views[:2], *SIZE)


def test_guidance_names_the_side_that_is_far_and_what_is_missing(views):
    assert [tilt_of(each)[1] for each in views[:4]] == ["bottom", "top", "left", "right"]
    assert tilt_of(views[0])[0] == pytest.approx(30, abs=5)
    assert not view_coverage([], *SIZE).covered.any()
    assert view_coverage(views[:3], *SIZE).tilts_needed == ("right",)
    assert "right edge away" in view_coverage(views[:3], *SIZE).advice
    assert view_coverage(views, *SIZE).complete
