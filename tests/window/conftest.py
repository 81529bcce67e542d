import os

import pytest

from tests.window import desk as desks


@pytest.fixture(scope="session")
def display():
    """Qt cannot outlive its X server, so this one stays until the tests' process has ended."""
    return desks.lasting_display()


@pytest.fixture
def open_window(display, qtbot, monkeypatch, tmp_path):
    """Opens the main window on a workspace or, given a path to view, the viewer alone."""
    monkeypatch.setenv("DISPLAY", display)  # for Open3D
    for name in [name for name in os.environ if name.startswith("GENICAM_GENTL")]:
        monkeypatch.delenv(name)  # so that no search for cameras can reach the network
    opened = []

    def open_window(home=None, viewing=None, kind=desks.Desk):
        opened.append(kind.open(home or tmp_path, viewing))
        return opened[-1]

    yield open_window
    for desk in opened:
        desk.close()
