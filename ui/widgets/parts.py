"""Arrangements that several screens use."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Bar, Button, Field, Mark, State, Text
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import SPRING, Column, Element, Row
from nelu3d.ui.widgets.theme import Type

from nelu3d.core.errors import Refusal


def card(children: Sequence[Element | None], gap: float = 12, **size: Any) -> Element:
    return Column(children, gap, pad=(16, 16), fill=theme.PANEL, **size)


def title(text: str) -> Element:
    return Text(text, Type.TITLE, most_lines=2)


def remark(text: str, **options: Any) -> Element:
    return Text(text, Type.SMALL, theme.MUTED, **options)


def primary(text: str, on_click: Callable[[], object], enabled: bool = True, **size: Any) -> Element:
    return Button(text, on_click, theme.ACCENT, enabled, Type.STRONG, **size)


def choice(options: Iterable[str], chosen: str, choose: Callable[[str], object], grow: float = 1) -> list[Element]:
    fills = {chosen: theme.ACCENT}
    return [Button(name, partial(choose, name), fills.get(name, theme.RAISED), grow=grow) for name in options]


def labelled(label: str, field: Field, grow: float = 0) -> Element:
    return Column([remark(label), field], gap=3, grow=grow)


def figure(label: str, value: str, colour: theme.Colour = theme.INK) -> Element:
    return Column([remark(label), Text(value, Type.FIGURE, colour)], gap=0)


def fact(label: str, value: str) -> Element:
    return Row([Text(label, colour=theme.MUTED), Text(value, align=1, most_lines=3, grow=1)])


def check(state: State, text: str, detail: str = "", grow: float = 0) -> Element:
    words = Column([Text(text), remark(detail) if detail else None], gap=1, grow=1)
    row = Row([Column([Mark(state, height=20)]), words])
    return Column([SPRING, row, SPRING], gap=0, grow=grow)


def banner(state: State, text: str, buttons: Sequence[Element]) -> Element:
    """A message across the top of the window."""
    fill = theme.BAD_PANEL if state is State.BAD else theme.mixed(theme.PANEL, state.value, 0.2)
    actions = [Column([SPRING, button, SPRING], gap=0) for button in buttons]
    return Row([Mark(state), Text(text, most_lines=7, grow=1), *actions], gap=10, pad=(16, 10), fill=fill)


def notice(heading: str, text: str, *actions: Element) -> Element:
    """Fills a place that has nothing to show yet."""
    words = [Text(heading, Type.TITLE, align=0.5), Text(text, colour=theme.MUTED, align=0.5)]
    middle = Column([SPRING, *words, Row([SPRING, *actions, SPRING]), SPRING], gap=14, width=480)
    return card([Row([SPRING, middle, SPRING], grow=1)], grow=1)


def progress_of(job: Job, cancel: str = "Cancel") -> Element:
    step, left = job.step, job.seconds_left
    doing = "Stopping" if job.cancelled else step.task if step else "Working" if job.begun else "Waiting its turn"
    if left and not job.cancelled:
        doing += f", {left / 60:.0f} min left" if left > 100 else f", {left + 0.5:.0f} s left"
    share = round(step.done / max(step.total, 1), 2) if step else 0
    words = Column([Text(job.title, most_lines=1), Bar(share), remark(doing, most_lines=2)], gap=4, grow=1)
    return Row([words, Button(cancel, job.cancel, enabled=not job.cancelled, height=34) if cancel else None])


def typed_path(text: str) -> Path:
    """Windows' "Copy as path" adds quotes."""
    if not (bare := text.strip().strip("\"'")):
        raise Refusal("No file is named.", "Type its path, or press Browse.")
    return Path(bare).expanduser()
