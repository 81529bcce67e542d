"""How long each command takes as a whole process, and the same work through a Python API that is already loaded."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.page import Page, table
from benchmarks.recordings import ROOT
from benchmarks.running import Cost
from nelu3d import OperatorAction, Refusal, Scanner, Workspace, fit, reconstruct
from nelu3d.core.sweep import write_camera
from nelu3d.drivers.virtual.optics import true_camera

WIDTHS = 560, 1600
_RIG = "virtual-lcd"
_COMMANDS = (
    "--help",
    "rig list",
    "board --rig RIG",
    "patterns save --rig RIG --out stripes",
    "calibrate --rig RIG --yes",
    "doctor --rig RIG",
    "check --rig RIG",
    "verify --rig RIG",
    "scan --rig RIG --no-view",
    "scans list",
    "fit SWEEP --out again.nelu",
    "reconstruct SCAN --calibration again.nelu --out refined",
    "reconstruct SCAN --calibration again.nelu --out preview --method preview",
    "export refined --out part.stl",
    "patterns optimise --rig RIG --out optimised",
)


def _seconds(work: Callable[[], object]) -> str:
    return f"{Cost.of(work).seconds:.2f}"


def _sweep(workspace: Workspace) -> Path:
    """The active calibration has none if it was restored."""
    return next(workspace.home.glob("calibrations/*/*/sweep"))


def _typed(workspace: Workspace, command: str) -> str:
    names = {"RIG": _RIG}
    if "SWEEP" in command or "SCAN" in command:
        names |= {"SWEEP": _sweep(workspace), "SCAN": workspace.scans()[0].folder}
    words = [sys.executable, "-m", "nelu3d.ui.cli", *(names.get(word, word) for word in command.split())]
    environment = os.environ | {"NELU3D_HOME": str(workspace.home), "PYTHONPATH": str(ROOT)}
    run = partial(subprocess.run, words, cwd=workspace.home, env=environment, stdin=subprocess.DEVNULL)

    def succeed() -> None:
        if (done := run(capture_output=True, text=True)).returncode:
            raise Refusal(f"nelu3d {command} failed: {(done.stdout + done.stderr)[-500:]}")

    return _seconds(succeed)


def _called(workspace: Workspace) -> dict[str, str]:
    """By the command that does the same."""
    home, sweep = workspace.home, _sweep(workspace)
    solve = partial(reconstruct, workspace.scans()[0].frames_folder, home / "again.nelu")
    solve(method="preview")  # which imports the engine
    with Scanner.open(_RIG, workspace) as scanner:
        scanner.simulate(OperatorAction.CLEAR_BENCH)
        times = {"check": _seconds(scanner.check), "verify": _seconds(scanner.verify), "scan": _seconds(scanner.scan)}
    solve(method="preview")  # which loads this calibration again
    return times | {
        "reconstruct": _seconds(lambda: solve().save(home / "refined", True)),
        "reconstruct --method preview": _seconds(lambda: solve(method="preview").save(home / "preview", True)),
        "fit": _seconds(lambda: fit(sweep, home / "called.nelu")),
    }


def _name(command: str) -> str:
    words = command.split()
    name = " ".join(words[: 2 if words[0] in ("rig", "patterns", "scans") else 1])
    return f"{name} --method preview" if "--method" in words else name


def _column(width: int) -> list[str]:
    with tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home))
        settings = {"virtual.width": width, "virtual.height": width * 3 // 4, "virtual.scene": "figure"}
        profile = workspace.edit_rig(_RIG, settings | {"sweep.stops": 8}).read()
        write_camera(workspace.home / "profiles", true_camera(profile.virtual))
        workspace.edit_rig(_RIG, {"sweep.intrinsics": "camera.json"})
        typed = {_name(command): _typed(workspace, command) for command in _COMMANDS}
        called = _called(workspace)
    return [f"{seconds} ({called[name]})" if name in called else seconds for name, seconds in typed.items()]


def commands(page: Page, width: int) -> str:
    names = [f"`{_name(command)}`" for command in _COMMANDS]
    rows = zip(names, *map(_column, WIDTHS), strict=True)
    return table(["Seconds (from Python)", *(f"{side} x {side * 3 // 4}" for side in WIDTHS)], rows)
