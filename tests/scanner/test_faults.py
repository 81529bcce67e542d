"""A fault at every step of calibrating and scanning. A seed picks which fault, and at which repeat of the step."""

import errno
import random
import re
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from nelu3d import Scanner
from nelu3d.core.capture import Capture
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Sweep, write_camera
from tests.scanner.benches import RIG, calibrated_workspace, saved_frames, skip_fitting

CALLS = {"camera": ("grab", "set_exposure"), "projector": ("show",), "stage": ("home", "move_to")}


class Saboteur:
    """Counts the steps of a run: each kind of device call within each task, and each kind of file written."""

    def __init__(self, scanner, monkeypatch):
        self.bench, self.seen, self.stops = scanner.bench, Counter(), 0
        self.progress = Progress(lambda step: setattr(self, "task", step.task))
        self.arm(None, None, None)
        for device, names in CALLS.items():
            for name in names:
                monkeypatch.setattr(getattr(self.bench, device), name, self._call(device, name))
        monkeypatch.setattr(self.bench.stage, "stop", lambda: setattr(self, "stops", self.stops + 1))
        for name in ("write_bytes", "write_text"):
            monkeypatch.setattr(Path, name, self._write(getattr(Path, name)))

    def arm(self, step, repeat, fault):
        self.target, self.fault, self.task, self.stops = (step, repeat), fault, "", 0
        self.seen.clear()
        for device in CALLS:
            self.bench.plug(device)

    def light_is_off(self):
        image = self.bench.projector._timeline[-1][1]
        return image is None or not image.any()

    def _due(self, step):
        self.seen[step] += 1
        return (step, self.seen[step]) == self.target

    def _call(self, device, name):
        real = getattr(getattr(self.bench, device), name)

        def call(*arguments):
            if self._due((device, name, self.task)):
                if self.fault == "gone":
                    self.bench.unplug(device)
                else:
                    raise KeyboardInterrupt if self.fault == "ctrl-c" else DeviceError(f"The {device} timed out.")
            return real(*arguments)

        return call

    def _write(self, real):
        def write(path, data, *arguments):
            if self._due(("disk", re.sub(r"\d+", "N", path.name), "")):
                real(path, data[: len(data) // 2], *arguments)
                raise KeyboardInterrupt if self.fault == "ctrl-c" else OSError(errno.ENOSPC, "No space left on device")
            return real(path, data, *arguments)

        return write


@pytest.fixture
def scanner(tmp_path_factory):
    with Scanner.open(RIG, calibrated_workspace(tmp_path_factory)) as opened:
        yield opened


def faults_of(step):
    return ["full", "ctrl-c"] if step[0] == "disk" else ["gone", "timeout", "ctrl-c"]


@cache
def patterns_in(folder, *_versions):
    return len(Capture.read(folder).patterns)


def assert_nothing_half_written(folder):
    assert not list(folder.rglob(".partial-*"))
    for white in folder.rglob("white.png"):
        files = sorted(path for path in white.parent.iterdir() if path.is_file())
        assert (
            patterns_in(white.parent, *((path, path.stat().st_mtime_ns, path.stat().st_size) for path in files)) == 23
        )


def test_no_fault_in_a_calibration_loses_a_frame_or_leaves_the_rig_running(scanner, monkeypatch, tmp_path_factory):
    skip_fitting(monkeypatch, tmp_path_factory)
    write_camera(scanner.workspace.home / "profiles", scanner.bench.camera_model)
    scanner.edit_profile({"sweep.stops": 5, "sweep.intrinsics": "camera.json"})
    saboteur, seeded = Saboteur(scanner, monkeypatch), random.Random(7)

    def start_afresh(*plan):
        scanner.bench.stage.homed = False
        scanner.guard.devices.disconnect()
        scanner.photographer.forget()
        saboteur.arm(*plan)

    start_afresh(None, None, None)
    scanner.calibrate(progress=saboteur.progress)
    steps = sorted(saboteur.seen.items())
    assert len(steps) > 20
    for number, (step, repeats) in enumerate(steps):
        plan, active = (step, seeded.randint(1, repeats), seeded.choice(faults_of(step))), scanner.calibrations.active()
        start_afresh(*plan)
        with pytest.raises((Refusal, KeyboardInterrupt)):
            scanner.calibrate(progress=saboteur.progress)
        assert saboteur.light_is_off(), plan
        assert saboteur.stops or not scanner.bench.stage.homed, plan
        assert scanner.calibrations.active() == active, plan
        if number % 3:  # resuming is slow, and much the same after neighbouring steps
            assert_nothing_half_written(scanner.workspace.home)
            continue
        unfinished = scanner.calibrations.unfinished()
        before = saved_frames(unfinished.sweep_folder) if unfinished else {}

        saboteur.arm(None, None, None)
        scanner.calibrate(resume=bool(unfinished))
        kept = scanner.usable_calibration()
        assert kept != active
        assert before.items() <= saved_frames(kept.sweep_folder).items(), plan
        assert [stop.position_mm for stop in Sweep.open(kept.sweep_folder).stops] == [25, 50, 75, 100, 125]
        assert_nothing_half_written(kept.folder)


def test_no_fault_in_a_capture_leaves_half_a_scan(scanner, monkeypatch):
    saboteur, seeded = Saboteur(scanner, monkeypatch), random.Random(7)

    def capture(*plan):
        scanner.guard.devices.disconnect()
        scanner.photographer.forget()
        saboteur.arm(*plan)
        return scanner.capture(progress=saboteur.progress)

    scanner.check()  # or the first capture alone would note that the calibration holds
    first = capture(None, None, None)
    plans = [
        (step, n + 1, seeded.choice(faults_of(step)))
        for step, times in sorted(saboteur.seen.items())
        for n in range(times)
    ]
    assert len(plans) > 20
    for plan in plans:
        with pytest.raises((Refusal, KeyboardInterrupt)):
            capture(*plan)
        assert saboteur.light_is_off(), plan
        assert list(first.folder.parent.iterdir()) == [first.folder], plan
    saboteur.arm(None, None, None)
    assert_nothing_half_written(scanner.capture().folder)
    assert scanner.log_file.read_text("utf-8").count("Stopped:") == len(plans)
