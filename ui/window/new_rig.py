"""The form that makes a new rig's profile."""

from collections.abc import Callable, Iterable
from functools import partial

from nelu3d.scanner.setup import new_rig
from nelu3d.scanner.workspace.workspace import RigFile
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Field, State, Text
from nelu3d.ui.widgets.layout import Column, Element, Row, Scroll
from nelu3d.ui.widgets.parts import card, check, primary, remark, title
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
        self._rig.use("Searching", lambda _: new_rig.Plugged.search(), lambda found: setattr(self, "_plugged", found))

    def _create(self) -> None:
        name = self._answers.get(_NAME, "")
        self._created(new_rig.create(self._rig.workspace, name, self._template, self._plugged, self._answers))

    def _options(self, question: str, options: Iterable[str]) -> Element:
        fills = {self._answers.get(question): theme.ACCENT}
        rows = [
            Row(
                [Text(option, grow=1)],
                pad=(12, 6),
                fill=fills.get(option, theme.RAISED),
                radius=6,
                on_click=partial(self._choose, question, option),
            )
            for option in options
        ]
        return Column(rows, gap=4)

    def _ask(self, question: new_rig.Question) -> Element:
        if question.key:
            answer: Element = Field(question.text, self._answers)
        elif question.problem:
            answer = check(State.CAUTION, question.problem, "Search again, or name it in the profile later.")
        else:
            answer = self._options(question.text, question.options)
        return _titled(question.text, answer)

    def view(self) -> Element:
        idle, template = self._rig.idle, self._templates.get(self._template)
        basics = [
            title("New rig"),
            _titled(_NAME, Field(_NAME, self._answers, "such as bench-2")),
            Scroll("kinds", Column([_titled(_KIND, self._options(_KIND, self._kinds))]), grow=1),
            Row([primary("Create", self._create, idle and bool(template)), Button("Cancel", self._cancel)]),
        ]
        asked = new_rig.questions(template, self._plugged, self._answers) if template and idle else []
        nothing = "A virtual rig needs none." if template else "Choose the kind of rig first."
        devices = [
            Row([title("Its devices"), Element(grow=1), Button("Search again", self._search) if asked else None]),
            Scroll("new devices", Column([self._ask(question) for question in asked], gap=18), grow=1)
            if asked
            else remark(nothing if idle else "Searching for cameras, monitors and ports…"),
        ]
        return Row([card(basics, gap=18, grow=1), card(devices, grow=1)], gap=12, grow=1)


def _titled(text: str, answer: Element) -> Element:
    return Column([Text(text, theme.Type.STRONG), answer], gap=6)
