"""One form makes a new rig's profile, and the other edits the open rig's settings beside the live view."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QWidget

from nelu3d.core.errors import Refusal
from nelu3d.scanner.setup import new_rig
from nelu3d.scanner.workspace.workspace import RigFile
from nelu3d.ui.presenters.profile_forms import Setting, TableForm
from nelu3d.ui.presenters.viewfinder import Look
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.inputs import Action, button, field, primary, tile
from nelu3d.ui.qt.labels import caution, check, remark, strong, text, title
from nelu3d.ui.qt.layouts import Children, Swap, bind, card, column, on, row, scroll, spring, to_the_left
from nelu3d.ui.qt.painted import Chart, Plot
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.live_panel import LivePanel
from nelu3d.ui.window.page import live_check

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
                yield self._options(asked.text, asked.options, bind(later, visible=lambda said=asked.problem: said))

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


class _Options(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling through a form must change nothing in it."""
        event.ignore()


class SettingsForm:
    def __init__(self, rig: Connection, live: LivePanel, edit_file: Action, close: Action) -> None:
        self._rig, self._live, self._edit_file, self._close = rig, live, edit_file, close
        self._form = TableForm(rig.scanner.profile, "exposure")

    def _read(self, table: str = "") -> None:
        self._form = TableForm(self._rig.scanner.profile, table or self._form.table)
        self._rig.shell.dismiss()

    def _leave(self, action: Action) -> None:
        if self._form.edited:
            raise Refusal(f"Your changes to the {self._form.table} settings are not saved.", "Save or discard them.")
        action()

    def _save(self) -> None:
        def saved(_outcome: None) -> None:
            self._read()
            self._rig.refresh()

        changes = self._form.changes()
        self._rig.use("Saving", lambda _: self._rig.scanner.edit_profile(changes), saved)

    def _setting(self, setting: Setting) -> QWidget:
        typed, key = self._form.typed, setting.key
        if setting.options:
            (box := _Options()).addItems(setting.options)
            bind(box, accessibleName=setting.label, focusPolicy=Qt.FocusPolicy.StrongFocus, currentIndex=-1)
            bind(box, currentText=lambda: typed.get(key) or setting.default)
            entry: QWidget = on(box, box.textActivated, partial(typed.__setitem__, key), with_value=True)
        else:
            entry = field(setting.label, typed, key, setting.default, titled=False)
        return column([row([text(setting.label, grow=1), bind(entry, width=210)]), remark(setting.meaning)], gap=2)

    def build(self) -> QWidget:
        rig, live = self._rig, self._live

        def tab(table: str) -> QWidget:
            choose = partial(self._leave, partial(self._read, table))
            return button(table.capitalize(), choose, checkable=True, checked=lambda: self._form.table == table)

        tabs = [title("Settings"), *map(tab, TableForm.tables(rig.scanner.profile)), spring()]
        tabs += [button("Open the file", self._edit_file), button("Done", partial(self._leave, self._close))]
        save = primary("Save", self._save, lambda: self._form.edited and rig.idle())
        discard = button("Discard", self._read, lambda: self._form.edited)
        form = [
            title(lambda: self._form.table.capitalize()),
            scroll([Swap(lambda: (self._form, self._form.settings), lambda now: map(self._setting, now[1]), gap=16)]),
            caution("The calibration cannot be used", lambda: rig.readiness.problem),
            row([save, discard, remark("An empty setting takes its default.", grow=1)]),
        ]
        histogram = Chart(lambda: live.look and _histogram(live.look), minimumHeight=170)
        watching = [live.view(), histogram, live_check(lambda: live.look.exposure if live.look else None, State.BAD)]
        return row([card(tabs, gap=6, width=180), card(form, grow=1), card(watching, grow=1)], grow=1)


@lru_cache(maxsize=1)
def _histogram(look: Look) -> Plot:
    """Heights are square roots, so that a small, bright part shows beside its background."""
    width, caption = 100 / len(shares := look.histogram), "Pixels at each brightness, in % of clipping"
    bars = [((index + 0.5) * width, share**0.5, theme.MUTED) for index, share in enumerate(shares)]
    return Plot([*bars[:-1], (*bars[-1][:2], theme.BAD)], (0, 100), caption, width, tick=lambda y: f"{y**2:.0%}")
