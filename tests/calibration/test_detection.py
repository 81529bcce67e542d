import cv2
import numpy as np
import pytest

from nelu3d.calibration.target.detection import find_board
from nelu3d.core.board_print import charuco_layout
from nelu3d.core.camera import CameraModel
from tests.calibration.prints import CAMERA, CHESSBOARD, CIRCLES, FULL, RING, STAGGERED, Shot, changed

EACH_PRINT = pytest.mark.parametrize(
    ("board", "count"),
    [(RING, 36), (FULL, 99), (CHESSBOARD, 70), (CIRCLES, 63), (STAGGERED, 54)],
    ids=["ring", "full", "chessboard", "circles", "staggered"],
)


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"ink_spread_px": 2}, 36),
        ({"blur_px": 1.3}, 36),
        ({"degrees": (8, 10, 180)}, 36),
        ({"degrees": (8, 10, 90), "centre_mm": (0, 0, 480)}, 36),
        ({"degrees": (-30, 20, 40), "centre_mm": (0, 0, 560)}, 36),
        ({"board": changed(RING, legacy=True)}, 36),
        ({"board": changed(RING, border=1)}, 18),
        ({"board": changed(RING, border=3, dictionary="DICT_5X5_100")}, 64),
        ({"board": CHESSBOARD, "degrees": (8, 10, 180), "blur_px": 3}, 70),
        ({"board": STAGGERED, "degrees": (8, 10, 180), "ink_spread_px": 3}, 54),
    ],
)
def test_corners_are_not_biased(settings, count):
    shot = Shot(**settings)
    corners = find_board(shot.photo(), shot.board, CAMERA)
    assert len(corners.ids) == count
    assert shot.error_px(corners) < 0.015


@EACH_PRINT
def test_a_steep_faded_print_is_found_whole_through_a_webcam(board, count):
    shot = Shot(board, degrees=(50, 10, 10), ink=0.5, electrons=3000, webcam=True)
    corners = find_board(shot.photo(), board)
    assert (len(corners.ids), corners.anchored) == (count, True)
    assert shot.error_px(corners) < 0.04


@EACH_PRINT
def test_each_print_is_found_whole_and_numbered_in_order(board, count):
    shot = Shot(board)
    corners = find_board(shot.photo(), board, CAMERA)
    assert sorted(set(corners.ids)) == corners.ids.tolist()
    assert len(corners.ids) == count
    assert shot.error_px(corners) < 0.01


@pytest.mark.parametrize("board", [CHESSBOARD, CIRCLES, STAGGERED], ids=["chessboard", "circles", "staggered"])
def test_part_of_a_grid_has_the_true_shape_and_admits_its_unknown_place(board):
    corners = find_board(Shot(board, centre_mm=(90, 40, 420)).photo(), board)
    assert not corners.anchored
    _, turn, shift = cv2.solvePnP(corners.points_mm, corners.pixels, CAMERA.matrix, CAMERA.distortion)
    normal, true_normal = cv2.Rodrigues(turn)[0][:, 2], Shot().rotation[:, 2]
    np.testing.assert_allclose(normal, true_normal, atol=1e-3)
    assert (shift[:, 0] - (90, 40, 420)) @ true_normal == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(("board", "count"), [(FULL, 60), (CIRCLES, 35)], ids=["full", "circles"])
def test_only_the_lit_part_of_a_board_is_measured(board, count):
    corners = find_board(Shot(board, lit_columns=slice(230, 560)).photo(), board, CAMERA)
    assert len(corners.ids) >= count
    assert corners.pixels[:, 0].min() > 225


def test_the_narrow_margins_of_a_steep_print_do_not_hide_its_corners():
    shot = Shot(changed(FULL, marker_mm=12), degrees=(0, 62, 0))
    corners = find_board(shot.photo(), shot.board)
    assert len(corners.ids) > 90
    assert shot.error_px(corners) < 0.05


def test_a_chessboard_is_found_with_its_rows_and_columns_swapped():
    assert len(find_board(Shot(CHESSBOARD).photo(), changed(CHESSBOARD, columns=8, rows=11)).ids) == 70


def test_ids_and_points_are_opencvs():
    corners = find_board(Shot().photo(), RING)
    assert np.allclose(charuco_layout(RING).getChessboardCorners()[corners.ids], corners.points_mm)


def test_depth_and_colour_do_not_matter():
    shot = Shot()
    photo = shot.photo()
    for image in (photo << 4, (photo >> 4).astype(np.uint8), np.dstack([photo, photo // 2, photo // 3])):
        assert shot.error_px(find_board(image, RING)) < 0.02


def test_binning_a_large_image_does_not_shift_the_corners():
    matrix = CAMERA.matrix * [[4], [4], [1]]
    shot = Shot(camera=CameraModel(2243, 1761, matrix, CAMERA.distortion), blur_px=1.5)
    assert shot.error_px(find_board(shot.photo(), RING)) < 0.02


def test_a_ring_half_out_of_view_gives_only_true_corners():
    shot = Shot(centre_mm=(95, 40, 420))
    corners = find_board(shot.photo(), RING, CAMERA)
    assert 10 < len(corners.ids) < 25
    assert shot.error_px(corners) < 0.02


def test_a_smudge_on_a_corner_drops_it_instead_of_moving_it():
    shot = Shot()
    x, y = shot.pixels(np.array([[92.0, 16, 0]]))[0].astype(int)
    corners = find_board(cv2.circle(shot.photo(), (x, y), 9, 300, -1), RING, CAMERA)
    assert 33 <= len(corners.ids) < 36
    assert shot.error_px(corners) < 0.02


@pytest.mark.parametrize("board", [RING, CHESSBOARD, CIRCLES], ids=["ring", "chessboard", "circles"])
@pytest.mark.parametrize("shape", [(200, 300), (5, 5)])
def test_an_image_without_a_board_is_none(board, shape):
    assert find_board(np.zeros(shape, np.uint16), board) is None
    assert find_board(np.random.default_rng(0).integers(0, 48, shape, np.uint16), board) is None
