"""What a power cut or a failed rename can leave of an output."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from nelu3d.core import files
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.outputs import FolderKind

MESHES = FolderKind("meshes", lambda folder: folder.glob("*.ply"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot flush a folder")
def test_all_of_an_output_is_on_the_disk_before_its_name_is(tmp_path, monkeypatch):
    out, flushed = tmp_path / "new" / "scan", {False: set(), True: set()}
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed[out.exists()].add(os.fstat(descriptor).st_ino))
    with atomic(out) as draft, atomic(draft / "frames" / "white.png") as inner:
        inner.write_bytes(b"light")
    assert flushed[False] == {path.stat().st_ino for path in (out, *out.rglob("*"))}
    assert flushed[True] == {path.stat().st_ino for path in (out.parent, tmp_path)}


def test_a_folder_that_cannot_be_replaced_is_not_lost(tmp_path, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "In use")

    (tmp_path / "result").mkdir()
    (tmp_path / "result" / "mesh.ply").write_text("precious")
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(Refusal, match="In use"), atomic(tmp_path / "result", True, MESHES) as draft:
        (draft / "maps").mkdir(parents=True)
    assert (tmp_path / "result" / "mesh.ply").read_text() == "precious"


def writer(out, before_rename):
    """Another program, which replaces the folder `out`, and runs `before_rename` once the old one is set aside."""
    code = f"""
import os, sys
from pathlib import Path
from nelu3d.core.files import atomic
from nelu3d.core.outputs import FolderKind
Path.replace = lambda draft, path: ({before_rename}, os.replace(draft, path))
with atomic(Path(sys.argv[1]), True, FolderKind("meshes", lambda folder: folder.glob("*.ply"))) as draft:
    draft.mkdir()
    (draft / "points.ply").write_text("new")
    (draft / "mesh.ply").write_text("new")
"""
    return subprocess.Popen([sys.executable, "-c", code, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.mark.parametrize("before_rename", ["os._exit(9)", "os.replace(draft, path), os._exit(9)"])
def test_a_program_killed_between_two_renames_loses_no_output(before_rename, tmp_path):
    (tmp_path / "result").mkdir()
    (tmp_path / "result" / "mesh.ply").write_text("precious")
    writer(tmp_path / "result", before_rename).communicate()
    with pytest.raises(Refusal, match="already exists"), atomic(tmp_path / "result", kind=MESHES):
        pass
    assert [path.name for path in (tmp_path / "result").iterdir()] == ["mesh.ply"]
    assert (tmp_path / "result" / "mesh.ply").read_text() == "precious"


def test_the_drafts_of_a_running_program_and_of_another_computer_are_left_alone(tmp_path):
    (foreign := tmp_path / ".partial-00000000-999999999-x").mkdir()
    with writer(tmp_path / "theirs", "print(flush=True), sys.stdin.read()") as running:
        running.stdout.readline()
        with atomic(tmp_path / "ours") as draft:
            draft.touch()
    assert ((tmp_path / "theirs" / "mesh.ply").read_text(), foreign.exists()) == ("new", True)


@pytest.mark.parametrize("failures", [3, 99])
def test_photographs_outlast_a_virus_scanner_that_holds_them(tmp_path, monkeypatch, failures):
    tries = []

    def held(source, target):
        tries.append(source)
        if len(tries) <= failures:
            raise PermissionError(13, "Access is denied")
        source.rename(target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    refused = pytest.raises(Refusal, match="photographs are safe in") if failures > 3 else nullcontext()
    with refused, atomic(tmp_path / "scan", only_copy=True) as draft:
        draft.mkdir()
        (draft / "white.png").write_text("precious")
        assert draft.parent.stat().st_mode == draft.stat().st_mode  # and so not private
    monkeypatch.setattr("psutil.pid_exists", lambda _: False)
    files._discard_abandoned.__wrapped__(tmp_path)  # as the next program will
    assert ((draft if failures > 3 else tmp_path / "scan") / "white.png").read_text() == "precious"
