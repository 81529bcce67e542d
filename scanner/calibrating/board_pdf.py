"""The calibration board as a vector PDF, true to scale, with rulers to check the print."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib import path as outlines
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.transforms import Bbox, TransformedBbox

from nelu3d.core.board import Board
from nelu3d.core.board_print import cells, circle_squares
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.images import PHOTOGRAPHS
from nelu3d.core.outputs import PDF
from nelu3d.scanner.calibrating.board_pages import Box, Pages, lay_out

_MM_PER_INCH = 25.4
_BLEED_MM = 1.5  # the print runs this far past a cut, so that a slip of the knife leaves no white line
_MARK_MM = (2.5, 7.0)  # from a tile's edge to the two ends of a cutting mark


def write_board_pdf(board: Board, path: Path | str, force: bool = False, paper: str | None = None) -> Pages:
    """The board has its nominal size: measured sizes describe an earlier print. `paper` is as for `lay_out`."""
    if Path(path).suffix.lower() in (*PHOTOGRAPHS, ".svg", ".json"):
        raise Refusal(f"The board is written as a PDF, which {path} is not.", "End the name in .pdf.")
    pages, ink = lay_out(board, paper), _ink(board)
    with (
        atomic(Path(path), force, PDF) as draft,
        rc_context({"savefig.bbox": "standard"}),  # a user's own style must not crop the page
        PdfPages(draft, metadata={"Title": "Calibration board"}) as document,
    ):
        for index, tile in enumerate(pages.tiles):
            document.savefig(_page(ink, tile, pages, _caption(board, pages, index)))
    return pages


def _page(ink: outlines.Path, tile: Box, pages: Pages, caption: str) -> Figure:
    width, height = pages.size_mm
    figure = Figure((width / _MM_PER_INCH, height / _MM_PER_INCH))
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    page.set_axis_off()
    box = Bbox.from_extents(*tile)
    shift = (width - box.x0 - box.x1) / 2, (height - box.y0 - box.y1) / 2
    patch = page.add_artist(_black(outlines.Path(np.add(ink.vertices, shift), ink.codes)))
    if pages.count > 1:
        patch.set_clip_box(TransformedBbox(box.translated(*shift).padded(_BLEED_MM), page.transData))
        _draw_cutting_marks(page, box.translated(*shift))
    _draw_rulers(page, width, height)
    page.text(width / 2, 5.5, caption, ha="center", va="top", size=min(7.0, width / 38), parse_math=False)
    return figure


def _ink(board: Board) -> outlines.Path:
    if board.type == "circles":
        centres = (np.argwhere(circle_squares(board))[:, ::-1] + 0.5) * board.square_mm
        return outlines.Path.make_compound_path(*(outlines.Path.circle(at, board.diameter_mm / 2) for at in centres))
    x_mm, y_mm, white = cells(board)
    rows, ends = np.nonzero(np.diff(~white, prepend=False, append=False))  # of the runs of ink in each row
    return _rectangles(x_mm[ends[::2]], y_mm[rows[::2]], x_mm[ends[1::2]], y_mm[rows[::2] + 1])


def _caption(board: Board, pages: Pages, index: int) -> str:
    width, height = board.nominal_span_mm
    span = "From the first centre to the last" if board.type == "circles" else "All the squares together"
    row, column = divmod(index, pages.across)
    how = (
        f"Row {row + 1} of {pages.down}, column {column + 1} of {pages.across}. Cut along the marks; glue edge to edge."
        if pages.count > 1
        else "Glue it flat."
    )
    settings = ", ".join(f"{key} {value}" for key, value in board.nominal_settings.items())
    text = (
        f"Print on matt {pages.paper} at 100%, not 'fit to page'. {how} {span} should measure {width:.1f} mm across "
        f"and {height:.1f} mm down. Enter what you measure as measured_width_mm and measured_height_mm. "
        f"This board: {settings.replace('True', 'true')}."
    )
    return "\n".join(textwrap.wrap(text, len(text) // 2 + 20))


def _draw_cutting_marks(page: Axes, tile: Bbox) -> None:
    near, far = _MARK_MM
    x, y, half = np.repeat(tile.intervalx, 2), np.repeat(tile.intervaly, 2), 0.05
    _fill(
        page,
        x - half,
        np.tile([tile.y0 - far, tile.y1 + near], 2),
        x + half,
        np.tile([tile.y0 - near, tile.y1 + far], 2),
    )
    _fill(
        page,
        np.tile([tile.x0 - far, tile.x1 + near], 2),
        y - half,
        np.tile([tile.x0 - near, tile.x1 + far], 2),
        y + half,
    )


def _rectangles(left: np.ndarray, top: np.ndarray, right: np.ndarray, bottom: np.ndarray) -> outlines.Path:
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]).transpose(2, 0, 1)
    return outlines.Path.make_compound_path_from_polys(corners)


def _black(shape: outlines.Path) -> PathPatch:
    """One shape with no outline, so that no seam shows and none grows."""
    return PathPatch(shape, facecolor="black", edgecolor="none", snap=False)


def _fill(page: Axes, left: np.ndarray, top: np.ndarray, right: np.ndarray, bottom: np.ndarray) -> None:
    page.add_artist(_black(_rectangles(left, top, right, bottom)))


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
