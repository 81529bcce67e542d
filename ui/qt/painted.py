"""Pictures and charts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent

from nelu3d.ui.presenters.colouring import round_up
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.layouts import Following, Live, bind, read


def image_of(pixels: np.ndarray) -> QImage:
    """Convert RGB or grey uint8 pixels."""
    pixels, kinds = np.ascontiguousarray(pixels), QImage.Format
    kind = kinds.Format_RGB888 if pixels.ndim == 3 else kinds.Format_Grayscale8
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], kind).copy()


def cells(covered: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
    """Draw a map of truth values: green where it is covered, and grey where that is still wanted."""
    colours = np.array([QColor(each).getRgb() for each in (theme.PANEL, theme.FAINT, theme.GOOD)], np.uint8)[:, :3]
    side_px = max(192 // covered.shape[1], 1)
    cell = np.pad(np.ones((side_px, side_px), int), side_px // 24)  # small cells have no gaps
    return colours[np.kron(np.where(covered, 2, wanted), cell)]


def write(painter: QPainter, x: float, y: float, words: str, colour: str = theme.MUTED) -> None:
    """Write small text, centred on a point."""
    font = painter.font()
    font.setPixelSize(13)
    painter.setFont(font)
    painter.setPen(colour)
    painter.drawText(QRectF(x - 200, y - 10, 400, 20), Qt.AlignmentFlag.AlignCenter, words)


class Painted(Following):
    """It is painted again whenever its content is another object."""

    def __init__(self, content: Live[Any], **properties: Any) -> None:
        super().__init__()
        self._content = content
        self.content: Any = None
        bind(self, **properties)

    def follow(self) -> None:
        if (content := read(self._content)) is not self.content:
            self.content = content
            self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        if self.content is not None:
            with QPainter(self) as painter:
                painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
                self.paint(painter, self.content)

    def paint(self, painter: QPainter, content: Any) -> None:
        raise NotImplementedError


class Picture(Painted):
    """This shows an array of pixels, as large as fits. A single row is stretched over the whole widget."""

    def paint(self, painter: QPainter, content: np.ndarray) -> None:
        image, place = image_of(content), QRectF(self.rect())
        if len(content) > 1:
            place.setSize(image.size().toSizeF().scaled(place.size(), Qt.AspectRatioMode.KeepAspectRatio))
            place.moveCenter(QRectF(self.rect()).center())
        painter.drawImage(place, image)


@dataclass(frozen=True)
class Plot:
    points: Sequence[tuple[float, float, str]]  # x, y and colour
    across: tuple[float, float]
    caption: str
    bar_width: float = 0  # along x; 0 draws dots
    limit: float = 0  # a line at this height
    dividers: Sequence[float] = ()  # lines at these x
    tick: Callable[[float], str] = "{:g}".format  # labels y


class Chart(Painted):
    def paint(self, painter: QPainter, content: Plot) -> None:
        area, (left, right) = QRectF(self.rect()).adjusted(48, 12, -16, -42), content.across
        top = 1.15 * max(content.limit, 1e-3, *(y for _, y, _ in content.points))

        def at(x: float, y: float) -> QPointF:
            return area.bottomLeft() + QPointF(area.width() * (x - left) / (right - left), -area.height() * y / top)

        def line(start: QPointF, end: QPointF, colour: str) -> None:
            painter.setPen(colour)
            painter.drawLine(QLineF(start, end))

        for y in np.arange(0, top, round_up(top * 36 / max(area.height(), 72))):
            line(at(left, y), at(right, y), theme.RAISED if y else theme.FAINT)
            write(painter, 22, at(left, y).y(), content.tick(y))
        step = round_up((right - left) * 70 / max(area.width(), 140))
        for x in np.arange(np.ceil(left / step) * step, right + step / 1e3, step):
            write(painter, at(x, 0).x(), area.bottom() + 12, f"{x:g}")
        write(painter, area.center().x(), area.bottom() + 32, content.caption)
        painter.setPen(Qt.PenStyle.NoPen)
        for x, y, colour in content.points:
            painter.setBrush(QColor(colour))
            if half := content.bar_width / 2:
                painter.drawRect(QRectF(at(x - half, y), at(x + half, 0)))
            else:
                painter.drawEllipse(at(x, y), 6, 6)
        for x in content.dividers:
            line(at(x, 0), at(x, top), theme.MUTED)
        if content.limit:
            line(at(left, content.limit), at(right, content.limit), theme.CAUTION)
