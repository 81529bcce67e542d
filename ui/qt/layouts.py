"""Rows and columns of widgets. Other keywords are properties, as `bound` takes them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QScrollArea, QWidget

from nelu3d.ui.qt.binding import Children, bound, fill

_Way = QBoxLayout.Direction


def _box(way: _Way, children: Children, gap: int = 12, pad: tuple[int, int] = (0, 0), **properties: Any) -> QFrame:
    fill(frame := bound(QFrame(), **properties), children, way, gap, pad)
    return frame


row = partial(_box, _Way.LeftToRight)
column = partial(_box, _Way.TopToBottom)
card = partial(column, pad=(16, 14), look="card")
sidebar = partial(card, gap=8, width=280)


def spring() -> QWidget:
    return bound(QWidget(), grow=1)


def to_the_left(*children: QWidget) -> QFrame:
    return row([*children, spring()], gap=8)


def either(condition: Callable[[], object], then: QWidget, otherwise: QWidget, grow: int = 1) -> QFrame:
    pair = bound(then, visible=condition, grow=1), bound(otherwise, visible=lambda: not condition(), grow=1)
    return column(pair, grow=grow)


def scroll(children: Children, gap: int = 12) -> QScrollArea:
    area = bound(QScrollArea(), widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus, grow=1)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(column([*children, spring()], gap))
    return area
