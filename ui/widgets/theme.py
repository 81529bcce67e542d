"""Colours and type. Lengths throughout the interface are in points: pixels on a screen that is not scaled."""

from enum import Enum
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

Colour = tuple[int, int, int]

BACKDROP = (19, 22, 27)
PANEL = (30, 34, 42)
RAISED = (47, 53, 65)
CHOSEN = (36, 62, 104)
INK = (233, 236, 241)
MUTED = (156, 165, 180)
FAINT = (98, 106, 120)
ACCENT = (42, 116, 232)
GOOD = (72, 195, 128)
CAUTION = (240, 184, 76)
BAD = (248, 113, 103)
BAD_PANEL = (78, 34, 36)


class Type(Enum):
    """Size and weight."""

    SMALL = (13, "Medium")
    BODY = (15, "Medium")
    STRONG = (15, "Bold")
    TITLE = (21, "Bold")
    FIGURE = (28, "Bold")

    @property
    def line_height(self) -> int:
        return round(self.value[0] * 1.36)


@cache
def font(kind: Type, scale: float) -> ImageFont.FreeTypeFont:
    """Open3D's own Roboto, so that its text fields match."""
    spec = find_spec("open3d")
    assert spec
    assert spec.origin
    size, weight = kind.value
    return ImageFont.truetype(Path(spec.origin).parent / "resources" / f"Roboto-{weight}.ttf", size * scale)


def mixed(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
    return red, green, blue
