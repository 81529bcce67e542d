import pytest


@pytest.fixture(autouse=True)
def _own_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
