"""The process that `run` starts."""

from nelu3d.ui.window.main import MainWindow

MainWindow().run()
