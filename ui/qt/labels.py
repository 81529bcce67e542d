"""Words, figures and marks. Other keywords are properties, as `bind` takes them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLabel, QProgressBar, QTableWidget, QTableWidgetItem, QWidget

from nelu3d.ui.qt.layouts import Live, bind, card, column, read, row, spring
from nelu3d.ui.qt.theme import State

CENTRE = Qt.AlignmentFlag.AlignCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def text(words: Live[str], look: Live[str] = "", wordWrap: bool = True, **properties: Any) -> QLabel:
    """Show plain text, so that a part's name is never taken for HTML. A long word is cut off."""
    label = bind(QLabel(), textFormat=Qt.TextFormat.PlainText, wordWrap=wordWrap, minimumWidth=int(wordWrap))
    return bind(label, text=words, look=look, **properties)


title = partial(text, look="title")
strong = partial(text, look="strong")
remark = partial(text, look="small muted")
caption = partial(remark, alignment=CENTRE)


def figure(label: str, value: Live[str]) -> QFrame:
    return column([remark(label), text(value, "figure")], gap=0)


def fact(label: str, value: Live[str], look: str = "") -> QFrame:
    return row([text(label, f"{look} muted", wordWrap=False), text(value, look, alignment=RIGHT, grow=1)])


def facts(values: Mapping[str, Live[str]]) -> list[QFrame]:
    """The first is the headline."""
    return [(fact if index else figure)(*item) for index, item in enumerate(values.items())]


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> QTableWidget:
    made = bind(QTableWidget(len(rows), len(headings)), editTriggers=QTableWidget.EditTrigger.NoEditTriggers)
    made.setHorizontalHeaderLabels(headings)
    for index, cell in enumerate(cell for cells in rows for cell in cells):
        made.setItem(*divmod(index, len(headings)), QTableWidgetItem(cell))
    made.verticalHeader().hide()
    bind(made.horizontalHeader(), stretchLastSection=True, defaultAlignment=Qt.AlignmentFlag.AlignLeft)
    made.resizeColumnsToContents()
    return made


def mark(state: Live[State]) -> QLabel:
    sign = text(lambda: read(state).value, lambda: f"mark {read(state).name}", alignment=CENTRE)
    sign.setFixedSize(18, 18)
    return sign


def check(state: Live[State], words: Live[str], detail: Live[str] = "", **properties: Any) -> QFrame:
    lines = column([text(words), remark(detail, visible=lambda: read(detail)), spring()], gap=1, grow=1)
    return row([column([mark(state), spring()], gap=0), lines], gap=8, **properties)


def caution(words: str, why: Callable[[], str]) -> QFrame:
    """Make a warning that shows only while there is a reason."""
    return check(State.CAUTION, words, why, visible=why)


def notice(heading: Live[str], words: Live[str] = "", *actions: QWidget, **properties: Any) -> QFrame:
    """Fill a place that has nothing to show yet."""
    lines = [title(heading, alignment=CENTRE), text(words, "muted", alignment=CENTRE)]
    middle = column([spring(), *lines, row([spring(), *actions, spring()]), spring()], gap=14, width=440)
    return card([row([spring(), middle, spring()], gap=0, grow=1)], grow=1, **properties)


def bar(share: Callable[[], float], **properties: Any) -> QProgressBar:
    return bind(QProgressBar(), textVisible=False, value=lambda: round(100 * share()), **properties)
