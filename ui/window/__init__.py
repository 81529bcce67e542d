"""The technician's window. Importing this package loads nothing heavy."""

from nelu3d.ui.qt.launch import launch


def run() -> None:
    """Show the window until it is closed."""
    instead = "The commands nelu3d calibrate and nelu3d scan --no-view do the same job; nelu3d --help lists them all."
    launch("nelu3d.ui.window", [], instead)
