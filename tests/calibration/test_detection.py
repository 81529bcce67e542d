import cv2
import numpy as np
import pytest
from nelu3d.calibration.target.detection import find_board, settings_that_match

from nelu3d.core.camera import CameraModel
from tests.calibration.board_photos import BOARD, CAMERA, Bench


def error_px(bench, corners):
    return np.sqrt(np.mean((corners.pixels - bench.camera.project(bench.points_mm(corners.points_mm))) ** 2))


def board(**changes):
    return BOARD.model_copy(update=changes)


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, 36),
        ({"ink_spread_px": 2}, 36),
        ({"blur_px": 1.3}, 36),
        ({"degrees": (8, 10, 180)}, 36),
        ({"degrees": (8, 10, 90), "centre_mm": (0, 0, 480)}, 36),
        ({"degrees": (-30, 20, 40), "centre_mm": (0, 0, 560)}, 36),
        ({"board": board(legacy=True)}, 36),
        ({"board": board(border=0)}, 99),
        ({"board": board(border=1)}, 18),
        ({"board": board(border=3, dictionary="DICT_5X5_100")}, 64),
    ],
)
def test_corners_are_not_biased(settings, count):
    bench = Bench(**settings)
    corners = find_board(bench.photo(), bench.board, CAMERA)
    assert len(corners.ids) == count
    assert error_px(bench, corners) < 0.015


def test_ids_and_points_are_opencvs():
    corners = find_board(Bench().photo(), BOARD)
    assert np.allclose(BOARD.opencv().getChessboardCorners()[corners.ids], corners.points_mm)


def test_depth_and_colour_do_not_matter():
    bench = Bench()
    photo = bench.photo()
    for image in (photo << 4, (photo >> 4).astype(np.uint8), np.dstack([photo, photo // 2, photo // 3])):
        assert error_px(bench, find_board(image, BOARD)) < 0.02


def test_binning_a_large_image_does_not_shift_the_corners():
    matrix = CAMERA.matrix * [[4], [4], [1]]
    bench = Bench(camera=CameraModel(2243, 1761, matrix, CAMERA.distortion), blur_px=1.5)
    assert error_px(bench, find_board(bench.photo(), BOARD)) < 0.02


def test_a_board_half_out_of_view_gives_only_true_corners():
    bench = Bench(centre_mm=(95, 40, 420))
    corners = find_board(bench.photo(), BOARD, CAMERA)
    assert 10 < len(corners.ids) < 25
    assert error_px(bench, corners) < 0.02


def test_a_smudge_on_a_corner_drops_it_instead_of_moving_it():
    bench = Bench()
    photo = bench.photo()
    x, y = CAMERA.project(bench.points_mm(np.array([[92.0, 16]])))[0].astype(int)
    corners = find_board(cv2.circle(photo, (x, y), 9, 300, -1), BOARD, CAMERA)
    assert 33 <= len(corners.ids) < 36
    assert error_px(bench, corners) < 0.02


@pytest.mark.parametrize("shape", [(200, 300), (5, 5)])
def test_an_image_without_a_board_is_none(shape):
    assert find_board(np.zeros(shape, np.uint16), BOARD) is None
    assert find_board(np.random.default_rng(0).integers(0, 48, shape, np.uint16), BOARD) is None


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ({"columns": 10, "rows": 12}, {"columns": 12, "rows": 10}),
        ({"legacy": True}, {"legacy": False}),
        ({"dictionary": "DICT_6X6_250"}, {"dictionary": "DICT_4X4_100"}),
    ],
)
def test_a_wrong_layout_gives_no_corners_and_the_right_one_is_named(wrong, right):
    photo = Bench().photo()
    assert find_board(photo, board(**wrong)) is None
    assert settings_that_match(photo, board(**wrong)) == right
