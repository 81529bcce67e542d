"""The process that `run` starts."""

from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.qt.shell import run
from nelu3d.ui.window.main import MainWindow

run(lambda: MainWindow(Workspace()))
