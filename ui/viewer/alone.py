"""The viewer in a window of its own."""

from pathlib import Path

from core.result import Result
from ui.viewer.panel import Viewer
from ui.widgets.layout import Column, Element
from ui.widgets.parts import notice
from ui.widgets.shell import Shell


class ViewerWindow:
    def __init__(self, folder: Path) -> None:
        self.shell = Shell(f"{folder.name} - nelu3d")
        self.viewer = Viewer(self.shell)
        self.viewer.shown.open(lambda: Result.load(folder), folder.name, folder, self.viewer.shown.reset_viewpoint)

    def run(self) -> None:
        self.shell.run(self._view)

    def _view(self) -> Element:
        shown = self.viewer.shown
        waiting = notice("Opening…" if shown.worker.jobs else "Nothing to show", "")
        return Column([self.shell.banner(), self.viewer.view() if shown.inspection else waiting], pad=(12, 12))
