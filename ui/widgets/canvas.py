"""Shows a tree of elements in an Open3D window, and hands clicks and typing back to it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import open3d as o3d
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Embedded, Field, Slider
from nelu3d.ui.widgets.layout import Element, Group, Scroll
from nelu3d.ui.widgets.painter import Box, Painter, Placed
from open3d.visualization import gui

_WHEEL_STEP = 40


def _gui_colour(colour: theme.Colour, opacity: float = 1.0) -> Any:
    return gui.Color(*(channel / 255 for channel in colour), opacity)


class Canvas:
    def __init__(self, window: Any, post: Callable[[Callable[[], object]], None]) -> None:
        self.placed: list[Placed] = []
        self._window, self._post = window, post
        self._painted: object = None
        self._scrolled: dict[str, float] = {}
        self.hovered: Box | None = None
        self._pressed: Box | None = None
        self._sliding: Placed | None = None
        self._editors: dict[str, Any] = {}
        self._embedded: list[Any] = []
        self._image = gui.ImageWidget(o3d.geometry.Image(np.full((2, 2, 4), (*theme.BACKDROP, 255), np.uint8)))
        self._image.ui_image.scaling = gui.UIImage.Scaling.ANY
        self._image.set_on_mouse(self._on_mouse)
        self._root = gui.Widget()
        self._root.background_color = _gui_colour(theme.BACKDROP, 0)
        self._root.add_child(self._image)
        window.add_child(self._root)
        window.set_on_layout(self._fill_window)

    @property
    def scale(self) -> float:
        """The desktop's scaling, and a little more in a large window, which is often read from the bench."""
        desktop, room = self._window.theme.font_size / 16, self._window.content_rect
        return desktop * (1.25 if min(room.width / 1700, room.height / 940) >= desktop else 1)

    def embed(self, widget: Any) -> None:
        widget.visible = False
        self._embedded.append(widget)
        self._window.add_child(widget)

    def show(self, tree: Element) -> bool:
        """Returns whether anything changed."""
        size = (self._window.content_rect.width, self._window.content_rect.height)
        picture = (tree, size, self.hovered, dict(self._scrolled))
        changed = picture != self._painted and min(size) > 0
        if changed:
            self._painted = picture
            painter = Painter(size, self.scale, self._scrolled, self.hovered)
            tree.place(painter, Box(0, 0, size[0] / self.scale, size[1] / self.scale))
            self.placed = painter.placed
            self._image.update_image(o3d.geometry.Image(np.asarray(painter.image)))
            self._place_widgets(painter)
        return self._refill_editors() or changed

    def _fill_window(self, _context: Any) -> None:
        self._root.frame = self._image.frame = self._window.content_rect

    def _place_widgets(self, painter: Painter) -> None:
        shown = []
        for item in self.placed:
            if isinstance(item.element, Field | Embedded):
                widget = self._editor(item.element) if isinstance(item.element, Field) else item.element.widget
                left, top, right, bottom = painter.pixels(item.box)
                widget.frame = gui.Rect(left, top, right - left, bottom - top)
                shown.append(widget)
        for widget in [*self._editors.values(), *self._embedded]:
            widget.visible = widget in shown

    def _editor(self, field: Field) -> Any:
        if field.name not in self._editors:
            editor = self._editors[field.name] = gui.TextEdit()
            editor.background_color = _gui_colour(theme.BACKDROP)
            self._root.add_child(editor)
        editor = self._editors[field.name]
        editor.placeholder_text = field.hint
        editor.set_on_text_changed(partial(field.values.__setitem__, field.name))
        return editor

    def _refill_editors(self) -> bool:
        """Show what the program, and not the user, has put in a field."""
        changed = False
        for field in (item.element for item in self.placed if isinstance(item.element, Field)):
            editor, text = self._editors[field.name], field.values.get(field.name, "")
            if editor.text_value != text:
                editor.text_value, changed = text, True
        return changed

    def _on_mouse(self, event: Any) -> Any:
        under = [item for item in self.placed if item.box.holds(event.x / self.scale, event.y / self.scale)]
        target, action = next(((item.box, act) for item in under[::-1] if (act := _action(item.element))), (None, None))
        self.hovered = target
        if event.type == gui.MouseEvent.Type.BUTTON_DOWN and event.is_button_down(gui.MouseButton.LEFT):
            self._pressed = target
            self._sliding = next((item for item in under if isinstance(item.element, Slider)), None)
        elif event.type == gui.MouseEvent.Type.BUTTON_UP:
            if action and target == self._pressed:
                self._post(action)
            self._pressed = None
        elif event.type == gui.MouseEvent.Type.WHEEL:
            for name in (item.element.name for item in under if isinstance(item.element, Scroll)):
                self._scrolled[name] = self._scrolled.get(name, 0) - _WHEEL_STEP * float(np.sign(event.wheel_dy))
        self._slide(event)
        return gui.Widget.EventCallbackResult.HANDLED

    def _slide(self, event: Any) -> None:
        if event.type == gui.MouseEvent.Type.MOVE:  # the button was let go over something else
            self._sliding = None
        if self._sliding and isinstance(slider := self._sliding.element, Slider):
            self._post(partial(slider.on_slide, slider.share_at(event.x / self.scale, self._sliding.box)))
        if event.type == gui.MouseEvent.Type.BUTTON_UP:
            self._sliding = None


def _action(element: object) -> Callable[[], object] | None:
    if isinstance(element, Button):
        return element.on_click if element.enabled else None
    return element.on_click if isinstance(element, Group) else None
