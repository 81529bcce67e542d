import pytest

from tests.inspection.specimens import View, housing


@pytest.fixture(autouse=True)
def _own_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def view():
    return View(housing())


@pytest.fixture(scope="session")
def aligned(view):
    return view.inspection.compared(housing())
