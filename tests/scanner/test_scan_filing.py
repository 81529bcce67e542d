"""Correcting, binning and passing on a scan, from the command line, starting from the oldest stored workspace."""

import json
import os
import zipfile

import pytest

from nelu3d import Refusal, Workspace
from nelu3d.core.files import share_folder
from nelu3d.ui.cli import run
from tests.stored.workspaces import stored_workspace


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "ours"))
    return stored_workspace(tmp_path / "ours").scans()[0]


@pytest.fixture
def exported(scan, tmp_path, monkeypatch):
    assert run(["scans", "export", scan.name, "--out", str(tmp_path / "część 1.zip")]) == 0
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "theirs"))
    return tmp_path / "część 1.zip"


def test_a_correction_reaches_every_file_and_leaves_the_other_details(scan):
    assert run(["scans", "edit", scan.name, "--part", " łożysko 轴承 ", "--note", ""]) == 0
    wanted = {"part": "łożysko 轴承", "operator": scan.record.operator, "note": ""}
    assert Workspace().scans("轴承")[0].record.labels == wanted
    assert json.loads((scan.frames_folder / "capture.json").read_bytes())["part"] == wanted["part"]
    assert json.loads((scan.result_folder / "report.json").read_bytes())["capture"]["part"] == wanted["part"]


def test_a_scan_in_the_bin_is_whole_until_the_bin_is_emptied_on_purpose(scan, capsys):
    assert run(["scans", "bin", scan.name]) == 0
    assert Workspace().scans() == []
    assert (run(["scans", "empty-bin"]), run(["scans", "list", "--bin"])) == (1, 0)
    assert "1 found" in capsys.readouterr().out
    assert run(["scans", "restore", scan.name]) == 0
    assert Workspace().scans() == [scan]
    assert (run(["scans", "bin", scan.name]), run(["scans", "empty-bin", "--yes"])) == (0, 0)
    assert run(["scans", "restore", scan.name]) == 1
    assert scan.calibration_file.exists()


def test_a_colleague_can_reconstruct_an_exported_scan(scan, exported, capsys):
    assert run(["scans", "import", str(exported)]) == 0
    (theirs,) = Workspace().scans()
    assert (theirs.name, theirs.record, theirs.has_result) == (scan.name, scan.record, True)
    assert theirs.calibration_file.is_relative_to(Workspace().home)
    assert len(theirs.reconstruct("preview").mesh.triangles) > 1000
    assert run(["scans", "import", str(exported)]) == 1
    assert "here already" in capsys.readouterr().err


@pytest.mark.parametrize(("damage", "said"), [("cut", "damaged"), ("flipped", "damaged"), ("other", "does not hold")])
def test_a_bad_file_is_refused_and_leaves_nothing(exported, damage, said, capsys):
    data = exported.read_bytes()
    exported.write_bytes(data[:-2000] if damage == "cut" else data[:5000] + bytes(50) + data[5050:])
    if damage == "other":
        with zipfile.ZipFile(exported, "w") as archive:
            archive.writestr("holiday.jpg", "")
    assert run(["scans", "import", str(exported)]) == 1
    assert said in capsys.readouterr().err
    assert list(Workspace().home.glob("scans/*")) == []


def test_an_export_replaces_nothing_unasked(scan, tmp_path):
    from nelu3d.scanner.workspace.archive import export_scan

    (tmp_path / "taken.zip").write_text("mine")
    for out, force in [(tmp_path / "taken.zip", False), (scan.folder / "scan.json", True), (tmp_path, True)]:
        with pytest.raises(Refusal, match=r"exists|is a folder"):
            export_scan(scan, out, force)
    assert (tmp_path / "taken.zip").read_text() == "mine"


def test_the_empty_scene_is_shared_or_else_copied(scan, tmp_path, monkeypatch):
    def no_links(*_paths):
        raise PermissionError

    white = (empty := scan.calibration_file.parent / "empty") / "white.png"
    share_folder(empty, tmp_path / "linked")
    monkeypatch.setattr(os, "link", no_links)
    share_folder(empty, tmp_path / "copied")
    assert (tmp_path / "linked" / "white.png").samefile(white)
    assert (tmp_path / "copied" / "white.png").read_bytes() == white.read_bytes()
