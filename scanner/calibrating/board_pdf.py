"""The calibration board as a vector PDF, true to scale, with rulers to check the print."""

from pathlib import Path

import numpy as np
from matplotlib import path as outlines
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch

from nelu3d.core.board import Board
from nelu3d.core.board_print import cells
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.outputs import PDF

_PAPERS_MM = {"A4": (297, 210), "A3": (420, 297), "A2": (594, 420), "A1": (841, 594), "A0": (1189, 841)}
_LARGEST_PAGE_MM = 5000  # PDF readers stop at 200 inches
_MARGIN_MM = 15  # holds a ruler or two lines of text, clear of both the board and a printer's own margin
_MM_PER_INCH = 25.4


def write_board_pdf(board: Board, path: Path, force: bool = False) -> str:
    """Returns the paper's name. The board has its nominal size: measured sizes describe an earlier print."""
    x_mm, y_mm, white = cells(board)
    width, height = x_mm[-1], y_mm[-1]
    paper, page_width, page_height = _choose_paper(width, height)
    figure = Figure((page_width / _MM_PER_INCH, page_height / _MM_PER_INCH))
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, page_width), ylim=(page_height, 0))
    page.set_axis_off()

    left, top = (page_width - width) / 2, (page_height - height) / 2
    rows, columns = np.nonzero(~white)
    _fill(page, left + x_mm[columns], top + y_mm[rows], left + x_mm[columns + 1], top + y_mm[rows + 1])
    _draw_rulers(page, page_width, page_height)
    text = (
        f"Print on matt {paper} at 100%, not 'fit to page', and glue it flat. All the squares together should measure "
        f"{width:.1f} mm across and {height:.1f} mm down.\nEnter what you measure as board.measured_width_mm and "
        f"measured_height_mm. {board.columns} x {board.rows} squares of {board.square_mm:g} mm, markers "
        f"{board.marker_mm:g} mm, {board.dictionary}, border {board.border}{', legacy' if board.legacy else ''}."
    )
    page.text(page_width / 2, 5.5, text, ha="center", va="top", size=min(7.5, page_width / 34), parse_math=False)
    with atomic(path, force, PDF) as draft:
        figure.savefig(draft, format="pdf", bbox_inches=figure.bbox_inches, metadata={"Title": "Calibration board"})
    return paper


def _choose_paper(width_mm: float, height_mm: float) -> tuple[str, float, float]:
    needed = width_mm + 2 * _MARGIN_MM, height_mm + 2 * _MARGIN_MM
    for name, (long, short) in _PAPERS_MM.items():
        for page in ((long, short), (short, long)):
            if needed[0] <= page[0] and needed[1] <= page[1]:
                return name, *page
    if max(needed) > _LARGEST_PAGE_MM:
        raise Refusal(
            f"A board of {width_mm:g} x {height_mm:g} mm does not fit a PDF page, which ends at {_LARGEST_PAGE_MM} mm. "
            "Check that board.square_mm is in millimetres."
        )
    return f"{needed[0]:.0f} x {needed[1]:.0f} mm paper", *needed


def _fill(page: Axes, left: np.ndarray, top: np.ndarray, right: np.ndarray, bottom: np.ndarray) -> None:
    """Black rectangles as one shape with no outline, so that no seam shows and none grows."""
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]).transpose(2, 0, 1)
    shape = outlines.Path.make_compound_path_from_polys(corners)
    page.add_artist(PathPatch(shape, facecolor="black", edgecolor="none", snap=False))


def _draw_rulers(page: Axes, page_width: float, page_height: float) -> None:
    """One along the bottom and one down the left, since printers stretch the two directions differently."""
    for upright, extent in ((False, page_width), (True, page_height)):
        marks = np.arange(int(extent - 40) // 50 * 50 + 1)
        along = (extent - marks[-1]) / 2 + marks
        root = np.full(len(marks), 5.0 if upright else page_height - 5)
        tip = root + (1 if upright else -1) * (1.5 + 0.7 * (marks % 5 == 0) + 0.8 * (marks % 10 == 0))
        if upright:
            _fill(page, root, along - 0.08, tip, along + 0.08)
        else:
            _fill(page, along - 0.08, tip, along + 0.08, root)
        for mark in marks[::10]:
            x, y = (9.5, along[mark]) if upright else (along[mark], page_height - 9.3)
            label = f"{mark} mm" if mark == marks[-1] else str(mark)
            page.text(x, y, label, ha="center", va="center", size=5.5, rotation=90 * upright)
