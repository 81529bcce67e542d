"""Write the board as a true-to-scale PDF with rulers: on one page, or in tiles that are joined edge to edge."""

import math
import textwrap
from dataclasses import dataclass
from itertools import pairwise, product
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
from nelu3d.core.units import MM_PER_INCH

PAPERS_MM = {
    "A4": (297.0, 210.0),
    "A3": (420.0, 297.0),
    "A2": (594.0, 420.0),
    "A1": (841.0, 594.0),
    "A0": (1189.0, 841.0),
    "Letter": (279.4, 215.9),
    "Legal": (355.6, 215.9),
    "Tabloid": (431.8, 279.4),
}
ONE_SHEET = "one-sheet"  # as large as it takes, for a print shop
MAX_PAGES = 100
_MAX_PAGE_MM = 5000  # PDF readers stop at 200 inches
_MARGIN_MM = 15  # holds a ruler or two lines of text, clear of both the board and a printer's own margin
_TILE_MARGIN_MM = 20  # and the cutting marks
_WHITE_EDGE_MM = 10  # around the joined tiles
Box = tuple[float, float, float, float]  # left, top, right and bottom, in mm from the board's origin
_BLEED_MM = 1.5  # the print runs this far past a cut, so that a slip of the knife leaves no white line
_MARK_MM = (2.5, 7.0)  # from a tile's edge to the two ends of a cutting mark


@dataclass(frozen=True)
class Pages:
    paper: str
    size_mm: tuple[float, float]
    cuts_x_mm: list[float]  # the tiles' edges on the board
    cuts_y_mm: list[float]

    @property
    def across(self) -> int:
        return len(self.cuts_x_mm) - 1

    @property
    def down(self) -> int:
        return len(self.cuts_y_mm) - 1

    @property
    def count(self) -> int:
        return self.across * self.down

    @property
    def tiles(self) -> list[Box]:
        """List the tiles row by row."""
        spans = product(pairwise(self.cuts_y_mm), pairwise(self.cuts_x_mm))
        return [(left, top, right, bottom) for (top, bottom), (left, right) in spans]

    @property
    def instructions(self) -> str:
        if self.count == 1:
            return (
                f"Print it on matt {self.paper} at 100% (not 'fit to page'), check its ruler, and glue it to something "
                "flat and stiff."
            )
        return (
            f"Print its {self.count} pages on matt {self.paper}, one-sided and at 100% (not 'fit to page'), and check "
            f"their rulers. Cut each along its marks. Glue them edge to edge, {self.across} across and {self.down} "
            "down, to something flat and stiff."
        )


def lay_out(board: Board, paper: str | None = None) -> Pages:
    """With no `paper`, use one page of A4 or A3 if that holds the board, or else tiles of A4."""
    width, height = (count * board.square_mm for count in board.squares)
    needed = width + 2 * _MARGIN_MM, height + 2 * _MARGIN_MM
    if max(needed) > _MAX_PAGE_MM or min(width, height) < 5:
        raise Refusal(
            f"A board of {width:g} x {height:g} mm cannot be printed.", "Check that its square_mm is in millimetres."
        )
    names = _papers_for(paper)
    for name, page in product(names, (1, -1)):
        size = PAPERS_MM[name][::page]
        if needed[0] <= size[0] and needed[1] <= size[1]:
            return Pages(name, (size[0], size[1]), [0, width], [0, height])
    if paper and paper.lower() == ONE_SHEET:
        return Pages(f"{needed[0]:.0f} x {needed[1]:.0f} mm paper", needed, [0, width], [0, height])
    long, short = PAPERS_MM[names[0]]
    tilings = (
        Pages(
            names[0], size, _place_cuts(board, board.squares[0], size[0]), _place_cuts(board, board.squares[1], size[1])
        )
        for size in ((long, short), (short, long))
    )
    pages = min(tilings, key=lambda pages: pages.count)
    if pages.count > MAX_PAGES:
        raise Refusal(
            f"A board of {width:g} x {height:g} mm takes {pages.count} pages of {pages.paper}, and the limit is "
            f"{MAX_PAGES}.",
            "Choose larger paper, or check that its square_mm is in millimetres.",
        )
    return pages


def _papers_for(paper: str | None) -> list[str]:
    if paper is None:
        return ["A4", "A3"]
    if paper.lower() == ONE_SHEET:
        return [name for name in PAPERS_MM if name.startswith("A")]
    if names := [name for name in PAPERS_MM if name.lower() == paper.lower()]:
        return names
    raise Refusal(f"There is no paper named {paper}.", f"Choose from: {', '.join(PAPERS_MM)}, {ONE_SHEET}.")


def _place_cuts(board: Board, squares: int, page_mm: float) -> list[float]:
    """Joints keep away from what is measured: they run between circles, and through the middle of squares."""
    room, end = page_mm - 2 * _TILE_MARGIN_MM, squares * board.square_mm + _WHITE_EDGE_MM
    phase = 0.0 if board.type == "circles" else 0.5
    cuts: list[float] = [-_WHITE_EDGE_MM]
    while (reach := cuts[-1] + room) < end:
        joint = (min(math.floor(reach / board.square_mm - phase), squares - 1) + phase) * board.square_mm
        cuts.append(joint if joint > cuts[-1] else reach)
    return [*cuts, end]


def write_board_pdf(board: Board, path: Path | str, force: bool = False, paper: str | None = None) -> Pages:
    """The board has its nominal size: measured sizes describe an earlier print. `paper` is as for `lay_out`."""
    if Path(path).suffix.lower() in (*PHOTOGRAPHS, ".svg", ".json"):
        raise Refusal(f"The board is written as a PDF, which {path} is not.", "End the name in .pdf.")
    pages, ink = lay_out(board, paper), _trace_ink(board)
    with (
        atomic(Path(path), force, PDF) as draft,
        rc_context({"savefig.bbox": "standard"}),  # a user's own style must not crop the page
        PdfPages(draft, metadata={"Title": "Calibration board"}) as document,
    ):
        for index, tile in enumerate(pages.tiles):
            document.savefig(_draw_page(ink, tile, pages, _write_caption(board, pages, index)))
    return pages


def _draw_page(ink: outlines.Path, tile: Box, pages: Pages, caption: str) -> Figure:
    width, height = pages.size_mm
    figure = Figure((width / MM_PER_INCH, height / MM_PER_INCH))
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


def _trace_ink(board: Board) -> outlines.Path:
    if board.type == "circles":
        centres = (np.argwhere(circle_squares(board))[:, ::-1] + 0.5) * board.square_mm
        return outlines.Path.make_compound_path(*(outlines.Path.circle(at, board.diameter_mm / 2) for at in centres))
    x_mm, y_mm, white = cells(board)
    rows, ends = np.nonzero(np.diff(~white, prepend=False, append=False))  # of the runs of ink in each row
    return _rectangles(x_mm[ends[::2]], y_mm[rows[::2]], x_mm[ends[1::2]], y_mm[rows[::2] + 1])


def _write_caption(board: Board, pages: Pages, index: int) -> str:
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
    left, right = np.tile([tile.x0 - far, tile.x1 + near], 2), np.tile([tile.x0 - near, tile.x1 + far], 2)
    top, bottom = np.tile([tile.y0 - far, tile.y1 + near], 2), np.tile([tile.y0 - near, tile.y1 + far], 2)
    _fill(page, x - half, top, x + half, bottom)
    _fill(page, left, y - half, right, y + half)


def _rectangles(left: np.ndarray, top: np.ndarray, right: np.ndarray, bottom: np.ndarray) -> outlines.Path:
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]).transpose(2, 0, 1)
    return outlines.Path.make_compound_path_from_polys(corners)


def _black(shape: outlines.Path) -> PathPatch:
    """Make one shape with no outline, so that no seam shows and none grows."""
    return PathPatch(shape, facecolor="black", edgecolor="none", snap=False)


def _fill(page: Axes, left: np.ndarray, top: np.ndarray, right: np.ndarray, bottom: np.ndarray) -> None:
    page.add_artist(_black(_rectangles(left, top, right, bottom)))


def _draw_rulers(page: Axes, page_width: float, page_height: float) -> None:
    """Draw one along the bottom and one down the left, since printers stretch the two directions differently."""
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
