"""The viewer in a window of its own, and the menus of any window that holds a viewer."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh_files import CAD_SUFFIXES, MESH_FILE, STEP_SUFFIXES
from nelu3d.core.result import is_result, result_frames
from nelu3d.ui.presenters.viewpoint import DIRECTIONS
from nelu3d.ui.qt.layouts import column
from nelu3d.ui.qt.shell import Menus, Shell
from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.viewer.panel import Viewer


class ViewerWindow(Shell):
    def __init__(self, path: Path, as_model: bool = False) -> None:
        super().__init__(f"{path.name} - nelu3d")
        self.viewer = viewer = Viewer(self)
        if as_model or path.suffix.lower() in STEP_SUFFIXES:
            viewer.draft.cad_file = path
            viewer.shown.open(path, path.stem, viewer.shown.look_from, as_model=True)
        elif not is_result(path) and (frames := result_frames(path)):
            viewer.player.open(path.name, frames)
        else:
            viewer.shown.open(path, path.stem if path.is_file() else path.name, viewer.shown.look_from)
        self.present(column([viewer], pad=(12, 10), grow=1), viewer_menus(self))

    def pressed(self, key: int) -> None:
        if key == Qt.Key.Key_Space:
            self.viewer.player.toggle()


_OPENED: list[ViewerWindow] = []  # a window that nothing refers to would be deleted


def viewer_menus(shell: Shell) -> Menus:
    def open_mesh(path: Path, as_model: bool = False) -> None:
        _OPENED[:] = [*(window for window in _OPENED if not window.closing), ViewerWindow(path, as_model)]

    def in_viewer(action: Callable[[Viewer], object]) -> None:
        viewers = [viewer for viewer in shell.findChildren(Viewer) if viewer.isVisible() and viewer.shown.inspection]
        if not viewers:
            raise Refusal("No mesh is shown on this page.")
        action(viewers[0])

    def of_shown(action: Callable[..., object], *arguments: object) -> Callable[[], None]:
        return partial(in_viewer, lambda viewer: action(viewer.shown, *arguments))

    return {
        "&File": {
            "&Open a mesh…\tCtrl+O": partial(shell.browse, "Open a mesh", open_mesh, MESH_FILE.suffixes),
            "Open a &CAD model…": partial(shell.browse, "CAD model", partial(open_mesh, as_model=True), CAD_SUFFIXES),
            "Save a &picture…\tCtrl+P": partial(in_viewer, Viewer.save_picture),
        },
        "&Edit": {"&Undo\tCtrl+Z": of_shown(Shown.undo), "&Redo\tCtrl+Shift+Z": of_shown(Shown.undo, True)},
        "&View": {f"{name}\tCtrl+{key}": of_shown(Shown.look_from, name) for key, name in enumerate(DIRECTIONS, 1)},
    }
