"""Qt's widgets in the arrangements that the pages use. Other keywords are properties, as `bound` takes them."""

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from functools import partial
from typing import Any

from nelu3d.ui.qt.binding import Children, Live, Swap, bound, fill, on, read
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.theme import State
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QLabel,
    QLineEdit,
    QMenu,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

CENTRE = Qt.AlignmentFlag.AlignCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
Action = Callable[[], object]
Entries = Sequence[tuple[str, str, Action]]  # of a menu: the name, its keys, and what it does


def _box(
    way: QBoxLayout.Direction, children: Children, gap: int = 12, pad: tuple[int, int] = (0, 0), **more: Any
) -> QFrame:
    layout = QBoxLayout(way, frame := bound(QFrame(), **more))
    layout.setSpacing(gap)
    layout.setContentsMargins(*pad, *pad)
    fill(layout, children)
    return frame


row = partial(_box, QBoxLayout.Direction.LeftToRight)
column = partial(_box, QBoxLayout.Direction.TopToBottom)
card = partial(column, pad=(16, 14), look="card")


def spring() -> QWidget:
    return bound(QWidget(), grow=1)


def scroll(children: Children, gap: int = 12, grow: int = 1, **properties: Any) -> QScrollArea:
    area = bound(QScrollArea(), widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus, grow=grow, **properties)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(column([*children, spring()], gap))
    return area


def text(words: Live[str], look: Live[str] = "", wordWrap: bool = True, **properties: Any) -> QLabel:
    """Plain text, so that a part's name is never taken for HTML. A long word is cut off, and widens nothing."""
    label = bound(QLabel(), textFormat=Qt.TextFormat.PlainText, wordWrap=wordWrap, minimumWidth=int(wordWrap))
    return bound(label, text=words, look=look, **properties)


title = partial(text, look="title")
strong = partial(text, look="strong")
remark = partial(text, look="small muted")


def button(words: Live[str], action: Action, **properties: Any) -> QPushButton:
    """A click leaves the keyboard's focus with the window, so that the space bar still scans."""
    made = bound(QPushButton(), text=words, focusPolicy=Qt.FocusPolicy.TabFocus, autoDefault=True, **properties)
    return on(made, made.clicked, action)


primary = partial(button, look="primary")


def add_entries(menu: QMenu, owner: QWidget, entries: Entries) -> QMenu:
    for name, keys, action in entries:
        (entry := menu.addAction(name)).setShortcut(keys)
        on(owner, entry.triggered, action)
    return menu


def menu_button(words: str, entries: Entries, **properties: Any) -> QPushButton:
    made = button(f"{words} ▾", lambda: None, **properties)
    made.setMenu(add_entries(QMenu(made), made, entries))
    return made


def choice(
    names: Sequence[str], chosen: Callable[[], str], choose: Callable[[str], object], grow: int = 1, across: int = 9
) -> QFrame:
    made = [
        button(name, partial(choose, name), checkable=True, checked=lambda name=name: chosen() == name, grow=grow)
        for name in names
    ]
    return column([row(made[start : start + across], gap=6) for start in range(0, len(made), across)], gap=6)


def options(names: Sequence[str], values: dict[str, str], key: str, **layout: int) -> QFrame:
    """A choice that is kept in `values[key]`. The first is the default."""
    values.setdefault(key, names[0])
    return choice(names, lambda: values[key], partial(values.__setitem__, key), **layout)


def tile(name: str, content: QWidget, chosen: Callable[[], bool], action: Action) -> QPushButton:
    """A button that holds more than one line."""
    made = button("", action, look="tile", accessibleName=name, checkable=True, checked=chosen)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    content.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    fill(QBoxLayout(QBoxLayout.Direction.TopToBottom, made), [content])
    return made


def field(
    label: str,
    values: MutableMapping[str, str],
    key: str,
    hint: str = "",
    titled: bool = True,
    entered: Action = lambda: None,
    **more: Any,
) -> QFrame:
    """A line to type in, which is kept in `values[key]`. Enter leaves it."""
    line = bound(QLineEdit(), text=lambda: values.get(key, ""), placeholderText=hint, accessibleName=label)
    line.textEdited.connect(lambda typed: values.update({key: typed}))
    line.returnPressed.connect(lambda: line.window().setFocus())
    on(line, line.returnPressed, entered)
    return column([remark(label) if titled else None, line], gap=3, **more)


def figure(label: str, value: Live[str]) -> QFrame:
    return column([remark(label), text(value, "figure")], gap=0)


def fact(label: str, value: Live[str], look: str = "") -> QFrame:
    return row([text(label, f"{look} muted", wordWrap=False), text(value, look, alignment=RIGHT, grow=1)])


def facts(values: dict[str, str]) -> list[QFrame]:
    """The first is the headline."""
    return [(fact if index else figure)(*item) for index, item in enumerate(values.items())]


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> QTableWidget:
    made = bound(QTableWidget(len(rows), len(headings)), editTriggers=QTableWidget.EditTrigger.NoEditTriggers)
    made.setHorizontalHeaderLabels(headings)
    for index, cell in enumerate(cell for cells in rows for cell in cells):
        made.setItem(*divmod(index, len(headings)), QTableWidgetItem(cell))
    made.verticalHeader().hide()
    made.horizontalHeader().setStretchLastSection(True)
    made.resizeColumnsToContents()
    return made


def mark(state: Live[State]) -> QLabel:
    sign = text(lambda: read(state).value, lambda: f"mark {read(state).name}", alignment=CENTRE)
    sign.setFixedSize(18, 18)
    return sign


def check(state: Live[State], words: Live[str], detail: Live[str] = "", **properties: Any) -> QFrame:
    lines = column([text(words), remark(detail, visible=lambda: read(detail))], gap=1, grow=1)
    return row([column([mark(state), spring()], gap=0), lines], gap=8, **properties)


def notice(heading: Live[str], words: Live[str] = "", *actions: QWidget, **properties: Any) -> QFrame:
    """Fills a place that has nothing to show yet."""
    lines = [title(heading, alignment=CENTRE), text(words, "muted", alignment=CENTRE)]
    middle = column([spring(), *lines, row([spring(), *actions, spring()]), spring()], gap=14, width=440)
    return card([row([spring(), middle, spring()], gap=0, grow=1)], grow=1, **properties)


def bar(share: Callable[[], float], **properties: Any) -> QProgressBar:
    return bound(QProgressBar(), textVisible=False, value=lambda: round(100 * share()), **properties)


def progress_of(jobs: Callable[[], Iterable[Job | None]], cancel: bool = True) -> Swap:
    def line(job: Job) -> QFrame:
        words = column([text(job.title), bar(lambda: job.share), remark(lambda: job.doing)], gap=4, grow=1)
        return row([words, button("Cancel", job.cancel, enabled=lambda: not job.cancelled) if cancel else None])

    return Swap(lambda: [job for job in jobs() if job], lambda all: map(line, all), visible=lambda: any(jobs()))
