"""The manual's examples."""

import re
from pathlib import Path

import pytest
import tomlkit
from nelu3d.profiles.reading import parse_profile
from nelu3d.profiles.virtual import VirtualSettings

from nelu3d import Workspace
from nelu3d.core.board import Board
from nelu3d.core.camera_file import read_camera
from tests.inspection import parts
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


@pytest.mark.parametrize("page", ["cameras.md", "projectors.md", "stages.md", "strobe.md", "patterns.md"])
def test_each_table_of_settings_fits_into_a_profile(page, tmp_path):
    assert examples(page, "toml")
    for text in examples(page, "toml"):
        ((name, table),) = tomlkit.parse(text).unwrap().items()
        template = Workspace(tmp_path).template("analog" if page == "strobe.md" else "dlp")
        template["stage"]["port"], template["projector"] = (
            "COM3",
            table if name == "projector" else template["projector"],
        )
        profile = parse_profile(tomlkit.dumps(template | {name: table}), tmp_path / "mine.toml")
        assert getattr(profile, name).model_fields_set >= set(table)


def test_the_board_and_the_camera_of_the_formats_are_read(tmp_path):
    for name, text in zip(("board.json", "camera.json"), examples("formats.md", "json"), strict=True):
        (tmp_path / name).write_text(text, "utf-8")
    assert Board.read(tmp_path / "board.json").size_mm == (300, 225)
    assert read_camera(tmp_path / "camera.json").focal_px == 2944


def test_the_examples_of_measuring_and_of_designing_patterns_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    parts.scan(parts.pebble()).save("bracket")
    parts.write(tmp_path / "bracket-cad.stl", parts.pebble())
    exec("\n".join(examples("guide.md", "python") + examples("patterns.md", "python")), {})
    assert float(capsys.readouterr().out) < 0.05
    assert (tmp_path / "bracket.glb").exists()
    assert len(list(tmp_path.glob("stripes/*.png"))) == 3
