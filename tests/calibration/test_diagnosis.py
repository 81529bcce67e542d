import numpy as np
import pytest

from nelu3d.calibration.target.detection import find_board
from nelu3d.calibration.target.diagnosis import explain_missing_board, explain_stop, require_described_board
from nelu3d.calibration.target.markers import infer_first_id
from nelu3d.core.board_print import charuco_layout, marker_squares, printed_squares
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.frame_faults import is_bayer_mosaic
from tests.calibration.prints import CHESSBOARD, CIRCLES, FULL, RING, STAGGERED, Shot, changed


def mosaic(image, gains=((0.5, 1), (1, 0.7))):
    return (image * np.tile(gains, (image.shape[0] // 2, image.shape[1] // 2))).astype(image.dtype)


@pytest.mark.parametrize(
    ("printed", "described", "words"),
    [
        (RING, changed(RING, columns=10, rows=12), "swapped.*set columns to 12, rows to 10"),
        (RING, changed(RING, columns=11, rows=9), "inner corners.*set columns to 12, rows to 10"),
        (FULL, changed(FULL, columns=11, rows=9), "inner corners"),
        (FULL, changed(FULL, columns=16, rows=12), "set columns to 12, rows to 10"),
        (changed(FULL, first_id=12), changed(FULL, first_id=0), r"numbered from 12.*set first_id to 12\."),
        (changed(RING, first_id=7), changed(RING, first_id=0), r"set first_id to 7\."),
        (FULL, changed(FULL, first_id=12), r"set first_id to 0\."),
        (RING, changed(RING, legacy=True), "set legacy to false"),
        (RING, changed(RING, dictionary="DICT_6X6_250"), 'set dictionary to "DICT_4X4_100"'),
        (CHESSBOARD, changed(CHESSBOARD, columns=10, rows=7), "inner corners.*set columns to 11, rows to 8"),
        (CHESSBOARD, changed(CHESSBOARD, columns=7, rows=10), "inner corners"),
        (CHESSBOARD, RING, 'set type to "chessboard", columns to 11, rows to 8'),
        (CIRCLES, CHESSBOARD, 'set type to "circles", columns to 9, rows to 7'),
        (STAGGERED, changed(STAGGERED, asymmetric=False), r"set asymmetric to true\."),
        (CIRCLES, changed(CIRCLES, asymmetric=True), r"set asymmetric to false\."),
        (FULL, CIRCLES, 'set type to "charuco"'),
    ],
)
def test_a_wrong_description_gives_no_corners_and_the_right_one_is_named(printed, described, words):
    photo = Shot(printed).photo()
    assert find_board(photo, described) is None
    with pytest.raises(Refusal, match=words):
        raise explain_missing_board(photo, described)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (np.fliplr, "mirrored"),
        (np.flipud, "mirrored"),
        (lambda photo: 4095 - photo, "negative"),
        (mosaic, "Bayer"),
        (lambda photo: np.minimum(photo * 15.0 + 2500, 4095).astype(np.uint16), "overexposed"),
        (lambda photo: np.random.default_rng(0).integers(0, 48, photo.shape, np.uint16), "dark"),
        (lambda photo: photo[120:320, 150:400], "in view"),
    ],
)
def test_a_spoilt_picture_is_named(spoil, words):
    assert words in str(explain_missing_board(spoil(Shot().photo()), RING))


@pytest.mark.parametrize("board", [FULL, RING, changed(FULL, columns=11, rows=9)])
@pytest.mark.parametrize("first_id", [1, 6, 12, 37])
def test_a_board_with_another_first_id_has_the_same_corners(board, first_id):
    usual, other = (find_board(Shot(each).photo(), board) for each in (board, changed(board, first_id=first_id)))
    assert (usual.first_id, other.first_id) == (None, first_id)
    assert other.points_mm == pytest.approx(usual.points_mm)
    assert other.pixels == pytest.approx(usual.pixels, abs=0.15)


@pytest.mark.parametrize("rows_lost", [1, 2])
@pytest.mark.parametrize("columns_lost", [0, 2, 4, 6])
def test_a_board_that_loses_its_first_row_is_not_given_another_first_id(rows_lost, columns_lost):
    """A shift of the ids moves a marker from the start of one row to the end of the row before."""
    board = changed(FULL, columns=20, rows=15, border=2)
    quads = 3 * np.array(charuco_layout(board).getObjPoints())[..., :2]
    column, row = marker_squares(board).T
    seen = printed_squares(board)[row, column] & (row >= rows_lost) & ((column >= columns_lost) | (row == rows_lost))
    assert infer_first_id(np.flatnonzero(seen), quads[seen], board) is None


def test_a_first_id_is_not_guessed_from_a_part_of_the_board():
    assert find_board(Shot(changed(FULL, first_id=40), centre_mm=(0, -75, 420)).photo(), FULL) is None


def test_a_negative_that_is_printed_all_over_is_read_as_exactly():
    shot = Shot(FULL, ink=0.86, paper=0.06)
    assert shot.error_px(find_board(shot.photo(), FULL)) < 0.05


def test_ink_in_the_white_middle_is_refused():
    require_described_board(Shot(RING).photo(), RING)
    with pytest.raises(Refusal, match="printed all over"):
        require_described_board(Shot(FULL).photo(), RING)


def test_white_and_black_swapped_are_named(tmp_path):
    white = Shot().photo()
    Capture(white // 100, (white // 2, white // 3), white).write(tmp_path / "000")
    assert "swapped" in explain_stop(tmp_path / "000", RING).cause


def test_a_mosaic_is_told_from_a_projectors_pixels():
    white = Shot().photo()
    assert is_bayer_mosaic(mosaic(white, ((0.9, 1), (1, 0.95))))
    assert is_bayer_mosaic(white, [mosaic(white, ((1, 0.3), (0.3, 0.1)))])
    rows, columns = np.indices(white.shape)
    gaps = white * (1 - 0.3 * np.cos(1.55 * columns + 0.01 * rows) ** 2) * (1 - 0.3 * np.cos(1.56 * rows) ** 2)
    assert not is_bayer_mosaic(gaps, [gaps * (columns % 8 < 4)])
