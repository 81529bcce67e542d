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
from nelu3d.ui.window import remedies
from nelu3d.ui.window.calibrate import CalibratePage
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.history import HistoryPage
from nelu3d.ui.window.motion import MotionPage
from nelu3d.ui.window.rig import RigPage
from nelu3d.ui.window.scan import ScanPage
from nelu3d.ui.window.scans import Scans
from nelu3d.ui.window.verify import VerifyPage
from open3d.visualization import gui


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
        self.viewer = Viewer(self.shell, lambda warning: remedies.reworded(warning)[0])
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

        # For each button that a message can name: the page that it leads to, if any, and what it does there.
        self._remedies: dict[str, tuple[str, Callable[[], object]]] = {
            remedies.RECALIBRATE: ("Calibrate", lambda: None),
            remedies.RESUME: ("Calibrate", calibrate.start_again),
            remedies.START_AGAIN: ("Calibrate", calibrate.start_again),
            remedies.CAPTURE_EMPTY: ("Rig", rigs.capture_empty),
            remedies.TEST: ("Rig", rigs.examine),
            remedies.NEW_RIG: ("Rig", rigs.new),
            remedies.CHECK: ("", self.rig.check),
            remedies.AFRESH: ("Motion", motion.reconstruct_afresh),
            remedies.STAY_INSIDE: ("", scans.stay_inside),
            **{remedies.verify_with(each): ("", partial(to_verify, each)) for each in Artefact},
        }
        self._page = "Rig"
        self.shell.keys = {int(gui.KeyName.SPACE): self._space, int(gui.KeyName.ESCAPE): self.rig.devices.cancel_all}

    def run(self) -> None:
        self.shell.post(self._begin)
        self.shell.run(self._view, self._tick, self.rig.close)

    def _tick(self) -> None:
        self.rig.keep_standing()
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

    def _remedy(self, name: str) -> None:
        page, action = self._remedies[name]
        self.shell.dismiss()
        if page:
            self._go(page)
        action()

    def _message(self) -> Element | None:
        """An error, or else how the calibration stands, with a button for each way out that it names."""
        rig = self.rig
        standing = rig.standing if rig.readiness.can_scan and self._page not in ("Calibrate", "History") else None
        failure, reminder = (standing.failure, standing.reminder) if standing else ("", "")
        if not (said := self.shell.error or failure or reminder):
            done = Button("Dismiss", partial(setattr, rig, "confirmation", ""))
            return banner(State.GOOD, rig.confirmation, [done]) if rig.confirmation else None
        text, names = remedies.reworded(said)
        buttons = [Button(name, partial(self._remedy, name), enabled=rig.idle) for name in names]
        buttons += [Button("Dismiss", self.shell.dismiss)] if self.shell.error else []
        return banner(State.BAD if self.shell.error or failure else State.CAUTION, text, buttons)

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
