import subprocess
import sys

import pytest

import ui.viewer
import ui.window
from core.errors import Refusal
from tests.measure import parts


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path))
    return parts.scan(parts.pebble(), pixels=40).save(tmp_path / "result")


def test_no_display_names_what_does_the_same_job(result, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert not ui.viewer.has_display()
    with pytest.raises(Refusal, match=r"no display.*mesh\.ply"):
        ui.viewer.show_result(result)
    with pytest.raises(Refusal, match=r"no display.*nelu3d calibrate"):
        ui.window.run()


def test_no_vulkan_is_a_message_and_not_a_crash(result, display, monkeypatch, tmp_path):
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    monkeypatch.chdir(tmp_path)  # where a core dump would go
    with pytest.raises(Refusal, match=r"needs Vulkan.*nelu3d calibrate"):
        ui.window.run()


def test_a_display_that_is_gone_is_named(result, monkeypatch):
    monkeypatch.setenv("DISPLAY", "not a display")
    with pytest.raises(Refusal, match=r"cannot be opened.*mesh\.ply"):
        ui.viewer.show_result(result)


def test_a_folder_that_is_no_result_opens_no_window(tmp_path):
    with pytest.raises(Refusal, match="not a result"):
        ui.viewer.show_result(tmp_path)


@pytest.mark.parametrize(
    ("modules", "unpaid"),
    [("ui.viewer, ui.window", {"numpy", "open3d", "PIL"}), ("ui.window.main", {"torch", "numba", "matplotlib"})],
)
def test_starting_does_not_pay_for_heavy_imports(modules, unpaid):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True)
    assert not unpaid & set(loaded.split())
