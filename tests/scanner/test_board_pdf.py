import subprocess

import cv2
import numpy as np
import pytest
from nelu3d.scanner.calibrating.board_pdf import write_board_pdf

from nelu3d.core.board import Board
from nelu3d.core.errors import Refusal

BOARD = Board(columns=16, rows=12, square_mm=15, marker_mm=11)
PX_PER_MM = 8


def printed(board, folder):
    write_board_pdf(board, folder / "board.pdf")
    command = ["pdftoppm", "-r", str(25.4 * PX_PER_MM), "-gray", "-singlefile", folder / "board.pdf", folder / "page"]
    subprocess.run(command, check=True)
    return cv2.imread(str(folder / "page.pgm"), cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize(
    "board",
    [
        BOARD.model_copy(update={"measured_width_mm": 233.0}),
        Board(columns=7, rows=10, square_mm=22.3, marker_mm=16.1, border=0, legacy=True, dictionary="DICT_5X5_100"),
    ],
)
def test_the_print_is_not_scaled_mirrored_or_renumbered(board, tmp_path):
    page, layout = printed(board, tmp_path), board.opencv()
    quads, ids, _ = cv2.aruco.ArucoDetector(layout.getDictionary()).detectMarkers(page)
    middle = (board.columns - 2 * board.border) * (board.rows - 2 * board.border) if board.border else 0
    assert len(ids) == (board.columns * board.rows - middle) // 2
    on_board_mm = np.mean(layout.getObjPoints(), 1)[ids.ravel(), :2]
    on_page_mm = np.reshape(quads, (-1, 4, 2)).mean(1) / PX_PER_MM
    design = np.c_[on_board_mm, np.ones(len(ids))]
    mapping = np.linalg.lstsq(design, on_page_mm)[0]
    np.testing.assert_allclose(mapping[:2], np.eye(2), atol=5e-4)
    assert np.abs(design @ mapping - on_page_mm).max() < 0.15


def test_the_rulers_are_true_and_nothing_marks_the_middle(tmp_path):
    page = printed(BOARD, tmp_path)
    for line, length_mm in ((page[-int(5.7 * PX_PER_MM)], 250), (page[:, int(5.7 * PX_PER_MM)], 150)):
        ticks = np.flatnonzero(np.diff((line < 200).astype(int)) == 1)
        assert len(ticks) == length_mm + 1
        assert np.ptp(ticks) / PX_PER_MM == pytest.approx(length_mm, abs=0.15)
    assert page[46 * PX_PER_MM : 164 * PX_PER_MM, 60 * PX_PER_MM : 237 * PX_PER_MM].min() == 255
    text = subprocess.run(["pdftotext", tmp_path / "board.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert "240.0 mm across and 180.0 mm down" in text


@pytest.mark.parametrize(("square_mm", "paper"), [(15, "A4"), (15.1, "A3"), (60, "A0"), (100, "1630 x 1230 mm paper")])
def test_the_paper_is_the_smallest_that_holds_the_board(square_mm, paper, tmp_path):
    assert write_board_pdf(BOARD.model_copy(update={"square_mm": square_mm}), tmp_path / "board.pdf") == paper


def test_nothing_is_overwritten_unasked_or_left_by_a_refusal(tmp_path):
    path = tmp_path / "board.pdf"
    with pytest.raises(Refusal, match="in millimetres"):
        write_board_pdf(BOARD.model_copy(update={"square_mm": 15000}), path)
    assert not list(tmp_path.iterdir())
    path.write_text("mine")
    with pytest.raises(Refusal, match="already exists"):
        write_board_pdf(BOARD, path)
    write_board_pdf(BOARD, path, force=True)
    assert path.read_bytes().startswith(b"%PDF")
