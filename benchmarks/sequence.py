"""The speed and error of bursts, as Markdown. Run it on an idle machine: python -m benchmarks.sequence"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import psutil

import nelu3d
from benchmarks.cores import time_command
from nelu3d import Scanner, Workspace
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Cancelled
from nelu3d.core.progress import Progress, Step
from nelu3d.core.result import Result
from nelu3d.core.sweep import write_camera
from nelu3d.drivers.camera import pixels
from nelu3d.drivers.camera.contract import CameraInfo, RawFrame
from nelu3d.drivers.clock import RealClock
from nelu3d.drivers.devices import Devices
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.drivers.virtual.scenes import MOVING
from nelu3d.drivers.virtual.world import Truth
from nelu3d.scanner.acquisition.guard import create_photographer
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.sequence import solving
from nelu3d.scanner.sequence.burst import record_burst
from nelu3d.scanner.sequence.folder import frame_folders
from nelu3d.scanner.sequence.solving import reconstruct_sequence

SCENES = {"beam": "Bending beam", "falling": "Falling object", "moving-pawn": "Sliding pawn"}
_HASTE = 200 / 24  # over the virtual pawn's own speed
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@dataclass(frozen=True)
class Recording:
    burst: Path
    stills: dict[int, Path]  # scans of the scene frozen at the moment of a frame's pattern
    truths: dict[int, Truth]


@mock.patch.dict(MOVING, {"moving-pawn": lambda time_s, _, slowly=MOVING["moving-pawn"]: slowly(_HASTE * time_s, 0)})
def record_scenes(
    home: Path, width: int, frames: int, frozen: list[int], scenes: Iterable[str] = SCENES
) -> tuple[Path, dict[str, Recording]]:
    """A calibration of the virtual analog rig, and a burst of each scene. The pawn moves 1 mm a frame, the others 2."""
    workspace = Workspace(home)
    settings = {"virtual.width": width, "virtual.height": width * 3 // 4, "sweep.stops": 8}
    profile = workspace.edit_rig("virtual-analog", settings).read()
    assert profile.virtual
    write_camera(home / "profiles", VirtualRig(profile.virtual).camera_model)
    workspace.edit_rig("virtual-analog", {"sweep.intrinsics": "camera.json"})
    recordings = {}
    with Scanner.open("virtual-analog", workspace) as rig:
        rig.calibrate(device="cpu")
        kept, bench, photographer = rig.usable_calibration(), rig.bench, rig.guard.photographer
        assert bench
        for scene in scenes:
            bench.place(scene)
            recordings[scene] = recording = Recording(home / scene, {}, {})
            record_burst(photographer, recording.burst, frames, Progress(), rate_hz=200, empty=kept.empty())
            for number in frozen:
                start_s = bench.camera.frame_times_s[2 * number] - photographer.exposure_us * 1e-6 / 2
                film = bench.projector.film  # type: ignore[union-attr]
                pattern, flash = (
                    bench.photograph(image, photographer.exposure_us, time_s=start_s)
                    for image in (film, np.full(film.shape[:2], 255, np.uint8))
                )
                recording.truths[number] = bench.truth(start_s + photographer.exposure_us * 1e-6 / 2)
                recording.stills[number] = home / f"{scene} still" / f"{number:05d}"
                moving = Capture.read(recording.burst / f"{number:05d}")
                replace(moving, white=flash, patterns=(pattern,), empty=kept.empty()).write(recording.stills[number])
    return kept.file, recordings


def error_mm(result: Result, truth: Truth) -> np.ndarray:
    """Of depth, at each measurable pixel. It is NaN where the result has a hole."""
    return (result.depth_mm - truth.depth_mm)[truth.measurable]


@contextmanager
def loopback_cluster(folder: Path, workers: int) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """A Dask scheduler's address, and its worker processes, which nothing restarts."""
    with ExitStack() as stack:

        def start(*arguments: str) -> subprocess.Popen:
            log = stack.enter_context((folder / "cluster.log").open("a"))
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        scheduler, address = start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json"), None
        while not address:
            assert scheduler.poll() is None, (folder / "cluster.log").read_text()
            time.sleep(0.1)
            with suppress(OSError, ValueError):
                address = json.loads((folder / "scheduler.json").read_bytes())["address"]
        yield address, [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(workers)]


def _mean_mm(error: np.ndarray) -> float:
    return float(np.nanmean(np.abs(error)))


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Wall time, and the processor time of this process and its children."""

    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), sum(psutil.Process().cpu_times()[:4])])

    start = clocks()
    work()
    return tuple(clocks() - start)


def scene_figures(calibration: Path, recording: Recording, out: Path) -> dict[str, str]:
    def still(number: int) -> None:
        nelu3d.reconstruct(recording.stills[number], calibration, device="cpu").save(out / f"still {number}", True)

    first = next(iter(recording.stills))
    still(first)  # so that nothing is left to import, load or compile
    cold = np.mean([_seconds(partial(still, number)) for number in recording.stills], 0)
    whole_s, burst_s = (
        time_command("reconstruct", folder, "--calibration", calibration)
        for folder in (recording.stills[first], recording.burst)
    )
    ticks = []

    def tick(step: Step) -> None:
        ticks.append((time.perf_counter(), time.process_time()))

    reconstruct_sequence(recording.burst, calibration, out / "frames", device="cpu", progress=Progress(tick))
    results = [Result.load(folder) for folder in frame_folders(out / "frames")]
    is_warm = np.array([result.report["sequence"]["start"] == "warm" for result in results])
    warm = np.diff(ticks, axis=0)[is_warm].mean(0)
    errors = [
        (error_mm(results[number], truth), error_mm(Result.load(out / f"still {number}"), truth))
        for number, truth in recording.truths.items()
    ]
    moving, frozen = map(np.concatenate, zip(*errors, strict=True))
    worst = max(_mean_mm(ours) / _mean_mm(theirs) for ours, theirs in errors)

    def compared(figure: Callable[[np.ndarray], float]) -> str:
        return f"{figure(moving):.3f} / {figure(frozen):.3f} = **{figure(moving) / figure(frozen):.2f}**"

    return {
        "Frames that were warm": f"{is_warm.sum()} of {len(is_warm)}",
        "Warm frame, s (processor s)": f"{warm[0]:.3f} ({warm[1]:.3f})",
        "Cold scan in process, s": f"{cold[0]:.2f} ({cold[1]:.2f})",
        "Warm / cold in process": f"**{warm[0] / cold[0]:.2f}** ({warm[1] / cold[1]:.2f})",
        "All frames / one still, as commands": f"{burst_s:.2f} / {whole_s:.2f} = **{burst_s / whole_s:.2f}**",
        "Mean error, warm / still, mm": compared(_mean_mm),
        "The same, in the worst frame": f"**{worst:.2f}**",
        "RMS error, warm / still, mm": compared(lambda error: np.sqrt(np.nanmean(error**2))),
        "Median error, warm / still, mm": compared(lambda error: np.nanmedian(np.abs(error))),
        "Coverage, warm and still": f"{np.isfinite(moving).mean():.1%} and {np.isfinite(frozen).mean():.1%}",
    }


def _on_the_wire(counts: np.ndarray, form: pixels.PixelFormat) -> bytes:
    if not form.packed:
        return counts.astype(np.uint8 if form.bits == 8 else np.uint16).tobytes()
    bits = np.unpackbits(counts.reshape(-1, 1).view(np.uint8), axis=1, count=form.bits, bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()


def replayed_photographer(home: Path, pixel_format: str) -> Photographer:
    """Its camera checks a megapixel of raw bytes for each trigger, as the real driver does, as fast as it is asked."""
    form = pixels.pixel_format(pixel_format)
    assert form
    grain = cv2.blur(np.random.default_rng(0).uniform(0.6, 0.9, (1000, 1000)), (3, 3)) * form.full_scale
    lights, code = (0.55 + 0.4 * np.sin(np.arange(1000) / 8), 1), pixels.pfnc.dict_by_names[pixel_format]
    raw = [RawFrame(_on_the_wire(np.uint16(grain * light), form), code, 1000, 1000, 0, None) for light in lights]

    def grab_raw(count: int, fire: Callable[[], None]) -> Iterator[RawFrame]:
        fire()
        for index in range(count):
            yield pixels.trim_and_check(replace(raw[index % 2], data=bytes(memoryview(raw[index % 2].data))))

    info = CameraInfo("Replay", "0", (0, 0, 1000, 1000), pixel_format, 0, form.clip_level, (20, 1e6))
    camera = SimpleNamespace(info=info, set_gain=float, set_exposure=float, grab_raw=grab_raw)
    camera.grab_triggered = lambda count, fire: map(pixels.decode, grab_raw(count, fire))
    strobe = SimpleNamespace(fire=lambda *order: None, off=lambda: None)
    rig = Devices({"camera": lambda: camera, "projector": lambda: strobe}, RealClock())
    return create_photographer(rig, Workspace(home).rig("virtual-analog").read())


def burst_figures(pixel_format: str, pairs: int) -> dict[str, str]:
    began: dict[str, np.ndarray] = {}
    process, memory = psutil.Process(), []

    def listen(step: Step) -> None:
        began.setdefault(step.task, np.array([time.perf_counter(), time.process_time()]))
        if step.task == "Pairing":
            raise Cancelled
        if step.done % 10 == 1:
            memory.append(process.memory_info().rss)

    with tempfile.TemporaryDirectory() as name:
        photographer = replayed_photographer(Path(name), pixel_format)
        with suppress(Cancelled):
            record_burst(photographer, Path(name, "long"), pairs, Progress(listen))
        size = sum(path.stat().st_size for path in Path(name, "long").rglob("*"))
        unpacking_s = _seconds(lambda: record_burst(photographer, Path(name, "short"), 20, Progress()))[0]
    recording_s, processor_s = began["Pairing"] - began["Recording"]
    return {
        "Pairs a second, until all are on the disk": f"**{pairs / recording_s:.0f}**",
        "Cores busy at 200 pairs a second": f"{200 * processor_s / pairs:.2f}",
        "Disk at 200 pairs a second, MB/s": f"{200 * size / pairs / 1e6:.0f}",
        "Memory gained while recording, MB": f"{(max(memory) - memory[0]) / 1e6:.0f}",
        "Unpacking afterwards, s a frame": f"{unpacking_s / 20:.2f}",
    }


def cluster_difference_mm(calibration: Path, burst: Path, out: Path) -> float:
    """Between one machine's depths and those of two workers, one of which is killed. Runs are cut to three frames."""
    out.mkdir()
    with mock.patch.object(solving, "RUN_FRAMES", 3), loopback_cluster(out, 2) as (address, workers):
        killing = Progress(lambda step: workers[0].kill() if step.done else None)
        reconstruct_sequence(burst, calibration, out / "alone", device="cpu")
        reconstruct_sequence(burst, calibration, out / "spread", scheduler=address, device="cpu", progress=killing)
    alone, spread = (
        np.nan_to_num([Result.load(out / name / frame.name).depth_mm for frame in frame_folders(burst)])
        for name in ("alone", "spread")
    )
    return float(np.abs(alone - spread).max())


def print_table(corner: str, columns: dict[str, dict[str, str]]) -> None:
    print(f"| {corner} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sequence", description=__doc__)
    parser.add_argument("--width", type=int, default=800, help="of the virtual camera")
    parser.add_argument("--frames", type=int, default=9, help="of each scene")
    parser.add_argument("--pairs", type=int, default=1000, help="of the megapixel bursts; 0 leaves them out")
    options = parser.parse_args()
    if options.pairs:
        formats = {name: burst_figures(name, options.pairs) for name in ("BayerRG8", "BayerRG12p", "BayerRG12")}
        print_table(f"{options.pairs} pairs of 1000 x 1000", formats)
    with tempfile.TemporaryDirectory() as name:
        home, frozen = Path(name), list(range(1, options.frames))
        calibration, recordings = record_scenes(home, options.width, options.frames, frozen)
        scenes = {
            SCENES[key]: scene_figures(calibration, value, home / SCENES[key]) for key, value in recordings.items()
        }
        print_table(f"{options.width} x {options.width * 3 // 4}, 1 to 2 mm a frame", scenes)
        difference_mm = cluster_difference_mm(calibration, recordings["falling"].burst, home / "cluster")
    print(f"Two workers, one of them killed, differ from one machine by at most {difference_mm:g} mm.")


if __name__ == "__main__":
    main()
