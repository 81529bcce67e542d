"""What a power cut or a failed rename can leave of an output."""

import os
import sys
from pathlib import Path

import pytest

from core.errors import Refusal
from core.files import atomic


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
    with pytest.raises(Refusal, match="In use"), atomic(tmp_path / "result", force=True) as draft:
        draft.mkdir()
    assert (tmp_path / "result" / "mesh.ply").read_text() == "precious"
