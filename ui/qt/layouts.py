"""Lay widgets out, and have them follow the state. A property given as a function is read again at each refresh."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias, TypeVar

from PySide6.QtCore import Qt, SignalInstance
from PySide6.QtWidgets import QBoxLayout, QFrame, QScrollArea, QWidget

Value = TypeVar("Value")
Widget = TypeVar("Widget", bound=QWidget)
Live: TypeAlias = Callable[[], Value] | Value
Children = Iterable[QWidget | None]
_DOWN = QBoxLayout.Direction.TopToBottom
_Way = QBoxLayout.Direction


def read(value: Live[Value]) -> Value:
    return value() if callable(value) else value


def bind(widget: Widget, **properties: Any) -> Widget:
    """Besides Qt's own there are `look`, for the style sheet, `grow`, a share of spare room, and a fixed `width`."""
    if width := properties.pop("width", 0):
        widget.setFixedWidth(width)
    for name, value in properties.items():
        if callable(value):
            vars(widget).setdefault("bindings", {})[name] = value
        else:
            widget.setProperty(name, value)
    return widget


def refresh(widget: QWidget) -> None:
    """Nothing in a hidden widget is read, so it may rely on whatever makes it visible."""
    bindings = vars(widget).get("bindings", {})
    if "visible" in bindings:
        widget.setVisible(bool(bindings["visible"]()))
    if widget.isHidden():
        return
    for name, value in bindings.items():
        if name != "visible" and (
            now := bool(value()) if name in ("enabled", "checked") else value()
        ) != widget.property(name):
            widget.setProperty(name, now)
            if name == "look":
                widget.style().polish(widget)
    if isinstance(widget, Following):
        widget.follow()
    for child in widget.children():
        if isinstance(child, QWidget) and not child.isWindow():
            refresh(child)
    if layout := widget.layout():
        layout.activate()  # Qt would do one level at each turn of its loop, and paint cut-off text in between


def on(widget: Widget, signal: SignalInstance, action: Callable[..., object], with_value: bool = False) -> Widget:
    """Carry out an action through the widget's window, which shows any error and then refreshes."""

    def triggered(*values: object) -> None:
        window: Any = widget.window()
        window.attempt(lambda: action(*values[:with_value]))

    signal.connect(triggered)
    return widget


def fill(
    widget: QWidget, children: Children, way: QBoxLayout.Direction = _DOWN, gap: int = 12, pad: tuple[int, int] = (0, 0)
) -> QBoxLayout:
    layout = QBoxLayout(way, widget)
    layout.setSpacing(gap)
    layout.setContentsMargins(*pad, *pad)
    for child in filter(None, children):
        layout.addWidget(child, child.property("grow") or 0)
    return layout


class Following(QFrame):
    """This widget has more to do at each refresh than to set properties."""

    def follow(self) -> None:
        raise NotImplementedError


class Swap(Following):
    """`build` makes this column afresh whenever the state has changed. It hides while the state is empty."""

    def __init__(self, state: Callable[[], Any], build: Callable[[Any], Children], gap: int = 12, **properties: Any):
        super().__init__()
        self._state, self._build, self._built_for, self._gap = state, build, None, gap
        self._content = QFrame()
        self._column = fill(bind(self, visible=state, **properties), [self._content])

    def follow(self) -> None:
        if (state := self._state()) and state != self._built_for:
            self._built_for, old, self._content = state, self._content, QFrame(self)
            self._column.replaceWidget(old, self._content)
            old.hide()
            old.deleteLater()
            fill(self._content, self._build(state), gap=self._gap)
            self._content.show()


def _box(way: _Way, children: Children, gap: int = 12, pad: tuple[int, int] = (0, 0), **properties: Any) -> QFrame:
    fill(frame := bind(QFrame(), **properties), children, way, gap, pad)
    return frame


row = partial(_box, _Way.LeftToRight)
column = partial(_box, _Way.TopToBottom)
card = partial(column, pad=(16, 14), look="card")
sidebar = partial(card, gap=8, width=280)


def spring() -> QWidget:
    return bind(QWidget(), grow=1)


def to_the_left(*children: QWidget) -> QFrame:
    return row([*children, spring()], gap=8)


def either(condition: Callable[[], object], then: QWidget, otherwise: QWidget, grow: int = 1) -> QFrame:
    pair = bind(then, visible=condition, grow=1), bind(otherwise, visible=lambda: not condition(), grow=1)
    return column(pair, grow=grow)


def scroll(children: Children, gap: int = 12) -> QScrollArea:
    area = bind(QScrollArea(), widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus, grow=1)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(column([*children, spring()], gap))
    return area
