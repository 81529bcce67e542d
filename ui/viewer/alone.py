"""The viewer in a window of its own."""

from pathlib import Path

from nelu3d.scanner.inspection.frames import is_result, result_frames
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.widgets.layout import Column, Element
from nelu3d.ui.widgets.shell import Shell
from open3d.visualization import gui

from nelu3d.core.result import Result


class ViewerWindow:
    def __init__(self, folder: Path) -> None:
        self.shell = Shell(f"{folder.name} - nelu3d")
        self.viewer = viewer = Viewer(self.shell)
        self.shell.keys = {int(gui.KeyName.SPACE): viewer.toggle_playing}
        if not is_result(folder) and (frames := result_frames(folder)):
            viewer.play(folder.name, frames)
        else:
            viewer.shown.open(lambda: Result.load(folder), folder.name, folder, viewer.shown.reset_viewpoint)

    def run(self) -> None:
        self.shell.run(self._view, self.viewer.tick)

    def _view(self) -> Element:
        return Column([self.shell.banner(), self.viewer.view()], pad=(12, 12))
