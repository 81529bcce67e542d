"""What the pages share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QLabel, QWidget

from nelu3d.drivers.devices import DeviceState
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.presenters.checks import Check
from nelu3d.ui.qt.binding import Swap, bound
from nelu3d.ui.qt.inputs import choice, field, primary, progress_of
from nelu3d.ui.qt.labels import RIGHT, check, notice, remark
from nelu3d.ui.qt.layouts import card, column, either, row
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.live import LiveView
from nelu3d.ui.window.scans import Scans

FIRST_TIME = "The guide takes you through it, step by step."
_PACE = "Thorough", "Quick"
_REACH = ("In the volume", "Extrapolate")


@dataclass(eq=False)
class Page:
    rig: Connection
    live: LiveView
    scans: Scans
    go: Callable[[str], None]

    def build(self) -> QWidget:
        """Called once, before the page is first entered."""
        raise NotImplementedError

    def enter(self) -> None:
        self.live.restart()

    def tick(self) -> None:
        if self.rig.readiness.can_scan:
            self.live.keep_looking(find_board=False)

    def space(self) -> None:
        """The space bar was pressed."""

    def needing_rig(self, content: QWidget) -> QWidget:
        choose = primary("Choose a rig", partial(self.go, "Rig"))
        return either(lambda: self.rig.opened, content, notice("No rig is open", "Choose one first.", choose))

    def needing_calibration(self, content: QWidget) -> QWidget:
        rig, calibrate = self.rig, primary("Calibrate it", partial(self.go, "Calibrate"))
        missing = notice("This rig needs a calibration", lambda: rig.readiness.problem or FIRST_TIME, calibrate)
        return self.needing_rig(either(lambda: rig.readiness.can_scan, content, missing))

    def place_part(self) -> None:
        """On a virtual rig."""
        self.live.restart()
        if self.rig.ready():
            self.rig.devices.start("Placing the part", lambda _: self.rig.scanner.simulate(OperatorAction.PLACE_OBJECT))

    def label_fields(self) -> list[QWidget]:
        return [field(key.capitalize(), self.rig.labels, key) for key in self.rig.labels]

    def reach_choice(self) -> QWidget:
        def choose(name: str) -> None:
            self.rig.extrapolate = name == _REACH[True]

        return choice(_REACH, lambda: _REACH[self.rig.extrapolate], choose)

    def pace_choice(self) -> QWidget:
        def choose(name: str) -> None:
            self.rig.quick = name == _PACE[True]

        return column(
            [choice(_PACE, lambda: _PACE[self.rig.quick], choose)], visible=lambda: self.rig.readiness.thorough
        )

    def large_live_view(self, hint: str) -> QWidget:
        legend = remark(
            f"{hint} Blue lines mark any of its edges in view. Red is overexposed.", alignment=RIGHT, grow=1
        )
        foot = row([bound(self._advice(), grow=1), legend], minimumHeight=40)
        return card([self.live.view(), foot], grow=1)

    def small_live_view(self, visible: Callable[[], object]) -> QWidget:
        return column([self._advice(), self.live.picture(minimumHeight=180)], gap=6, visible=visible)

    def _advice(self) -> QWidget:
        return shown(lambda: self.live.look.advice if self.live.look else None, State.CAUTION)

    def device_progress(self) -> QWidget:
        return progress_of(lambda: self.rig.devices.jobs[:1])


def device_check(state: DeviceState) -> QWidget:
    return check(State.of(state.connected, State.BAD), state.name.capitalize(), state.detail)


def thumbnail(path: Path) -> QWidget:
    small = QPixmap(path).scaledToWidth(128, Qt.TransformationMode.SmoothTransformation) if path.exists() else QPixmap()
    small.setDevicePixelRatio(2)
    return bound(QLabel(pixmap=small), width=64)


def shown(item: Callable[[], Check | None], failing: State = State.WAITING) -> Swap:
    return Swap(item, lambda now: [check(State.of(now.ok, failing), now.text, now.advice)])
