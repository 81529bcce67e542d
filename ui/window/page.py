"""What the pages share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QLabel, QWidget

from nelu3d.core.errors import Action
from nelu3d.drivers.devices import DeviceState
from nelu3d.metrology.artefacts.kinds import Artefact
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.presenters.checks import Check
from nelu3d.ui.qt.inputs import choice, field, primary, progress_of
from nelu3d.ui.qt.labels import RIGHT, check, notice, remark
from nelu3d.ui.qt.layouts import Swap, bind, card, column, either, row
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.live_panel import LivePanel
from nelu3d.ui.window.scan_queue import Scans

FIRST_TIME = "The guide takes you through it, step by step."
# An action that has no button is something to type, or does not arise in the window.
BUTTONS = {
    Action.calibrate: "Recalibrate",
    Action.resume_calibration: "Resume the calibration",
    Action.restart_calibration: "Start again",
    Action.capture_empty: "Capture the empty scene",
    Action.test_rig: "Test the rig",
    Action.new_rig: "New rig",
    Action.check: "Check now",
    Action.restore: "Restore with the board",
    Action.restart_sequence: "Reconstruct afresh",
    Action.stay_in_volume: "Stay inside the volume",
    **{each.verifying: f"Verify the {each.replace('-', ' ')}" for each in Artefact},
}


@dataclass(eq=False)
class Page:
    rig: Connection
    live: LivePanel
    scans: Scans
    go: Callable[[str], None]

    def build(self) -> QWidget:
        """This is called once, before the page is first entered."""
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
        """Restart the live view and, on a virtual rig, put the part in place."""
        self.live.restart()
        if self.rig.ready():
            self.rig.devices.start("Placing the part", lambda _: self.rig.scanner.simulate(OperatorAction.PLACE_OBJECT))

    def label_fields(self) -> list[QWidget]:
        return [field(key.capitalize(), self.rig.labels, key) for key in self.rig.labels]

    def reach_choice(self) -> QWidget:
        return self._switch("extrapolate", ("In the volume", "Extrapolate"))

    def pace_choice(self) -> QWidget:
        return column([self._switch("quick", ("Thorough", "Quick"))], visible=lambda: self.rig.readiness.thorough)

    def _switch(self, flag: str, names: tuple[str, str]) -> QWidget:
        """Offer two buttons that turn one of the connection's flags off and on."""
        rig = self.rig
        return choice(names, lambda: names[getattr(rig, flag)], lambda name: setattr(rig, flag, name == names[1]))

    def large_live_view(self, hint: str) -> QWidget:
        marks = "Amber is outside the blue volume, red is overexposed, and violet is too dark."
        legend = remark(f"{hint} {marks}", alignment=RIGHT, grow=1)
        foot = row([bind(self._advice(), grow=1), legend], minimumHeight=40)
        return card([self.live.view(), foot], grow=1)

    def small_live_view(self, visible: Callable[[], object]) -> QWidget:
        return column([self._advice(), self.live.picture(minimumHeight=180)], gap=6, visible=visible)

    def _advice(self) -> QWidget:
        return live_check(lambda: self.live.look.advice if self.live.look else None, State.CAUTION)

    def device_progress(self) -> QWidget:
        return progress_of(lambda: self.rig.devices.jobs[:1])


def device_check(state: DeviceState) -> QWidget:
    return check(State.of(state.connected, State.BAD), state.name.capitalize(), state.detail)


def thumbnail(path: Path) -> QWidget:
    small = QPixmap(path).scaledToWidth(128, Qt.TransformationMode.SmoothTransformation) if path.exists() else QPixmap()
    small.setDevicePixelRatio(2)
    return bind(QLabel(pixmap=small), width=64)


def live_check(item: Callable[[], Check | None], failing: State = State.WAITING) -> Swap:
    return Swap(item, lambda now: [check(State.of(now.ok, failing), now.text, now.advice)])
