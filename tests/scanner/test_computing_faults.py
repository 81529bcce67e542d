"""A fault in each task and each write of fit, reconstruct and the computing half of scan. A seed picks the step."""

import errno
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
import tifffile

from nelu3d.core.mesh import Mesh
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.ui import cli
from tests.scanner.benches import saved_frames
from tests.stored.workspaces import RIG, stored_workspace

FULL, CTRL_C = OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()
STATUS = {FULL: 1, CTRL_C: cli.INTERRUPTED}
WRITERS = [(Path, "write_bytes", 0), (Path, "write_text", 0), (Mesh, "write_ply", 1), (tifffile, "imwrite", 0)]


class Saboteur:
    """Counts progress reports by task, writes by file, and the flushes and renames that put an output in place."""

    def __init__(self, monkeypatch):
        self.seen, self.target, self.fault = Counter(), None, None
        self._flushing = threading.Lock()
        for owner, name, path_at in WRITERS:
            monkeypatch.setattr(owner, name, self._cut_short(getattr(owner, name), path_at))
        monkeypatch.setattr(Progress, "report", self._before(Progress.report, lambda _, task, *rest: ("task", task)))
        monkeypatch.setattr(Path, "replace", self._before(Path.replace, lambda *_: ("disk", "rename")))
        monkeypatch.setattr(os, "fsync", self._flush)

    def run(self, *words, target=None, fault=None):
        self.seen.clear()
        self.target, self.fault = target, fault
        return cli.run([str(word) for word in words])

    def plans(self, kind):
        """For the last run: one step of each task with Ctrl-C, or each write with both faults."""
        seeded, faults = random.Random(7), [CTRL_C] if kind == "task" else [FULL, CTRL_C]
        steps = [(step, times) for step, times in self.seen.items() if step[0] == kind]
        return [{"target": (step, seeded.randint(1, n)), "fault": fault} for step, n in steps for fault in faults]

    def _due(self, step):
        self.seen[step] += 1
        return (step, self.seen[step]) == self.target

    def _before(self, real, step_of):
        def call(*arguments):
            if self._due(step_of(*arguments)):
                raise self.fault
            return real(*arguments)

        return call

    def _flush(self, _descriptor):
        with self._flushing:  # a network drive reports "full" only now
            if not self.seen["disk", "flush"] and self._due(("disk", "flush")):
                raise self.fault

    def _cut_short(self, real, path_at):
        def write(*arguments, **options):
            real(*arguments, **options)
            if self._due(("disk", (path := arguments[path_at]).name)):
                os.truncate(path, path.stat().st_size // 2)
                raise self.fault

        return write


@pytest.fixture
def saboteur(monkeypatch):
    return Saboteur(monkeypatch)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "home"))
    return stored_workspace(tmp_path / "home")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_no_fault_changes(folder, saboteur, words, plans, capsys):
    before = contents(folder)
    for plan in plans:
        assert saboteur.run(*words, **plan) == STATUS[plan["fault"]], plan
        assert ("No space left" in capsys.readouterr().err) == (plan["fault"] is FULL), plan
        assert contents(folder) == before, plan


def test_no_fault_in_fit_harms_the_sweep_or_the_old_calibration(virtual_sweep, saboteur, tmp_path, monkeypatch, capsys):
    out, frames = tmp_path / "rig.nelu", saved_frames(virtual_sweep)
    words = "fit", virtual_sweep, "--out", out, "--force", "--device", "cpu"
    assert saboteur.run(*words) == 0
    tasks, writes, first = saboteur.plans("task"), saboteur.plans("disk"), Calibration.load(out)
    assert min(len(tasks), len(writes)) >= 5
    assert_no_fault_changes(tmp_path, saboteur, words, tasks, capsys)
    with monkeypatch.context() as patch:
        patch.setattr("nelu3d.calibration.fit.fit_sweep", lambda *_, **__: first)
        assert_no_fault_changes(tmp_path, saboteur, words, writes, capsys)
    assert saboteur.run(*words) == 0
    assert Calibration.load(out).summary.id != first.summary.id
    assert saved_frames(virtual_sweep) == frames


@pytest.mark.parametrize("replacing", [False, True])
def test_no_fault_in_reconstruct_leaves_half_a_result(workspace, saboteur, tmp_path, monkeypatch, capsys, replacing):
    (scan,) = workspace.scans()
    words = "reconstruct", scan.frames_folder, "--calibration", scan.calibration_file, "--force", "--out"
    assert saboteur.run(*words, tmp_path / "old") == 0
    tasks, writes, first = saboteur.plans("task"), saboteur.plans("disk"), Result.load(tmp_path / "old")
    assert (len(tasks) >= 2, len(writes) >= 18) == (True, True)
    out = tmp_path / ("old" if replacing else "new")
    assert_no_fault_changes(tmp_path, saboteur, (*words, out), tasks, capsys)
    with monkeypatch.context() as patch:
        patch.setattr("nelu3d.reconstruction.pipeline.reconstruct", lambda *_, **__: first)
        assert_no_fault_changes(tmp_path, saboteur, (*words, out), writes, capsys)
    assert saboteur.run(*words, out) == 0
    assert len(Result.load(out).mesh.triangles) == pytest.approx(len(first.mesh.triangles), rel=0.01)


def test_a_fault_after_the_capture_keeps_the_frames_and_says_how_to_go_on(workspace, saboteur, capsys):
    assert saboteur.run("scans", "redo", workspace.scans()[0].name, "--no-view") == 0
    writes = [plan for plan in saboteur.plans("disk") if Path(plan["target"][0][1]).suffix]
    for n, plan in enumerate(saboteur.plans("task") + random.Random(7).sample(writes, 4)):
        assert saboteur.run("scan", "--rig", RIG, "--part", f"try{n}", **plan) == STATUS[plan["fault"]], plan
        (scan,) = workspace.scans(f"try{n}")
        assert f"nelu3d scans redo {scan.name}" in capsys.readouterr().err, plan
        assert sorted(path.name for path in scan.folder.iterdir()) == ["frames", "scan.json", "thumbnail.png"], plan
    assert saboteur.run("scans", "redo", scan.name, "--no-view") == 0
    assert len(Result.load(scan.result_folder).mesh.triangles) > 10_000


def test_a_scan_killed_while_it_saves_is_redone_and_leaves_nothing_behind(workspace):
    stall = r"lambda path, **_: (path.touch(), os.write(1, b'saving\n'), input())"
    code = f"import os, tifffile; tifffile.imwrite = {stall}; from nelu3d.ui.cli import main; main()"
    command = [sys.executable, "-c", code, "scan", "--rig", RIG, "--method", "preview", "--part", "killed"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert "saving\n" in iter(child.stdout.readline, "")
        finally:
            child.kill()
    (scan,) = workspace.scans("killed")
    assert (any(scan.folder.glob(".partial-*/result/*.tiff")), scan.has_result) == (True, False)
    assert len(scan.reconstruct("preview").mesh.triangles) > 10_000
    # This old calibration has lost its sweep, so nothing vouches for its empty scene until it is restored.
    assert [cli.run([command, "--rig", RIG]) for command in ("check", "restore", "check")] == [3, 0, 0]
    assert not list(workspace.home.rglob(".partial-*"))
