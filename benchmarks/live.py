"""The live surface: how many frames a second are computed, and how it compares with a still scan."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.page import Page, number, table
from nelu3d import Scanner, Workspace
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import write_camera
from nelu3d.drivers.virtual.optics import true_camera

SCENES, WIDTHS = ("pawn", "figure", "bowl", "housing"), (640, 1280)
_FRAMES, _TURN_DEG = 12, 1.0  # between frames


def measure(scanner: Scanner, scene: str, frames: int = _FRAMES) -> list[str]:
    """Time everything from the photographs to the picture, while the part is turned between frames."""
    bench, watch, seconds = scanner.bench, scanner.watch_surface(), []
    bench.place(scene)
    for frame in range(frames):
        bench.table_deg = _TURN_DEG * frame
        with scanner.guard.looking(None):
            take = scanner.photographer.take(Progress(), adapt=True)
        start = time.perf_counter()
        scan = watch.solve(take)
        scan.picture()
        seconds.append(time.perf_counter() - start)
    truth, still, step = bench.truth(), scanner.scan(quick=True, device="cpu"), scan.surface.binning
    rows, columns = scan.surface.depth_mm.shape

    def binned(image: np.ndarray) -> np.ndarray:
        return image[: rows * step, : columns * step].reshape(rows, step, columns, step).mean((1, 3))

    ours = np.abs(scan.surface.depth_mm - binned(truth.depth_mm))[binned(truth.measurable) == 1]
    theirs = np.abs(still.depth_mm - truth.depth_mm)[truth.measurable]
    errors = [f"{number(np.nanmean(part))} ({np.isfinite(part).mean():.0%})" for part in (ours, theirs)]
    return [f"{1 / np.median(seconds[1:]):.1f}", *errors, f"{np.nanmean(ours) / np.nanmean(theirs):.1f}"]


def live(page: Page, width: int) -> str:
    rows = []
    for side in WIDTHS:
        with tempfile.TemporaryDirectory() as home:
            workspace, size = Workspace(Path(home)), {"virtual.width": side, "virtual.height": side * 3 // 4}
            profile = workspace.edit_rig("virtual-lcd", size | {"sweep.stops": 7, "patterns.finer": False}).read()
            write_camera(workspace.home / "profiles", true_camera(profile.virtual))
            workspace.edit_rig("virtual-lcd", {"sweep.intrinsics": "camera.json"})
            with Scanner.open("virtual-lcd", workspace) as scanner:
                scanner.calibrate(device="cpu")
                scenes = SCENES if side == WIDTHS[0] else SCENES[:1]
                rows += [[f"{scene}, {side} x {side * 3 // 4}", *measure(scanner, scene)] for scene in scenes]
    return table(["", "Frames a second", "Live error, mm", "Quick scan's error, mm", "Ratio"], rows)
