"""What the pages share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nelu3d.scanner.guidance.checks import Check
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.qt.binding import Swap, bound
from nelu3d.ui.qt.parts import RIGHT, card, check, choice, column, field, notice, primary, progress_of, remark, row
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.live import LiveView
from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QLabel, QWidget

_REACH = ("In the volume", "Extrapolate")


class Page:
    def __init__(self, rig: Connection, live: LiveView, go: Callable[[str], None]) -> None:
        self.rig, self.shell, self.live, self.go = rig, rig.shell, live, go

    def build(self) -> QWidget:
        """Called once, before the page is first entered."""
        raise NotImplementedError

    def enter(self) -> None:
        self.live.restart()

    def tick(self) -> None:
        pass

    def space(self) -> None:
        """The space bar was pressed."""

    def needing_rig(self, content: QWidget) -> QWidget:
        choose = primary("Choose a rig", partial(self.go, "Rig"))
        missing = notice("No rig is open", "Choose one first.", choose, visible=lambda: not self.rig.opened)
        return column([missing, bound(content, grow=1, visible=lambda: self.rig.opened)], grow=1)

    def needing_calibration(self, content: QWidget) -> QWidget:
        rig = self.rig
        missing = notice(
            "This rig needs a calibration",
            lambda: rig.readiness.problem or "The guide takes you through it, step by step.",
            primary("Calibrate it", partial(self.go, "Calibrate")),
            visible=lambda: not rig.readiness.can_scan,
        )
        return self.needing_rig(column([missing, bound(content, grow=1, visible=lambda: rig.readiness.can_scan)]))

    def place_part(self) -> None:
        """On a virtual rig."""
        self.live.restart()
        if self.rig.ready:
            self.rig.devices.start("Placing the part", lambda _: self.rig.scanner.simulate(OperatorAction.PLACE_OBJECT))

    def label_fields(self) -> list[QWidget]:
        return [field(key.capitalize(), self.rig.labels, key) for key in self.rig.labels]

    def reach_choice(self) -> QWidget:
        def choose(name: str) -> None:
            self.rig.extrapolate = name == _REACH[True]

        return choice(_REACH, lambda: _REACH[self.rig.extrapolate], choose)

    def large_live_view(self, hint: str, visible: Callable[[], object] = lambda: True) -> QWidget:
        legend = remark(f"{hint}, which is the calibrated volume. Red is overexposed.", alignment=RIGHT, grow=1)
        foot = row([bound(self._advice(), grow=1), legend], minimumHeight=40)
        return card([self.live.view(), foot], grow=1, visible=visible)

    def small_live_view(self, visible: Callable[[], object]) -> QWidget:
        return column([self._advice(), self.live.picture(minimumHeight=180)], gap=6, visible=visible)

    def _advice(self) -> QWidget:
        return shown(lambda: self.live.look.advice if self.live.look else None, State.CAUTION)

    def device_progress(self) -> QWidget:
        return progress_of(lambda: self.rig.devices.jobs[:1])


def device_checks(rig: Connection) -> Swap:
    return Swap(
        lambda: rig.states,
        lambda states: [check(State.of(s.connected, State.BAD), s.name.capitalize(), s.detail) for s in states],
    )


def thumbnail(path: Path) -> QWidget:
    small = QPixmap(path).scaledToWidth(128, Qt.TransformationMode.SmoothTransformation) if path.exists() else QPixmap()
    small.setDevicePixelRatio(2)
    return bound(QLabel(pixmap=small), width=64)


def shown(item: Callable[[], Check | None], failing: State = State.WAITING) -> Swap:
    return Swap(item, lambda now: [check(State.of(now.ok, failing), now.text, now.advice)], visible=item)
