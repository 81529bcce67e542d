"""The manual's examples."""

import re
from pathlib import Path

from profiles.reading import parse_profile
from profiles.virtual import VirtualSettings
from scanner import Workspace
from tests.scanner.benches import SMALL, skip_fitting

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"))


def test_the_python_examples_run(tmp_path, tmp_path_factory, monkeypatch):
    skip_fitting(monkeypatch, tmp_path_factory)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "home"))
    Workspace().edit_rig("virtual-dlp", SMALL | {"sweep.stops": 5})
    exec("\n".join(examples("python-api.md", "python")), {})
    assert (tmp_path / "pawn" / "mesh.ply").exists()
    assert (tmp_path / "again" / "mesh.ply").exists()


def test_the_virtual_rigs_examples_run():
    (text,), (code,), names = examples("virtual-rig.md", "toml"), examples("virtual-rig.md", "python"), {}
    assert parse_profile(text, Path("mine.toml")).virtual.scene == "bowl"
    exec(code, names)
    assert 500 < names["depth_mm"].min() < names["depth_mm"].max() < 650


def test_every_fault_of_the_virtual_rig_is_in_the_manual():
    page, fields = (DOCS / "virtual-rig.md").read_text("utf-8"), VirtualSettings.model_fields
    assert [name for name in fields if fields[name].description.startswith("Fault") and f"`{name}`" not in page] == []


def test_the_example_profile_is_right():
    (text,) = examples("rigs.md", "toml")
    assert parse_profile(text, Path("bench-2.toml")).ends_mm == (20, 120)
