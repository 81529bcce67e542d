"""Drawing text, rounded boxes and pictures on an image, while noting where each element went."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from nelu3d.ui.widgets.theme import BACKDROP, Colour, Type, font
from PIL import Image, ImageDraw

_SUPERSAMPLING = 4


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def holds(self, x: float, y: float) -> bool:
        return self.x <= x < self.x + self.width and self.y <= y < self.y + self.height

    def inset(self, across: float, down: float) -> "Box":
        return Box(self.x + across, self.y + down, self.width - 2 * across, self.height - 2 * down)

    def centred(self, width: float, height: float) -> "Box":
        return self.inset((self.width - width) / 2, (self.height - height) / 2)


@dataclass(frozen=True)
class Placed:
    element: object
    box: Box


class Painter:
    def __init__(self, size_px: tuple[int, int], scale: float, scrolled: dict[str, float], hovered: Box | None) -> None:
        self.image = Image.new("RGBA", size_px, BACKDROP)
        self.scale, self.scrolled, self.hovered = scale, scrolled, hovered
        self.placed: list[Placed] = []

    def pixels(self, box: Box) -> tuple[int, int, int, int]:
        """Left, top, right, bottom."""
        left, top = round(box.x * self.scale), round(box.y * self.scale)
        return left, top, left + max(1, round(box.width * self.scale)), top + max(1, round(box.height * self.scale))

    def fill(self, box: Box, colour: Colour, radius: float = 0) -> None:
        left, top, right, bottom = area = self.pixels(box)
        corner = min(round(radius * self.scale), (right - left) // 2, (bottom - top) // 2)
        self.image.paste(colour, area, _rounded(right - left, bottom - top, corner) if corner else None)

    def hole(self, box: Box) -> None:
        self.image.paste((0, 0, 0, 0), self.pixels(box))

    def stroke(self, box: Box, path: tuple[tuple[float, float], ...], colour: Colour) -> None:
        """A line through points given as shares of the box."""
        left, top, right, bottom = area = self.pixels(box)
        size = (right - left) * _SUPERSAMPLING, (bottom - top) * _SUPERSAMPLING
        mask, thickness = Image.new("L", size), round(2.2 * self.scale * _SUPERSAMPLING)
        ImageDraw.Draw(mask).line([(x * size[0], y * size[1]) for x, y in path], 255, thickness, "curve")
        self.image.paste(colour, area, mask.reduce(_SUPERSAMPLING))

    def write(self, box: Box, line: str, kind: Type, colour: Colour, align: float = 0) -> None:
        """One line, in the middle of the box's height. `align` runs from 0 at the left to 1 at the right."""
        mask = _lettering(line, kind, self.scale)
        left, top, right, bottom = self.pixels(box)
        corner = left + round(align * (right - left - mask.width)), top + (bottom - top - mask.height) // 2
        self.image.paste(colour, corner, mask)

    def picture(self, box: Box, rgb: np.ndarray) -> None:
        left, top, right, bottom = area = self.pixels(box)
        resized = Image.fromarray(rgb).resize((right - left, bottom - top), Image.Resampling.BILINEAR, reducing_gap=2)
        self.image.paste(resized, area)


@lru_cache(maxsize=4096)
def text_width(line: str, kind: Type) -> float:
    return font(kind, 1).getlength(line)


@lru_cache(maxsize=1024)
def wrapped(text: str, kind: Type, width: int, most_lines: int) -> tuple[str, ...]:
    """Broken at spaces, or inside a word that is longer than a line, such as a path."""
    lines = []
    for rest in text.split("\n"):
        while len(rest) > 1 and text_width(rest[:400], kind) > width:
            fits = 1
            while fits < 400 and font(kind, 1).getlength(rest[: fits + 1]) <= width:
                fits += 1
            space = rest.rfind(" ", 1, fits + 1)
            lines.append(rest[: space if space > 0 else fits])
            rest = rest[space + 1 if space > 0 else fits :]
            if len(lines) > most_lines:
                break
        lines.append(rest)
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [lines[most_lines - 1][:-2] + "…"]
    return tuple(lines)


@lru_cache(maxsize=1024)
def _lettering(line: str, kind: Type, scale: float) -> Image.Image:
    face = font(kind, scale)
    mask = Image.new("L", (int(face.getlength(line)) + 2, round(kind.line_height * scale)))
    ImageDraw.Draw(mask).text((0, mask.height / 2), line, 255, face, anchor="lm")
    return mask


@lru_cache(maxsize=256)
def _rounded(width: int, height: int, radius: int) -> Image.Image:
    disc = Image.new("L", (2 * radius * _SUPERSAMPLING,) * 2)
    ImageDraw.Draw(disc).ellipse((0, 0, disc.width - 1, disc.height - 1), 255)
    mask = np.asarray(disc.reduce(_SUPERSAMPLING))
    for axis, length in enumerate((height, width)):
        mask = np.insert(mask, [radius] * (length - 2 * radius), 255, axis)
    return Image.fromarray(mask)
