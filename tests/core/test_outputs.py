"""Replacing an output takes away the files of the earlier one, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.mesh import Mesh
from nelu3d.core.outputs import CALIBRATION, PDF, require_free
from nelu3d.core.result import RESULT, Result
from nelu3d.core.whole import Whole
from nelu3d.scanner.patterns.sets import PatternSet

GREY, DEPTH = np.full((4, 4), 9, np.uint8), np.ones((4, 4), np.float32)
CORNERS = np.eye(3, dtype=np.float32)
MESH = Mesh(CORNERS, CORNERS, np.zeros((3, 3), np.uint8), np.array([[0, 1, 2]], np.int32))
SCAN = Capture(GREY, (GREY, GREY), empty=Capture(GREY, (GREY, GREY)))
SURFACE = Result(DEPTH, np.dstack([DEPTH] * 3), DEPTH, MESH, MESH, np.dstack([GREY] * 3), {}, GREY > 0)
WHOLE = Whole(MESH, MESH, SURFACE.preview, {"version": "1", "measured": {"share": 1}})
SAVES = {"result": SURFACE.save, "whole": WHOLE.save, "scan": SCAN.write, "patterns": PatternSet("", (GREY,)).save}
each_folder = pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"mine": 1}')


@each_folder
def test_the_users_files_beside_an_output_stay(save, tmp_path):
    save(tmp_path)
    put(tmp_path, "notes.txt", ".git/config", "frames/white.png", "empty/notes.txt", "old/mesh.ply")
    before = contents(tmp_path)
    with pytest.raises(Refusal, match="already exists"):
        save(tmp_path)
    save(tmp_path, force=True)
    assert contents(tmp_path) == before
    assert not list(tmp_path.glob(".partial*"))


@each_folder
def test_nothing_of_another_kind_is_replaced(save, tmp_path):
    put(tmp_path, "mine/report.json", "mine/mesh.ply", "rig.nelu", "photograph.png")
    for name, other in SAVES.items():
        if other != save:
            other(tmp_path / name)
    before = contents(tmp_path)
    for out in [tmp_path, *tmp_path.iterdir()]:
        with pytest.raises(Refusal, match="will not be replaced"):
            save(out, force=True)
    assert contents(tmp_path) == before


def test_what_only_the_earlier_output_had_goes(tmp_path):
    SURFACE.save(tmp_path / "result")
    replace(SURFACE, extrapolated=None).save(tmp_path / "result", force=True)
    assert Result.load(tmp_path / "result").extrapolated is None
    SCAN.write(tmp_path / "scan")
    Capture(GREY, (GREY,)).write(tmp_path / "scan", force=True)
    assert sorted(path.name for path in (tmp_path / "scan").iterdir()) == [
        "capture.json",
        "pattern_00.png",
        "white.png",
    ]


def test_a_users_file_in_the_way_undoes_the_replacement(tmp_path):
    Capture(GREY, (GREY // 2,)).write(tmp_path)
    put(tmp_path, "empty/capture.json")
    before = contents(tmp_path)
    with pytest.raises(Refusal, match="not part of the earlier output"):
        SCAN.write(tmp_path, force=True)
    assert contents(tmp_path) == before


def test_a_link_to_the_output_is_followed_and_one_within_it_is_not(tmp_path):
    SCAN.write(tmp_path / "shared")
    Capture(GREY, (GREY,)).write(tmp_path / "scan")
    (tmp_path / "scan" / "empty").symlink_to(tmp_path / "shared")
    (tmp_path / "latest").symlink_to("scan")
    before = contents(tmp_path / "shared")
    Capture(GREY // 2, (GREY,)).write(tmp_path / "latest", force=True)
    assert (tmp_path / "latest").is_symlink()
    assert Capture.read(tmp_path / "scan").white.max() == 4
    assert contents(tmp_path / "shared") == before
    (tmp_path / "link.stl").symlink_to("elsewhere/part.stl")
    SURFACE.save(tmp_path / "link.stl")
    assert (tmp_path / "elsewhere" / "part.stl").is_file()


@pytest.mark.parametrize("name", ["part.stl", "PART.OBJ"])
def test_a_name_of_a_mesh_file_gets_that_file(name, tmp_path):
    assert trimesh.load(SURFACE.save(tmp_path / name)).area == pytest.approx(3**0.5 / 2)
    with pytest.raises(Refusal, match="End the name in"):
        SURFACE.save(tmp_path / "part.step")


@pytest.mark.parametrize("kind", [CALIBRATION, PDF])
def test_a_file_replaces_only_its_own_kind_and_never_an_input(kind, tmp_path):
    put(tmp_path, "white.png", "board.json", own := f"old{kind.suffixes[0]}")
    for out in (tmp_path, tmp_path / "white.png", tmp_path / "board.json"):
        with pytest.raises(Refusal, match=r"will not be replaced|is a folder"):
            require_free(out, True, kind)
    assert require_free(tmp_path / own, True, kind) == [tmp_path / own]
    with pytest.raises(Refusal, match="its own input"):
        require_free(tmp_path / own, True, kind, inputs=[tmp_path / "." / own])


@pytest.mark.parametrize("name", ["x" * 300, "new/" + "x" * 300, "file/result", "loop"])
def test_a_name_that_cannot_be_written_is_refused_before_the_work(name, tmp_path):
    put(tmp_path, "file")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(Refusal):
        require_free(tmp_path / name, True, RESULT)


def test_a_failed_output_leaves_no_new_folders(tmp_path):
    with pytest.raises(ZeroDivisionError), atomic(tmp_path / "a" / "b" / "out") as draft:
        draft.write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())
