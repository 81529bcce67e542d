"""A screen is a tree of elements, rebuilt from the state and painted again only when it differs from the last one.

Open3D's own controls cannot be styled, cut wrapped text short, and lose a click that begins and ends within one
frame, which happens whenever the computer is busy. So only text fields and 3D views are Open3D's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nelu3d.ui.widgets.painter import Box, Painter, Placed
from nelu3d.ui.widgets.theme import FAINT, INK, PANEL, Colour, mixed


@dataclass(frozen=True, kw_only=True)
class Element:
    grow: float = 0  # its share of the room left over in its row or column
    width: float | None = None
    height: float | None = None

    def natural_width(self) -> float:
        return 0

    def natural_height(self, width: float) -> float:
        return 0

    def draw(self, painter: Painter, box: Box) -> None:
        """A plain element is empty space."""

    def wanted_width(self) -> float:
        return self.natural_width() if self.width is None else self.width

    def wanted_height(self, width: float) -> float:
        return self.natural_height(width) if self.height is None else self.height

    def place(self, painter: Painter, box: Box) -> None:
        painter.placed.append(Placed(self, box))
        self.draw(painter, box)


SPRING = Element(grow=1)


@dataclass(frozen=True)
class Group(Element):
    children: Sequence[Element | None]  # None stands for a child that is not shown just now
    gap: float = 10
    pad: tuple[float, float] = (0, 0)  # across, down
    fill: Colour | None = None
    radius: float = 8
    on_click: Callable[[], object] | None = field(default=None, compare=False)

    @property
    def shown(self) -> list[Element]:
        return [child for child in self.children if child]

    def _shares(self, room: float, wanted: list[float]) -> list[float]:
        fixed = sum(length for child, length in zip(self.shown, wanted, strict=True) if not child.grow)
        spare = max(0, room - fixed - self.gap * (len(wanted) - 1)) / (sum(child.grow for child in self.shown) or 1)
        return [spare * child.grow if child.grow else length for child, length in zip(self.shown, wanted, strict=True)]

    def _inside(self, painter: Painter, box: Box) -> Box:
        hovered = self.on_click and painter.hovered == box
        if fill := mixed(self.fill or PANEL, INK, 0.08) if hovered else self.fill:
            painter.fill(box, fill, self.radius)
        return box.inset(*self.pad)


class Column(Group):
    def natural_width(self) -> float:
        return max((child.wanted_width() for child in self.shown), default=0) + 2 * self.pad[0]

    def natural_height(self, width: float) -> float:
        heights = [child.wanted_height(width - 2 * self.pad[0]) for child in self.shown]
        return sum(heights) + self.gap * max(len(heights) - 1, 0) + 2 * self.pad[1]

    def draw(self, painter: Painter, box: Box) -> None:
        x, y, width, room = self._inside(painter, box)
        heights = self._shares(room, [child.wanted_height(width) for child in self.shown])
        for child, height in zip(self.shown, heights, strict=True):
            child.place(painter, Box(x, y, child.width or width, height))
            y += height + self.gap


class Row(Group):
    def natural_width(self) -> float:
        return sum(child.wanted_width() + self.gap for child in self.shown) - self.gap + 2 * self.pad[0]

    def _widths(self, room: float) -> list[tuple[Element, float]]:
        return list(zip(self.shown, self._shares(room, [child.wanted_width() for child in self.shown]), strict=True))

    def natural_height(self, width: float) -> float:
        heights = (child.wanted_height(share) for child, share in self._widths(width - 2 * self.pad[0]))
        return max(heights, default=0) + 2 * self.pad[1]

    def draw(self, painter: Painter, box: Box) -> None:
        x, y, room, height = self._inside(painter, box)
        for child, width in self._widths(room):
            child.place(painter, Box(x, y, width, height).centred(width, child.height or height))
            x += width + self.gap


@dataclass(frozen=True)
class Scroll(Element):
    """Shows its child as it is if there is room, and otherwise lets the wheel move it."""

    name: str
    child: Element

    def draw(self, painter: Painter, box: Box) -> None:
        if self.child.wanted_height(box.width) <= box.height:
            self.child.place(painter, box)
            return
        width = box.width - 12
        height = self.child.wanted_height(width)
        offset = painter.scrolled[self.name] = min(max(painter.scrolled.get(self.name, 0), 0), height - box.height)
        outside, first = painter.image.copy(), len(painter.placed)
        self.child.place(painter, Box(box.x, box.y - offset, width, height))
        outside.paste(painter.image.crop(painter.pixels(box)), painter.pixels(box))
        painter.image = outside
        painter.placed[first:] = [
            item for item in painter.placed[first:] if box.inset(0, 8).holds(*item.box.centred(0, 0)[:2])
        ]
        shrink = box.height / height
        painter.fill(Box(box.x + width + 7, box.y + offset * shrink, 5, box.height * shrink), FAINT, 2)
