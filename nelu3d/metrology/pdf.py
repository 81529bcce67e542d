"""A4 pages that print users' text in any script. Places on a page run from 0 to 1, rightwards and upwards."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from nelu3d.core.version import VERSION

LEFT, RIGHT = 0.09, 0.91
GOOD, BAD, UNSURE, FAINT = "#1a7f37", "#c62828", "#a15c00", "#555555"
_A4_INCHES = 8.27, 11.69
_FONT = "DejaVu Sans"  # comes with Matplotlib


class Page(Figure):
    def __init__(self) -> None:
        super().__init__(_A4_INCHES)
        # PDF readers guess the size of accented letters from the first in the file. Unless that is half an em wide,
        # they search and copy such letters as a line of their own.
        self.text(0, 0, "\N{EN DASH}", family=_FONT, alpha=0)

    def write(
        self, x: float, y: float, text: str, size: float = 10, width: float = RIGHT - LEFT, **style: Any
    ) -> float:
        """Write text that hangs from y, in lines no wider than `width`. Returns the height that it takes."""
        text = unicodedata.normalize("NFC", " ".join(text.split()))
        text = "".join(letter if _font_for(letter) else f"[U+{ord(letter):04X}]" for letter in text)
        fonts = list(dict.fromkeys([_FONT, *map(_font_for, text)]))
        lines, pitch = _break_lines(text, width * _A4_INCHES[0] * 72 / size), 1.35 * size / 72 / _A4_INCHES[1]
        style |= {"fontfeatures": ["-liga"]}
        for index, line in enumerate(lines):
            self.text(x, y - (index + 0.75) * pitch, line, size=size, family=fonts, parse_math=False, **style)
        return len(lines) * pitch

    def heading(self, title: str, verdict: str, colour: str) -> None:
        self.write(LEFT, 0.955, title, 22, weight="bold")
        self.write(RIGHT, 0.955, verdict.upper(), 22, weight="bold", color=colour, ha="right")

    def facts(self, y: float, rows: dict[str, str]) -> float:
        """Write names and values. Returns the y below them."""
        for name, value in rows.items():
            self.write(LEFT, y, name, 9, color=FAINT)
            y -= self.write(0.26, y, shorten(value, 200), 9, RIGHT - 0.26) + 0.001
        return y


def write_pdf(path: Path, pages: Sequence[Page]) -> None:
    with (
        rc_context({"text.usetex": False, "pdf.fonttype": 3}),
        PdfPages(path, metadata={"Creator": f"nelu3d {VERSION}"}) as pdf,
    ):
        for page in pages:
            pdf.savefig(page, dpi=110)


def shorten(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _break_lines(text: str, width_em: float) -> list[str]:
    """Break at spaces where there are any. Chinese has none."""
    lines, line, used_em = [], "", 0.0
    for letter in text:
        if line and used_em + _width_em(letter) > width_em:
            done, space, rest = line.rpartition(" ")
            lines.append(done if space else line)
            line = rest if space else ""
            used_em = sum(map(_width_em, line))
        line, used_em = line + letter, used_em + _width_em(letter)
    return [*lines, line]


@cache
def _width_em(letter: str) -> float:
    font = font_manager.get_font(font_manager.findfont(_FONT))
    font.set_size(100, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536 / 100 if _font_for(letter) == _FONT else 1.0


@cache
def _font_for(letter: str) -> str | None:
    """Name a font that has the letter. With none, its code is printed, since an empty box would lose it."""
    if font_manager.get_font(font_manager.findfont(_FONT)).get_char_index(ord(letter)):
        return _FONT
    for path in _system_fonts():
        with suppress(OSError, RuntimeError, NotImplementedError):  # a damaged font, or one of bitmaps
            if (font := FT2Font(path)).get_char_index(ord(letter)):
                _register(path)
                return font.family_name
    return None


@cache
def _system_fonts() -> list[str]:
    """List fonts afresh, the plain ones first. Matplotlib's own list misses those installed since its first run."""
    unwanted = ("bold", "italic", "serif", "light", "thin", "black", "mono", "lastresort")
    paths = font_manager.findSystemFonts()
    return sorted(
        paths, key=lambda path: (any(word in Path(path).name.lower() for word in unwanted), "Sans" not in path, path)
    )


@cache
def _register(path: str) -> None:
    font_manager.fontManager.addfont(path)
