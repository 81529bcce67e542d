"""Buttons, choices and fields. Other keywords are properties, as `bind` takes them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLineEdit, QMenu, QPushButton, QSizePolicy, QWidget

from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.labels import bar, remark, text
from nelu3d.ui.qt.layouts import Children, Live, Swap, bind, column, fill, on, row

Action = Callable[[], object]
Entries = dict[str, Action]  # of a menu. A name may end in a tab and its keys


def button(words: Live[str], action: Action, enabled: Live[object] = True, **properties: Any) -> QPushButton:
    """A click leaves the keyboard's focus with the window, so that the space bar still scans."""
    made = bind(QPushButton(), text=words, enabled=enabled, focusPolicy=Qt.FocusPolicy.TabFocus, autoDefault=True)
    return on(bind(made, **properties), made.clicked, action)


primary = partial(button, look="primary")


def add_entries(menu: QMenu, owner: QWidget, entries: Entries) -> QMenu:
    for name, action in entries.items():
        words, _, keys = name.partition("\t")
        (entry := menu.addAction(words)).setShortcut(keys)
        on(owner, entry.triggered, action)
    return menu


def menu_button(words: str, entries: Entries, **properties: Any) -> QPushButton:
    made = button(f"{words} ▾", lambda: None, **properties)
    made.setMenu(add_entries(QMenu(made), made, entries))
    return made


def choice(names: Sequence[str], chosen: Callable[[], str], choose: Callable[[str], object], across: int = 9) -> QFrame:
    def option(name: str) -> QPushButton:
        return button(name, partial(choose, name), checkable=True, checked=lambda: chosen() == name, grow=1)

    return column([row(map(option, names[at : at + across]), gap=6) for at in range(0, len(names), across)], gap=6)


def options(names: Sequence[str], values: dict[str, str], key: str, across: int = 9) -> QFrame:
    """Make a choice that is kept in `values[key]`. The first is the default."""
    values.setdefault(key, names[0])
    return choice(names, lambda: values[key], partial(values.__setitem__, key), across)


def menu_choice(names: Sequence[str], values: dict[str, str], key: str) -> QPushButton:
    """Make `options` that take the room of one button."""
    values.setdefault(key, names[0])
    entries: Entries = {name: partial(values.__setitem__, key, name) for name in names}
    return bind(menu_button("", entries), text=lambda: f"{values[key]} ▾")


def tile(name: str, lines: Children, chosen: Action, action: Action, beside: QWidget | None = None) -> QPushButton:
    """Make a button that holds several lines, and perhaps a picture."""
    made = button("", action, look="tile", accessibleName=name, checkable=True, checked=chosen)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    fill(made, [row([beside, column(lines, gap=1, grow=1)], gap=8)], pad=(10, 8))
    return made


def field(label: str, values: dict[str, str], key: str, hint: str = "", titled: bool = True, **more: Any) -> QFrame:
    """Make a line to type in, which is kept in `values[key]`. Enter leaves it."""
    line = bind(QLineEdit(), text=lambda: values.get(key, ""), placeholderText=hint, accessibleName=label)
    line.textEdited.connect(lambda typed: values.update({key: typed}))
    line.returnPressed.connect(lambda: line.window().setFocus())
    return column([remark(label) if titled else None, line], gap=3, **more)


def progress_of(jobs: Callable[[], Sequence[Job | None]], cancel: bool = True) -> Swap:
    def line(job: Job) -> QFrame:
        words = column([text(job.title), bar(lambda: job.share), remark(lambda: job.doing)], gap=4, grow=1)
        return row([words, button("Cancel", job.cancel, lambda: not job.cancelled) if cancel else None])

    return Swap(lambda: list(filter(None, jobs())), partial(map, line))
