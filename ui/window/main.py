"""The window's frame: the bar of pages, and the messages that belong to no one page."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from nelu3d.scanner.accuracy.choices import Artefact
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Mark, State, Text
from nelu3d.ui.widgets.layout import Column, Element, Row
from nelu3d.ui.widgets.parts import banner, choice, primary, remark
from nelu3d.ui.widgets.shell import Shell
from nelu3d.ui.window.calibrate import CalibratePage
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.history import HistoryPage
from nelu3d.ui.window.motion import MotionPage
from nelu3d.ui.window.remedies import BUTTONS
from nelu3d.ui.window.rig import RigPage
from nelu3d.ui.window.scan import ScanPage
from nelu3d.ui.window.scans import Scans
from nelu3d.ui.window.verify import VerifyPage
from open3d.visualization import gui

from nelu3d.core.errors import Action


class Page(Protocol):
    def enter(self) -> None: ...

    def tick(self) -> None: ...

    def space(self) -> None:
        """The space bar was pressed."""

    def view(self) -> Element: ...


class MainWindow:
    def __init__(self) -> None:
        self.shell = Shell("nelu3d")
        self.rig = Connection(self.shell, Workspace())
        self.viewer = Viewer(self.shell)
        scans = Scans(self.rig, self.viewer.shown)
        rigs, verify, motion = (
            RigPage(self.rig, self._go),
            VerifyPage(self.rig, self._go),
            MotionPage(self.rig, scans.reach, self._go),
        )
        calibrate = CalibratePage(self.rig, self._go, verify.offer)
        self._pages: dict[str, Page] = {
            "Rig": rigs,
            "Calibrate": calibrate,
            "Verify": verify,
            "Scan": ScanPage(self.rig, scans, self.viewer, self._go),
            "Motion": motion,
            "History": HistoryPage(self.rig, scans, self.viewer),
        }

        def to_verify(artefact: Artefact) -> None:
            verify.lead_to(artefact, showing=self._page == "Verify")

        # For each action that has a button: the page that it leads to, if any, and what it does there.
        self._remedies: dict[Action, tuple[str, Callable[[], object]]] = {
            Action.calibrate: ("Calibrate", lambda: None),
            Action.resume_calibration: ("Calibrate", calibrate.start_again),
            Action.restart_calibration: ("Calibrate", calibrate.start_again),
            Action.capture_empty: ("Rig", rigs.capture_empty),
            Action.test_rig: ("Rig", rigs.examine),
            Action.new_rig: ("Rig", rigs.new),
            Action.check: ("", self.rig.check),
            Action.restart_sequence: ("Motion", motion.reconstruct_afresh),
            Action.stay_in_volume: ("", scans.stay_inside),
            **{each.verifying: ("", partial(to_verify, each)) for each in Artefact},
        }
        self._page = "Rig"
        self.shell.keys = {int(gui.KeyName.SPACE): self._space, int(gui.KeyName.ESCAPE): self.rig.devices.cancel_all}

    def run(self) -> None:
        self.shell.post(self._begin)
        self.shell.run(self._view, self._tick, self.rig.close)

    def _tick(self) -> None:
        self.rig.keep_status()
        self._pages[self._page].tick()

    def _begin(self) -> None:
        def to_work() -> None:
            if self.rig.readiness.can_scan and self._page == "Rig":
                self._go("Scan")

        self._go("Rig")
        if last := self.rig.last_rig():
            self.rig.open(last, to_work)

    def _go(self, page: str) -> None:
        self._page = page
        self._pages[page].enter()

    def _space(self) -> None:
        if self.rig.hands.request:
            self.rig.hands.done.set()
        else:
            self._pages[self._page].space()

    def _remedy(self, action: Action) -> None:
        page, carry_out = self._remedies[action]
        self.shell.dismiss()
        if page:
            self._go(page)
        carry_out()

    def _message(self) -> Element | None:
        """An error, or else how the calibration stands, with a button for each way out that it names."""
        rig = self.rig
        status = rig.status if rig.readiness.can_scan and self._page not in ("Calibrate", "History") else None
        failure, reminder = (status.failure, status.reminder) if status else ("", "")
        if not (said := self.shell.error or failure or reminder):
            done = Button("Dismiss", partial(setattr, rig, "confirmation", ""))
            return banner(State.GOOD, rig.confirmation, [done]) if rig.confirmation else None
        actions = status.actions if status and not self.shell.error else self.shell.actions
        offered = [action for action in actions if action in BUTTONS]
        buttons = [Button(BUTTONS[each], partial(self._remedy, each), enabled=rig.idle) for each in offered]
        buttons += [Button("Dismiss", self.shell.dismiss)] if self.shell.error else []
        return banner(State.BAD if self.shell.error or failure else State.CAUTION, said, buttons)

    def _view(self) -> Element:
        hands, request = self.rig.hands, None
        if hands.request:
            parts = [Text(hands.request, theme.Type.STRONG, grow=1), primary("Done (space)", hands.done.set, height=34)]
            request = Row(parts, pad=(16, 10), fill=theme.CHOSEN)
        page = Column([self._message(), request, self._pages[self._page].view()], gap=12, pad=(12, 12), grow=1)
        return Column([self._bar(), page], gap=0)

    def _bar(self) -> Element:
        rig = self.rig
        devices = [
            Row([Mark(State.GOOD if state.connected else State.BAD), remark(state.name.capitalize())], gap=5)
            for state in rig.states
        ]
        pages = Row(choice(self._pages, self._page, self._go), gap=6, width=570)
        name = Text(rig.opened.file.name if rig.opened else "No rig is open", align=1, most_lines=1, grow=1)
        parts = [Text("nelu3d", theme.Type.TITLE), pages, name, *devices]
        return Row(parts, gap=20, pad=(20, 9), fill=theme.PANEL, radius=0)
