"""The 3D view: Open3D's picture of a mesh, the marks that are drawn over it, and the mouse."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QLineF, QPoint, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent

from nelu3d.core.units import MM_PER_INCH, show_lengths
from nelu3d.ui.presenters.colouring import Painting, round_up
from nelu3d.ui.presenters.viewpoint import Pixel, Viewpoint
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.layouts import Following, bind
from nelu3d.ui.qt.painted import image_of, write
from nelu3d.ui.qt.shell import Shell
from nelu3d.ui.viewer.renderer import BACKGROUND, RENDERER

_ZOOM_STEP = 1.15
_CLICK_SLACK_PX = 4
_MOVING_HEIGHT_PX = 450
_SETTLE_S = 0.3  # after the last move, before the whole mesh is drawn
_AXES = {"x": theme.BAD, "y": theme.GOOD, "z": "#5aa5ff"}


class Scene(Following):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.painting: Painting | None = None
        self.lines: list[tuple[np.ndarray, str]] = []  # ends (n, 2, 3) in millimetres, and a colour
        self.picks_mm: list[np.ndarray] = []
        self.cursor_text, self.units = "", "mm"
        self.frame = np.eye(3)  # rows: the axes that are shown
        self.on_click: Callable[[Viewpoint, Pixel], object] | None = None
        self.on_frame: Callable[[Viewpoint, Pixel, Pixel], object] | None = None  # if set, a drag draws a frame
        self.frames_drawn = 0
        self._shell, self._drawing = shell, shell.worker()
        self._viewpoint, self._moved = Viewpoint(), 0.0
        self._asked: tuple[object, ...] = ()
        self._painted: tuple[object, ...] = ()
        self._picture: tuple[QImage, Viewpoint] | None = None
        self._press: tuple[Pixel, Viewpoint, bool] | None = None  # where, from which viewpoint, and whether it slides
        self._dragged, self.pointer = False, (0, 0)
        bind(self, grow=1, mouseTracking=True, minimumHeight=120)

    @property
    def viewpoint(self) -> Viewpoint:
        return replace(self._viewpoint, size_px=(self.width(), self.height()))

    @property
    def is_drawn(self) -> bool:
        """Return whether the picture is of the present mesh."""
        return not (self.painting and (self._drawing.jobs or self.painting not in self._asked))

    @property
    def moving(self) -> bool:
        return time.monotonic() < self._moved + _SETTLE_S

    def in_units(self, words: str) -> str:
        return show_lengths(words, self.units)

    def take_in(self, points_mm: np.ndarray, direction: tuple[float, ...], view_from_mesh: np.ndarray) -> None:
        aspect = self.width() / self.height() if self.isVisible() else 1.2
        level = Viewpoint.taking_in(points_mm[:: 1 + len(points_mm) // 20_000] @ view_from_mesh.T, aspect, direction)
        self._viewpoint = replace(level, target_mm=level.target_mm @ view_from_mesh, axes=level.axes @ view_from_mesh)

    def move_to(self, viewpoint: Viewpoint) -> None:
        self._viewpoint, self._moved = viewpoint, time.monotonic()
        self.follow()

    def follow(self) -> None:
        """One picture is drawn at a time, and always the latest that is wanted."""
        marks = self.frames_drawn, id(self.lines), id(self.picks_mm), self.cursor_text, self.units, self._viewpoint
        if self._painted != marks:
            self._painted = marks
            self.update()
        painting, viewpoint, moving, scale = self.painting, self.viewpoint, self.moving, self.devicePixelRatioF()
        scale = min(scale, _MOVING_HEIGHT_PX / self.height()) if moving else scale
        size_px = round(self.width() * scale), round(self.height() * scale)
        wanted = painting, self._viewpoint, size_px, moving
        if painting and wanted != self._asked and not (self._drawing.jobs or self._shell.closing):

            def done(image: QImage) -> None:
                self._picture, self.frames_drawn = (image, viewpoint), self.frames_drawn + 1
                if moving:  # a slow picture must not be taken for a pause
                    self._moved = time.monotonic()

            self._asked = wanted
            draw = partial(RENDERER.draw, painting, viewpoint, size_px, moving)
            self._drawing.start("Drawing", lambda _: image_of(draw()), done)

    def paintEvent(self, _event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillRect(self.rect(), QColor(*BACKGROUND))
            viewpoint = self.viewpoint
            if self._picture:  # the marks keep to the picture, which may lag behind the mouse
                image, viewpoint = self._picture[0], replace(self._picture[1], size_px=viewpoint.size_px)
                width = self.height() * image.width() / image.height()
                painter.drawImage(QRectF((self.width() - width) / 2, 0, width, self.height()), image)
            self._paint_marks(painter, viewpoint)
            self._paint_axes_and_scale(painter, viewpoint)

    def _paint_marks(self, painter: QPainter, viewpoint: Viewpoint) -> None:
        for ends_mm, colour in self.lines:
            painter.setPen(QPen(QColor(colour), 2))
            ends = viewpoint.project(ends_mm.reshape(-1, 3)).reshape(-1, 4)
            painter.drawLines([QLineF(*line) for line in ends[np.isfinite(ends).all(axis=1)]])
        painter.setPen(QPen(QColor(theme.CAUTION), 10, c=Qt.PenCapStyle.RoundCap))
        for x, y in viewpoint.project(np.reshape(self.picks_mm, (-1, 3))):
            painter.drawPoint(QPointF(x, y))
        if self._press and self._dragged and self.on_frame and not self._press[2]:
            painter.setPen(QPen(QColor(theme.CAUTION), 2))
            painter.drawRect(QRect(QPoint(*self._press[0]), QPoint(*self.pointer)))
        elif self.cursor_text:
            x, y = self.pointer
            painter.fillRect(QRectF(x + 14, y + 12, 92, 22), QColor(theme.PANEL))
            write(painter, x + 60, y + 23, self.in_units(self.cursor_text), theme.INK)

    def _paint_axes_and_scale(self, painter: QPainter, viewpoint: Viewpoint) -> None:
        origin = np.array([48, self.height() - 48])
        for (name, colour), way in zip(_AXES.items(), self.frame @ viewpoint.axes[:2].T, strict=True):
            painter.setPen(QPen(QColor(colour), 2))
            painter.drawLine(QLineF(*origin, *(origin + 28 * way)))
            x, y = origin + (38 * way if np.hypot(*way) > 0.3 else -9)
            write(painter, x, y, name, colour)
        pixel = viewpoint.pixel_mm / (1 if self.units == "mm" else MM_PER_INCH)
        scale = round_up(60 * pixel)
        right, y, length = self.width() - 24, self.height() - 18, scale / pixel
        painter.fillRect(QRectF(right - length, y, length, 3), QColor(theme.INK))
        write(painter, right - length / 2, y - 12, f"{scale:g} {self.units}", theme.INK)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.move_to(self.viewpoint.zoom(_ZOOM_STEP ** (event.angleDelta().y() / 120), _pixel(event)))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        sliding = event.button() != Qt.MouseButton.LeftButton or event.modifiers() == Qt.KeyboardModifier.ShiftModifier
        self._press, self._dragged = (_pixel(event), self.viewpoint, sliding), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointer = _pixel(event)
        if self._press:
            start, viewpoint, sliding = self._press
            moved_px = np.subtract(self.pointer, start)
            self._dragged |= bool(np.abs(moved_px).max() > _CLICK_SLACK_PX)
            if self._dragged and (sliding or not self.on_frame):
                self.move_to(viewpoint.slide(moved_px) if sliding else viewpoint.turn(moved_px))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press, self._press, here, click, frame = self._press, None, _pixel(event), self.on_click, self.on_frame
        if press and not press[2]:
            if self._dragged and frame:
                self._shell.attempt(lambda: frame(press[1], press[0], here))
            elif click and not self._dragged:
                self._shell.attempt(lambda: click(press[1], here))


def _pixel(event: QMouseEvent | QWheelEvent) -> Pixel:
    return int(event.position().x()), int(event.position().y())
