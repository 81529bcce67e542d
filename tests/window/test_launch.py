import subprocess
import sys

import pytest

from nelu3d.core.errors import Refusal
from nelu3d.ui import viewer, window
from tests.drivers.x_server import wait_for
from tests.inspection import parts
from tests.window.desk import PATIENCE_S, environment


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path))
    return parts.scan(parts.pebble(), pixels=40).save(tmp_path / "result")


def test_no_display_names_what_does_the_same_job(result, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert not viewer.has_display()
    with pytest.raises(Refusal, match=r"no display.*mesh\.ply"):
        viewer.show_result(result)
    with pytest.raises(Refusal, match=r"no display.*any mesh viewer"):
        viewer.show_result(result / "mesh.ply")
    with pytest.raises(Refusal, match=r"no display.*nelu3d calibrate"):
        window.run()


def test_a_display_that_is_gone_is_named(result, monkeypatch):
    monkeypatch.setenv("DISPLAY", "not a display")
    monkeypatch.chdir(result)  # where a core dump would go
    with pytest.raises(Refusal, match=r"cannot be opened.*mesh\.ply"):
        viewer.show_result(result)


def test_the_bare_command_opens_the_window_and_takes_it_along_when_told_to_quit(display, tmp_path):
    def shows_anything():
        search = ["xdotool", "search", "--onlyvisible", "--name", "^nelu3d$"]
        return subprocess.run(search, env=environment(display, tmp_path), capture_output=True).returncode == 0

    (tmp_path / "nelu3d.py").write_text("raise SystemExit('a file of the user was run')")
    command = [sys.executable, "-P", "-m", "nelu3d.ui.cli"]
    with subprocess.Popen(command, env=environment(display, tmp_path), cwd=tmp_path) as process:
        try:
            wait_for(lambda: shows_anything() or process.poll() is not None, PATIENCE_S)
            assert process.poll() is None
        finally:
            process.terminate()
    wait_for(lambda: not shows_anything(), PATIENCE_S)


def test_a_folder_that_is_no_result_opens_no_window(tmp_path):
    with pytest.raises(Refusal, match="not a result"):
        viewer.show_result(tmp_path)


@pytest.mark.parametrize(
    ("modules", "unpaid"),
    [
        ("nelu3d.ui.viewer, nelu3d.ui.window", {"numpy", "open3d", "PySide6"}),
        ("nelu3d.ui.window.main", {"torch", "numba", "matplotlib", "scipy.spatial", "open3d"}),
    ],
)
def test_starting_does_not_pay_for_heavy_imports(modules, unpaid):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True)
    assert not unpaid & set(loaded.split())
