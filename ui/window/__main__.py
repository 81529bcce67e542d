"""The process that `run` starts."""

from nelu3d.reconstruction.compute.precompiling import compile_in_background
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.qt.shell import run
from nelu3d.ui.window.main import MainWindow

compile_in_background()
run(lambda: MainWindow(Workspace()))
