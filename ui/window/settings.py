"""The open rig's settings as forms, beside the live view and its histogram."""

from functools import lru_cache, partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QWidget

from nelu3d.core.errors import Refusal
from nelu3d.ui.presenters.settings import Setting, TableForm
from nelu3d.ui.presenters.viewfinder import Look
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.binding import Swap, bound, on
from nelu3d.ui.qt.inputs import Action, button, field, primary
from nelu3d.ui.qt.labels import caution, remark, text, title
from nelu3d.ui.qt.layouts import card, column, row, scroll, spring
from nelu3d.ui.qt.painted import Chart, Plot
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.live import LiveView
from nelu3d.ui.window.page import shown


class _Options(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling through a form must change nothing in it."""
        event.ignore()


class SettingsForm:
    def __init__(self, rig: Connection, live: LiveView, edit_file: Action, close: Action) -> None:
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
            bound(box, accessibleName=setting.label, focusPolicy=Qt.FocusPolicy.StrongFocus, currentIndex=-1)
            bound(box, currentText=lambda: typed.get(key) or setting.default)
            entry: QWidget = on(box, box.textActivated, partial(typed.__setitem__, key), with_value=True)
        else:
            entry = field(setting.label, typed, key, setting.default, titled=False)
        return column([row([text(setting.label, grow=1), bound(entry, width=210)]), remark(setting.meaning)], gap=2)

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
        watching = [live.view(), histogram, shown(lambda: live.look.exposure if live.look else None, State.BAD)]
        return row([card(tabs, gap=6, width=180), card(form, grow=1), card(watching, grow=1)], grow=1)


@lru_cache(maxsize=1)
def _histogram(look: Look) -> Plot:
    """Heights are square roots, so that a small, bright part shows beside its background."""
    width, caption = 100 / len(shares := look.histogram), "Pixels at each brightness, in % of clipping"
    bars = [((index + 0.5) * width, share**0.5, theme.MUTED) for index, share in enumerate(shares)]
    return Plot([*bars[:-1], (*bars[-1][:2], theme.BAD)], (0, 100), caption, width, tick=lambda y: f"{y**2:.0%}")
