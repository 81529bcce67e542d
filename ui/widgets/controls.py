"""The elements that say or do something."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from math import ceil
from typing import Any

import numpy as np
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.layout import Element
from nelu3d.ui.widgets.painter import Box, Painter, text_width, wrapped
from nelu3d.ui.widgets.theme import Colour, Type, mixed


@dataclass(frozen=True)
class Text(Element):
    text: str
    kind: Type = Type.BODY
    colour: Colour = theme.INK
    align: float = 0
    most_lines: int = 60

    def natural_width(self) -> float:
        return ceil(max(text_width(line, self.kind) for line in self.text.split("\n"))) + 1

    def natural_height(self, width: float) -> float:
        return len(wrapped(self.text, self.kind, int(width), self.most_lines)) * self.kind.line_height

    def draw(self, painter: Painter, box: Box) -> None:
        x, y, width, _ = box.centred(box.width, self.natural_height(box.width))
        for line in wrapped(self.text, self.kind, int(box.width), self.most_lines):
            painter.write(Box(x, y, width, self.kind.line_height), line, self.kind, self.colour, self.align)
            y += self.kind.line_height


@dataclass(frozen=True)
class Button(Element):
    text: str
    on_click: Callable[[], object] = field(compare=False)
    fill: Colour = theme.RAISED
    enabled: bool = True
    kind: Type = Type.BODY

    def natural_width(self) -> float:
        return ceil(text_width(self.text, self.kind)) + 28

    def natural_height(self, width: float) -> float:
        return self.kind.line_height + 14

    def draw(self, painter: Painter, box: Box) -> None:
        fill = mixed(self.fill, theme.INK, 0.12) if painter.hovered == box else self.fill
        painter.fill(box, fill if self.enabled else mixed(theme.PANEL, self.fill, 0.3), 6)
        painter.write(box, self.text, self.kind, theme.INK if self.enabled else theme.FAINT, align=0.5)


class State(Enum):
    WAITING = mixed(theme.RAISED, theme.FAINT, 0.6)
    GOOD = theme.GOOD
    CAUTION = theme.CAUTION
    BAD = theme.BAD


_SIGNS: dict[State, tuple[tuple[tuple[float, float], ...], ...]] = {
    State.WAITING: (),
    State.GOOD: (((0.26, 0.52), (0.44, 0.69), (0.74, 0.33)),),
    State.CAUTION: (((0.5, 0.22), (0.5, 0.57)), ((0.5, 0.66), (0.5, 0.78))),
    State.BAD: (((0.32, 0.32), (0.68, 0.68)), ((0.68, 0.32), (0.32, 0.68))),
}


@dataclass(frozen=True)
class Mark(Element):
    """Its sign tells the states apart for those who cannot tell the colours."""

    state: State

    def natural_width(self) -> float:
        return 18

    def natural_height(self, width: float) -> float:
        return 18

    def draw(self, painter: Painter, box: Box) -> None:
        disc = box.centred(18, 18)
        painter.fill(disc, self.state.value, 9)
        for path in _SIGNS[self.state]:
            painter.stroke(disc, path, theme.BACKDROP)


@dataclass(frozen=True)
class Bar(Element):
    share: float
    colour: Colour = theme.ACCENT

    def natural_height(self, width: float) -> float:
        return 8

    def draw(self, painter: Painter, box: Box) -> None:
        track = box.centred(box.width, 8)
        painter.fill(track, theme.RAISED, 4)
        if self.share > 0:
            painter.fill(track._replace(width=max(8, track.width * min(self.share, 1))), self.colour, 4)


@dataclass(frozen=True)
class Slider(Element):
    name: str
    share: float
    on_slide: Callable[[float], object] = field(compare=False)

    def share_at(self, x: float, box: Box) -> float:
        track = box.inset(12, 0)
        return min(max((x - track.x) / track.width, 0), 1)

    def draw(self, painter: Painter, box: Box) -> None:
        track = box.inset(12, 0)
        Bar(self.share).draw(painter, track)
        painter.fill(track._replace(x=track.x + track.width * self.share, width=0).centred(18, 18), theme.INK, 9)


@dataclass(frozen=True, eq=False)
class Picture(Element):
    """An RGB or grey uint8 image, as large as fits. Show a new array to change it."""

    image: np.ndarray
    stretch: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Picture) and self.image is other.image

    def natural_height(self, width: float) -> float:
        return width * self.image.shape[0] / self.image.shape[1]

    def draw(self, painter: Painter, box: Box) -> None:
        height, width = self.image.shape[:2]
        zoom = min(box.width / width, box.height / height)
        painter.picture(box if self.stretch else box.centred(width * zoom, height * zoom), self.image)


@dataclass(frozen=True)
class Field(Element):
    """A line of text to type, which is kept in `values[name]`."""

    name: str
    values: dict[str, str] = field(compare=False)
    hint: str = ""

    def natural_height(self, width: float) -> float:
        return 24


@dataclass(frozen=True)
class Embedded(Element):
    """The place of an Open3D widget that draws itself."""

    widget: Any

    def draw(self, painter: Painter, box: Box) -> None:
        painter.hole(box)
