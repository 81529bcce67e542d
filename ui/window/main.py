"""The window's frame: the bar of pages, and the messages that belong to no one page."""

from typing import Protocol

from open3d.visualization import gui

from scanner.workspace import Workspace
from ui.viewer.panel import Viewer
from ui.widgets import theme
from ui.widgets.controls import Mark, State, Text
from ui.widgets.layout import Column, Element, Row
from ui.widgets.parts import choice, primary, remark
from ui.widgets.shell import Shell
from ui.window.calibrate import CalibratePage
from ui.window.connection import Connection
from ui.window.history import HistoryPage
from ui.window.rig import RigPage
from ui.window.scan import ScanPage
from ui.window.scans import Scans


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
        self._pages: dict[str, Page] = {
            "Rig": RigPage(self.rig, self._go),
            "Calibrate": CalibratePage(self.rig, self._go),
            "Scan": ScanPage(self.rig, scans, self.viewer, self._go),
            "History": HistoryPage(self.rig, scans, self.viewer),
        }
        self._page = "Rig"
        self.shell.keys = {int(gui.KeyName.SPACE): self._space, int(gui.KeyName.ESCAPE): self.rig.devices.cancel_all}

    def run(self) -> None:
        self.shell.post(self._begin)
        self.shell.run(self._view, lambda: self._pages[self._page].tick(), self.rig.close)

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

    def _view(self) -> Element:
        hands, request = self.rig.hands, None
        if hands.request:
            parts = [Text(hands.request, theme.Type.STRONG, grow=1), primary("Done (space)", hands.done.set, height=34)]
            request = Row(parts, pad=(16, 10), fill=theme.CHOSEN)
        page = Column([self.shell.banner(), request, self._pages[self._page].view()], gap=12, pad=(12, 12), grow=1)
        return Column([self._bar(), page], gap=0)

    def _bar(self) -> Element:
        rig = self.rig
        devices = [
            Row([Mark(State.GOOD if state.connected else State.BAD), remark(state.name.capitalize())], gap=5)
            for state in rig.states
        ]
        pages = Row(choice(self._pages, self._page, self._go), gap=6, width=420)
        name = Text(rig.opened.file.name if rig.opened else "No rig is open", align=1, most_lines=1, grow=1)
        parts = [Text("nelu3d", theme.Type.TITLE), pages, name, *devices]
        return Row(parts, gap=20, pad=(20, 9), fill=theme.PANEL, radius=0)
