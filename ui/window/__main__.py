"""The process that `run` starts."""

from ui.window.main import MainWindow

MainWindow().run()
