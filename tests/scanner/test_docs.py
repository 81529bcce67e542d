"""The manual's examples, links, commands and profile keys."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import tomlkit
import typer

from nelu3d import Workspace, inspect
from nelu3d.core.board import Board
from nelu3d.core.camera_file import read_camera
from nelu3d.profiles.reading import parse_profile
from nelu3d.profiles.rig import RigProfile
from nelu3d.ui import cli
from tests.scanner.benches import SMALL, skip_fitting

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*DOCS.glob("*.md"), ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"])


def examples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"))


def found(pattern):
    return [(page, each) for page in PAGES for each in re.findall(pattern, page.read_text("utf-8"), re.MULTILINE)]


def test_the_python_examples_and_the_plan_run(tmp_path, tmp_path_factory, monkeypatch):
    skip_fitting(monkeypatch, tmp_path_factory)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "home"))
    shutil.copytree(ROOT / "examples", "examples")
    workspace = Workspace()
    workspace.edit_rig("virtual-dlp", SMALL | {"sweep.stops": 5})
    workspace.create_rig("virtual-webcam", workspace.template("virtual-dlp"), force=True)  # to suit the shared fit
    workspace.edit_rig("virtual-webcam", SMALL | {"virtual.stage": False, "sweep.poses": 4, "sweep.most_poses": 4})
    exec("\n".join(examples("python-api.md", "python")), {})
    made = "pawn/mesh.ply", "whole-pawn/solid.ply", "housing.glb", "housing-report/report.pdf", "again/mesh.ply"
    assert [name for name in made if not Path(name).exists()] == []
    assert workspace.calibrations("virtual-webcam").active()

    Path("plan.toml").write_text(*examples("inspection.md", "toml"), "utf-8")
    checks = inspect("housing", "examples/housing.step", plan="plan.toml").checks
    assert {"top", "bore"} <= {check.feature for check in checks}


def test_the_example_profiles_are_right():
    real, virtual = (parse_profile(text, Path("mine.toml")) for text in examples("rigs.md", "toml"))
    assert (real.has_stage, real.board.measured_width_mm, virtual.virtual.scene) == (False, 239.6, "bowl")


@pytest.mark.parametrize("page", ["devices.md", "strobe.md", "calibration.md"])
def test_each_table_of_settings_fits_into_a_profile(page, tmp_path):
    assert examples(page, "toml")
    for text in examples(page, "toml"):
        ((name, table),) = tomlkit.parse(text).unwrap().items()
        template = Workspace(tmp_path).template("analog" if page == "strobe.md" else "dlp")
        profile = parse_profile(tomlkit.dumps(template | {name: table}), tmp_path / "mine.toml")
        assert getattr(profile, name).model_fields_set >= set(table)


def test_the_board_and_the_camera_of_the_formats_are_read(tmp_path):
    for name, text in zip(("board.json", "camera.json"), examples("formats.md", "json"), strict=True):
        (tmp_path / name).write_text(text, "utf-8")
    assert Board.read(tmp_path / "board.json").size_mm == (300, 225)
    assert read_camera(tmp_path / "camera.json").focal_px == 2944


def test_every_link_leads_to_a_file_and_a_heading():
    def headings(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = [
        (page.name, page.parent / (name or page.name), heading)
        for page, (name, heading) in found(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
    ]
    assert len(links) > 50
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in headings(link[1]))] == []


def test_every_command_and_option_exists():
    typed, root = [line for _, line in found(r"`nelu3d ([a-z][^`]*)`")], typer.main.get_command(cli.app)
    blocks = "".join(block for page in PAGES for block in examples(page, "sh"))
    assert len(typed) > 20
    for line in typed + re.findall(r"(?m)^nelu3d (.*)", blocks):
        command, words = root, shlex.split(line, comments=True)
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_every_profile_key_exists():
    known = {key for model in RigProfile.model_json_schema()["$defs"].values() for key in model.get("properties", ())}
    keys = {key for _, key in found(rf"`(?:{'|'.join(RigProfile.model_fields)})\.(\w+)`")} - {"json", "pdf"}
    assert len(keys) > 10
    assert keys - known == set()
