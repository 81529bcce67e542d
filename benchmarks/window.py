"""The window's waits and its memory, under Xvfb. Time it on an idle machine: python -m benchmarks.window [PART ...]

start    from the command until its pixels are on the X server's screen
turn     pictures a second, and the memory gained, over a thousand turns of a mesh of two million triangles
scan     from the end of a capture until the viewer holds its preview, and the longest time that the window stood still
live     the memory gained over an hour's worth of live frames, taken without the pause between them

Memory is that of the window's process and Open3D's together.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import ImageColor, ImageGrab
from PySide6.QtCore import QTimer

from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.history import RECORD
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.qt.theme import ACCENT
from nelu3d.ui.window import live_panel as live_view
from tests.inspection import parts
from tests.window import walks
from tests.window.desk import Desk, environment, lasting_display, wait

RUNS, TURNS, WARM_UP = 3, 1000, 40


def report(name, times_s):
    print(f"{name}: {statistics.median(times_s):.2f} s (runs: {', '.join(f'{s:.2f}' for s in times_s)})", flush=True)


def memory_mb():
    ours = psutil.Process()
    return sum(each.memory_info().rss for each in (ours, *ours.children()) if each.name() != "Xvfb") / 1e6


def seconds_until(seen, began):
    while not seen(np.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))[::8, ::8]):
        assert time.perf_counter() < began + 120, "it never appeared"
        time.sleep(0.03)
    return time.perf_counter() - began


def has_controls(pixels):
    return (np.abs(pixels - np.array(ImageColor.getrgb(ACCENT))).max(axis=2) < 3).any()


def has_mesh(pixels):
    """In the middle of the window, which is otherwise dark."""
    return np.mean(pixels[35:55, 60:100].min(axis=2) > 90) > 0.25


def command_shows(home, arguments, seen):
    seconds_until(lambda pixels: not pixels.any(), time.perf_counter())
    began = time.perf_counter()
    command = [sys.executable, "-m", "nelu3d.ui.cli", *arguments]
    variables = environment(os.environ["DISPLAY"], home)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installation keeps its compiled modules
    with subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as process:
        try:
            return seconds_until(seen, began)
        finally:
            process.terminate()


def large_result(home):
    return (
        home / "large"
        if (home / "large").exists()
        else parts.scan(parts.ball_on_plate(), pixels=1460).save(home / "large")
    )


def calibrated_desk(home):
    with Scanner.open("virtual-dlp", home) as scanner:
        if not scanner.calibrations.active():
            scanner.calibrate()
    Workspace(home).remember("rig", "virtual-dlp")
    desk = Desk.open(home)
    desk.until(lambda: desk.window.live.look and desk.window.live.look.placing and not desk.window.rig.computing.jobs)
    return desk


def start(home):
    command_shows(home, [], has_controls)
    report("nelu3d, to its first window", [command_shows(home, [], has_controls) for _ in range(RUNS)])
    view = ["view", str(large_result(home))]
    report(
        "nelu3d view, to a mesh of two million triangles", [command_shows(home, view, has_mesh) for _ in range(RUNS)]
    )


def turn(home):
    desk = Desk.open(home, large_result(home))
    desk.settle()
    scene = desk.shown.scene

    def turned(times):
        """To and fro, so that the mesh stays as large in the picture."""
        for step in range(times):
            drawn = scene.frames_drawn
            scene.move_to(scene.viewpoint.turn(np.array([4 if step % 40 < 20 else -4, 0])))
            while scene.frames_drawn == drawn:
                wait(2)

    turned(WARM_UP)
    before_mb, began = memory_mb(), time.perf_counter()
    turned(TURNS)
    rate, triangles = TURNS / (time.perf_counter() - began), len(desk.shown.surface.mesh.triangles)
    print(
        f"{TURNS:,} turns of {triangles:,} triangles: {rate:.1f} a second, {memory_mb() - before_mb:+.1f} MB",
        flush=True,
    )
    desk.close()


def scan(home):
    desk, beats, previews_s = calibrated_desk(home), [], []
    walks.scan(desk, "so that the engine is compiled")
    walks.finished_mesh(desk, "so that the engine is compiled")
    pulse = QTimer(desk.window, interval=10, timeout=lambda: beats.append(time.perf_counter()))
    pulse.start()
    for name in map(str, range(RUNS)):
        walks.scan(desk, name)
        desk.until(lambda name=name: desk.shown.name == name)
        previews_s.append(time.time() - (Workspace(home).scans()[0].folder / RECORD).stat().st_mtime)
        walks.finished_mesh(desk, name)
    report("virtual-dlp, from the end of a capture to its preview", previews_s)
    print(f"The longest that the window stood still meanwhile: {np.diff(beats).max():.2f} s", flush=True)
    desk.close()


def live(home):
    desk, frames = calibrated_desk(home), round(3600 / live_view.PAUSE_S)
    view, live_view.PAUSE_S = desk.window.live, 0

    def shown(times):
        for _ in range(times):
            look = view.look
            desk.window.tick()
            while view.look is look:
                wait(2)

    shown(WARM_UP)
    before_mb = memory_mb()
    shown(frames)
    print(f"{frames:,} live frames: {memory_mb() - before_mb:+.1f} MB", flush=True)
    desk.close()


def main():
    known = {part.__name__: part for part in (start, turn, scan, live)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    names = parser.parse_args().parts or known
    os.environ["DISPLAY"] = lasting_display()
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            known[name](Path(scratch))


if __name__ == "__main__":
    main()
