"""The window's frame: the bar of pages, and the messages that belong to no one page."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QWidget

from nelu3d.core.errors import Action
from nelu3d.metrology.artefacts.kinds import Artefact
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.qt.inputs import choice
from nelu3d.ui.qt.labels import RIGHT, mark, remark, text, title
from nelu3d.ui.qt.layouts import Swap, column, row
from nelu3d.ui.qt.shell import Message, Shell
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.viewer.standalone import viewer_menus
from nelu3d.ui.window.calibrate import CalibratePage
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.history import HistoryPage
from nelu3d.ui.window.live_panel import LivePanel
from nelu3d.ui.window.motion import MotionPage
from nelu3d.ui.window.page import BUTTONS, Page
from nelu3d.ui.window.rig import RigPage
from nelu3d.ui.window.scan import ScanPage
from nelu3d.ui.window.scan_queue import Scans
from nelu3d.ui.window.verify import VerifyPage
from nelu3d.ui.window.whole import WholePage


class MainWindow(Shell):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("nelu3d")
        self.rig = rig = Connection(self, workspace)
        self.live, self.scans = LivePanel(rig), Scans(rig, Viewer(self))
        shared = rig, self.live, self.scans, self.go
        rigs, calibrate = RigPage(*shared), CalibratePage(*shared)
        verify, motion = VerifyPage(*shared), MotionPage(*shared)
        calibrate.then = verify.offer
        self._pages: dict[str, Page] = {
            "Rig": rigs,
            "Calibrate": calibrate,
            "Verify": verify,
            "Scan": ScanPage(*shared),
            "Whole object": WholePage(*shared),
            "Motion": motion,
            "History": HistoryPage(*shared),
        }

        def to_verify(artefact: Artefact) -> None:
            verify.lead_to(artefact, showing=self.page == "Verify")

        # For each action that has a button: the page that it leads to, if any, and what it does there.
        remedies: dict[Action, tuple[str, Callable[[], object]]] = {
            Action.calibrate: ("Calibrate", lambda: None),
            Action.resume_calibration: ("Calibrate", calibrate.start_again),
            Action.restart_calibration: ("Calibrate", calibrate.start_again),
            Action.capture_empty: ("", rig.capture_empty),
            Action.test_rig: ("Rig", rigs.examine),
            Action.new_rig: ("Rig", rigs.new),
            Action.restore: ("", rigs.restore),
            Action.check: ("", rig.check),
            Action.restart_sequence: ("Motion", motion.reconstruct_afresh),
            Action.stay_in_volume: ("", self.scans.stay_inside),
            **{each.verifying: ("", partial(to_verify, each)) for each in Artefact},
        }
        self._remedies = {key: (BUTTONS[key], partial(self._remedy, *remedy)) for key, remedy in remedies.items()}
        self._stack, self._built = QStackedWidget(), dict[str, QWidget]()
        self.go("Rig")
        body = column([self._stack], pad=(12, 10), grow=1)
        self.present(column([self._top(), body], gap=0), viewer_menus(self))
        if last := rig.last_rig():
            rig.open(last, self._to_work)

    def _to_work(self) -> None:
        if self.rig.readiness.can_scan and self.page == "Rig":
            self.go("Scan")

    def go(self, page: str) -> None:
        self.page = page
        if page not in self._built:
            self._built[page] = self._pages[page].build()
            self._stack.addWidget(self._built[page])
        self._pages[page].enter()
        self._stack.setCurrentWidget(self._built[page])
        self.setFocus()

    def tick(self) -> None:
        self.rig.keep_status()
        self._pages[self.page].tick()

    def pressed(self, key: int) -> None:
        if key == Qt.Key.Key_Escape:
            self.rig.devices.cancel_all()
        elif key == Qt.Key.Key_Space and self.rig.hands.request:
            self.rig.hands.done.set()
        elif key == Qt.Key.Key_Space and self.rig.restoring:
            self.rig.restore()
        elif key == Qt.Key.Key_Space:
            self._pages[self.page].space()

    def release(self) -> None:
        self.rig.close()

    def _remedy(self, page: str, carry_out: Callable[[], object]) -> None:
        self.dismiss()
        if page:
            self.go(page)
        carry_out()

    def _forget(self) -> None:
        self.rig.confirmation, self.rig.restoring = "", None

    def message(self) -> Message:
        """Return a request, an error or the calibration's status, with a button for each remedy that it names."""
        rig = self.rig

        def ways_out(actions: tuple[Action, ...]) -> tuple[tuple[str, Callable[[], object]], ...]:
            return tuple(self._remedies[action] for action in actions if action in self._remedies and rig.idle())

        if rig.hands.request:
            return Message(State.WAITING, rig.hands.request, (("Done (space)", rig.hands.done.set),))
        if self.error:
            return Message(State.BAD, self.error.text, (*ways_out(self.error.actions), ("Dismiss", self.dismiss)))
        if rig.restoring and rig.idle():
            return Message(
                State.WAITING, rig.restoring.instruction, (("Done (space)", rig.restore), ("Cancel", self._forget))
            )
        status = rig.status if rig.readiness.can_scan and self.page not in ("Calibrate", "History") else None
        if status and (said := status.failure or status.reminder):
            return Message(State.BAD if status.failure else State.CAUTION, said, ways_out(status.actions))
        if rig.confirmation:
            return Message(State.GOOD, rig.confirmation, (("Dismiss", self._forget),))
        return Message(None, "Esc stops the rig. F1 lists the other keys.")

    def _top(self) -> QWidget:
        rig = self.rig

        def devices(states: list) -> list[QWidget]:
            marks = [[mark(State.of(each.connected, State.BAD)), remark(each.name.capitalize())] for each in states]
            return [row([row(pair, gap=5) for pair in marks])]

        name = text(lambda: rig.opened.file.name if rig.opened else "No rig is open", alignment=RIGHT, grow=1)
        pages = choice(list(self._pages), lambda: self.page, self.go)
        pages.setMinimumWidth(96 * len(self._pages))
        return row([title("nelu3d"), pages, name, Swap(lambda: rig.states, devices)], gap=16, pad=(20, 6), look="bar")
