import subprocess

import cv2
import numpy as np
import pytest

from nelu3d.calibration.target.detection import find_board
from nelu3d.core.board import Board
from nelu3d.core.board_print import charuco_layout
from nelu3d.core.errors import Refusal
from nelu3d.scanner.calibrating.board_pdf import lay_out, write_board_pdf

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
    page, layout = printed(board, tmp_path), charuco_layout(board)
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
    assert "240.0 mm across and 180.0 mm down" in " ".join(text.split())


@pytest.mark.parametrize(
    ("square_mm", "asked", "paper", "count"),
    [
        (15, None, "A4", 1),
        (15.1, None, "A3", 1),
        (15.1, "a4", "A4", 2),
        (30, None, "A4", 8),
        (60, "one-sheet", "A0", 1),
        (100, "one-sheet", "1630 x 1230 mm paper", 1),
    ],
)
def test_the_paper_is_the_smallest_that_holds_the_board_or_else_it_is_tiled(square_mm, asked, paper, count):
    pages = lay_out(BOARD.model_copy(update={"square_mm": square_mm}), asked)
    assert (pages.paper, pages.count) == (paper, count)


@pytest.mark.parametrize(
    ("board", "count"),
    [
        (Board(columns=14, rows=9, square_mm=28, marker_mm=20), 38),
        (Board(type="chessboard", columns=11, rows=8, square_mm=32), 70),
        (Board(type="circles", columns=6, rows=11, square_mm=25, asymmetric=True), 66),
    ],
)
def test_tiles_cut_at_their_marks_join_into_the_true_board(board, count, tmp_path):
    pages = write_board_pdf(board, tmp_path / "board.pdf", paper="A4")
    subprocess.run(["pdftoppm", "-r", str(25.4 * 4), "-gray", tmp_path / "board.pdf", tmp_path / "page"], check=True)
    tiles = []
    for path in sorted(tmp_path.glob("page*")):
        inner = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)[52:-52, 52:-52]  # without the rulers and the caption
        marked = inner < 250
        (left, right), (top, bottom) = (np.flatnonzero(m[m.any(1).argmax() + 2])[[0, -1]] for m in (marked, marked.T))
        tiles.append(inner[top:bottom, left:right])
    assert len(tiles) == pages.count > 1
    joined = np.block([tiles[start : start + pages.across] for start in range(0, pages.count, pages.across)])
    corners = find_board(joined, board)
    assert len(corners.ids) == count
    assert np.abs(corners.pixels / 4 - 10 - corners.points_mm[:, :2]).max() < 0.6
    assert np.ptp(corners.pixels / 4 - corners.points_mm[:, :2], axis=0).max() < 0.55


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
