"""How long the window keeps a technician waiting, under Xvfb. Run it on an idle machine: python -m benchmarks.window

The first two times run from the command until its pixels are on the X server's screen. The third runs from the end
of a capture until the viewer holds its preview; the virtual rig is calibrated first.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.history import RECORD
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.widgets.theme import ACCENT
from PIL import ImageGrab

from tests.inspection import parts
from tests.window import walks
from tests.window.desk import display, environment, window

RUNS = 3


def seconds_until(screen, seen, began):
    while not seen(np.asarray(ImageGrab.grab(xdisplay=screen))[::8, ::8]):
        assert time.perf_counter() < began + 120, "it never appeared"
        time.sleep(0.03)
    return time.perf_counter() - began


def has_controls(pixels):
    return (np.abs(pixels - np.array(ACCENT)).max(axis=2) < 3).any()


def has_mesh(pixels):
    """In the middle of the window, which is otherwise dark."""
    return np.mean(pixels[35:55, 60:100].min(axis=2) > 90) > 0.25


def command_shows(screen, home, arguments, seen):
    seconds_until(screen, lambda pixels: not pixels.any(), time.perf_counter())
    began = time.perf_counter()
    command = [sys.executable, "-m", "nelu3d.ui.cli", *arguments]
    with subprocess.Popen(command, env=environment(screen, home), stderr=subprocess.DEVNULL) as process:
        try:
            return seconds_until(screen, seen, began)
        finally:
            process.terminate()


def report(name, times_s):
    print(f"{name}: {statistics.median(times_s):.2f} s (runs: {', '.join(f'{s:.2f}' for s in times_s)})", flush=True)


def capture_to_preview(screen, home):
    with Scanner.open("virtual-dlp", home) as scanner:
        scanner.calibrate()
        scanner.scan()  # so that the engine is compiled, as it is from a technician's second day on
    with window(screen, home) as desk:
        desk.click("Try the virtual rig")
        desk.see("or press the space bar")
        desk.until(lambda: desk.ask("not window.rig.computing.jobs"))
        for run in range(RUNS):
            walks.scan(desk, f"part {run}")
            while desk.ask("window.viewer.shown.name") != f"part {run}":
                time.sleep(0.02)
            yield time.time() - (Workspace(home).scans()[0].folder / RECORD).stat().st_mtime
            walks.finished_mesh(desk, f"part {run}")


def main():
    with tempfile.TemporaryDirectory() as scratch, display() as screen:
        home = Path(scratch)
        report("nelu3d, to its first window", [command_shows(screen, home, [], has_controls) for _ in range(RUNS)])
        result = parts.scan(parts.ball_on_plate(), pixels=1460)
        view = ["view", str(result.save(home / "large"))]
        times_s = [command_shows(screen, home, view, has_mesh) for _ in range(RUNS)]
        report(f"nelu3d view, to a mesh of {len(result.mesh.triangles):,} triangles", times_s)
        report("virtual-dlp, from the end of a capture to its preview", list(capture_to_preview(screen, home)))


if __name__ == "__main__":
    main()
