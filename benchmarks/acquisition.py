"""How much time acquisition adds to what the devices need. Run it on an idle machine: python benchmarks/acquisition.py

The devices replay rendered frames and take as long as real ones: a 60 Hz projector that lags by six frames, a USB3
camera, and a stage that runs at 10 mm/s and settles for half a second. The yardstick is a bare loop on the same
devices, which takes only the frames that a recording holds, and neither checks nor saves them.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from nelu3d import Scanner, Workspace
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import write_camera
from nelu3d.drivers.clock import RealClock
from nelu3d.drivers.devices import Devices
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.scanner.patterns import make_patterns

FRAME_S = 1 / 60
LINK_BYTES_S = 350e6
SENSOR_READOUT_S = 0.01
STAGE_MM_S, SETTLE_S = 10, 0.5
SCANS = 5


class Replay:
    """Camera, projector and stage in one."""

    homed = True

    def __init__(self, bench: VirtualRig, slides: list[np.ndarray], positions_mm: list[float]) -> None:
        self.info, self.mode, self.travel_mm = bench.camera.info, bench.projector.mode, bench.stage.travel_mm
        self._frames = {}
        bench.mount_board()
        for position_mm in positions_mm:
            bench.stage_mm = position_mm
            for slide in slides:
                self._frames[position_mm, self._key(slide)] = bench.photograph(slide, FRAME_S * 1e6)
        self._position_mm, self._shown = positions_mm[0], b""

    @staticmethod
    def _key(slide: np.ndarray) -> bytes:
        return slide[0].tobytes()

    def set_exposure(self, exposure_us: float) -> float:
        return exposure_us

    def set_gain(self, gain_db: float) -> float:
        return gain_db

    def grab(self) -> np.ndarray:
        frame = self._frames[self._position_mm, self._shown]
        time.sleep(FRAME_S + SENSOR_READOUT_S + frame.nbytes / LINK_BYTES_S)
        return frame

    def show(self, image: np.ndarray) -> None:
        time.sleep(FRAME_S - time.perf_counter() % FRAME_S)
        self._shown = self._key(image)

    def move_to(self, position_mm: float, progress: Progress) -> float:
        time.sleep(abs(position_mm - self._position_mm) / STAGE_MM_S + SETTLE_S)
        self._position_mm = position_mm
        return position_mm

    def position_mm(self) -> float:
        return self._position_mm

    def stop(self) -> None: ...

    def close(self) -> None: ...


def timed(action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def report(name: str, bare_s: float, ours_s: float) -> None:
    print(f"{name}: the devices need {bare_s:.2f} s, nelu3d takes {ours_s:.2f} s, {ours_s / bare_s - 1:+.1%}")


def main(home: Path, width: int, height: int, stops: int) -> None:
    workspace = Workspace(home)
    settings = {
        "virtual.width": width,
        "virtual.height": height,
        "sweep.stops": stops,
        "sweep.intrinsics": "camera.json",
    }
    profile = workspace.edit_rig("virtual-dlp", settings).read()
    bench = VirtualRig(profile.virtual)
    write_camera(home / "profiles", bench.camera_model)
    patterns = make_patterns(profile.patterns, *profile.projector_size).images
    slides = [np.full_like(patterns[0], 255), *patterns, np.zeros_like(patterns[0])]
    positions_mm = np.linspace(*profile.ends_mm, stops).tolist()
    devices = Replay(bench, slides, positions_mm)

    def bare_capture() -> None:
        for slide in slides:
            devices.show(slide)
            time.sleep(profile.lag_frames * FRAME_S)
            devices.grab()

    def bare_sweep() -> None:
        for position_mm in positions_mm:
            devices.move_to(position_mm, Progress())
            bare_capture()

    bare_s = timed(bare_sweep)
    devices.move_to(positions_mm[0], Progress())
    rig = Devices(dict.fromkeys(("camera", "projector", "stage"), lambda: devices), RealClock())
    with Scanner.open("virtual-dlp", workspace, devices=rig) as scanner:
        scanner.allow_motion()
        session = scanner.begin_calibration()
        report(f"Sweep of {stops} stops at {width} x {height}", bare_s, timed(session.sweep))

        session.train()
        shutil.copytree(session.kept.sweep_folder / f"{stops - 1:03d}", session.kept.empty_folder)
        session.finish()
        report(
            "One scan",
            *(float(np.median([timed(run) for _ in range(SCANS)])) for run in (bare_capture, scanner.capture)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in (("--width", 1280), ("--height", 960), ("--stops", 15)):
        parser.add_argument(option, type=int, default=default)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), **vars(parser.parse_args()))
