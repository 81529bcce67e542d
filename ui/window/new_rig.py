"""The form that makes a new rig's profile."""

from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtWidgets import QWidget

from nelu3d.scanner.setup import new_rig
from nelu3d.scanner.workspace.workspace import RigFile
from nelu3d.ui.qt.binding import Children, Swap, bound
from nelu3d.ui.qt.inputs import button, field, primary, tile
from nelu3d.ui.qt.labels import check, remark, strong, text, title
from nelu3d.ui.qt.layouts import card, column, row, scroll, to_the_left
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.connection import Connection

_NAME, _KIND = "Name", "What kind of rig is it?"


class NewRigForm:
    def __init__(self, rig: Connection, created: Callable[[RigFile], None], cancel: Callable[[], None]) -> None:
        self._rig, self._created, self._cancel = rig, created, cancel
        self._templates = {name: rig.workspace.template(name) for name in rig.workspace.templates()}
        self._kinds = {tables["description"]: name for name, tables in self._templates.items()}
        self._answers: dict[str, str] = {}
        self._plugged = new_rig.Plugged.nothing()
        self._searched = False

    @property
    def _template(self) -> str:
        return self._kinds.get(self._answers.get(_KIND, ""), "")

    def _choose(self, question: str, option: str) -> None:
        self._answers[question] = option
        if not self._searched and self._template and "virtual" not in self._templates[self._template]:
            self._search()

    def _search(self) -> None:
        self._searched = True
        self._rig.use("Searching", lambda _: new_rig.Plugged.search(), partial(setattr, self, "_plugged"))

    def _create(self) -> None:
        name = self._answers.get(_NAME, "")
        self._created(new_rig.create(self._rig.workspace, name, self._template, self._plugged, self._answers))

    def _options(self, question: str, options: Iterable[str], note: QWidget | None = None) -> QWidget:
        def option(name: str) -> QWidget:
            choose = partial(self._choose, question, name)
            return tile(name, [text(name)], lambda: self._answers.get(question) == name, choose)

        return column([strong(question), note, *map(option, options)], gap=4)

    def _ask(self, questions: list[new_rig.Question]) -> Children:
        for asked in questions:
            if asked.key:
                yield field(asked.text, self._answers, asked.text)
            else:
                later = check(State.CAUTION, asked.problem, "Search again, or name it in the settings later.")
                yield self._options(asked.text, asked.options, bound(later, visible=lambda said=asked.problem: said))

    def _questions(self) -> list[new_rig.Question]:
        template = self._templates.get(self._template)
        return new_rig.questions(template, self._plugged, self._answers) if template and self._rig.idle() else []

    def _why_none(self) -> str:
        if not self._rig.idle():
            return "Searching for cameras, monitors and ports…"
        return "A virtual rig needs none." if self._template else "Choose the kind of rig first."

    def build(self) -> QWidget:
        create = primary("Create", self._create, lambda: self._rig.idle() and self._template)
        basics = [
            title("New rig"),
            field(_NAME, self._answers, _NAME, "such as bench-2"),
            scroll([self._options(_KIND, self._kinds)]),
            to_the_left(create, button("Cancel", self._cancel)),
        ]
        devices = [
            row([title("Its devices", grow=1), button("Search again", self._search, visible=self._questions)]),
            remark(self._why_none, visible=lambda: not self._questions()),
            scroll([Swap(self._questions, self._ask, gap=18)]),
        ]
        return row([card(basics, grow=1), card(devices, grow=1)], grow=1)
