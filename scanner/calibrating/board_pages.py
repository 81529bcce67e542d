"""How a board is laid out on paper: on one page, or in tiles that are cut out and joined edge to edge."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

from nelu3d.core.board import Board
from nelu3d.core.errors import Refusal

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
_LARGEST_PAGE_MM = 5000  # PDF readers stop at 200 inches
_MARGIN_MM = 15  # holds a ruler or two lines of text, clear of both the board and a printer's own margin
_TILE_MARGIN_MM = 20  # and the cutting marks
_WHITE_EDGE_MM = 10  # around the joined tiles

Box = tuple[float, float, float, float]  # left, top, right and bottom, in mm from the board's origin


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
        """Row by row."""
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
    """With no `paper`: one page of A4 or A3 if that holds the board, or else tiles of A4."""
    width, height = (count * board.square_mm for count in board.squares)
    needed = width + 2 * _MARGIN_MM, height + 2 * _MARGIN_MM
    if max(needed) > _LARGEST_PAGE_MM or min(width, height) < 5:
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
        Pages(names[0], size, _cuts(board, board.squares[0], size[0]), _cuts(board, board.squares[1], size[1]))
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


def _cuts(board: Board, squares: int, page_mm: float) -> list[float]:
    """Joints keep away from what is measured: they run between circles, and through the middle of squares."""
    room, end = page_mm - 2 * _TILE_MARGIN_MM, squares * board.square_mm + _WHITE_EDGE_MM
    phase = 0.0 if board.type == "circles" else 0.5
    cuts: list[float] = [-_WHITE_EDGE_MM]
    while (reach := cuts[-1] + room) < end:
        joint = (min(math.floor(reach / board.square_mm - phase), squares - 1) + phase) * board.square_mm
        cuts.append(joint if joint > cuts[-1] else reach)
    return [*cuts, end]
