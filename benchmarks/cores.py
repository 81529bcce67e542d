"""How each command's time falls as it is given more of the computer's cores."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.page import Page, table
from benchmarks.recordings import THOROUGH, Setup, calibration_file, scan_folder, sweep_of
from benchmarks.running import alone, workers
from benchmarks.turned import Turned
from nelu3d import reconstruct
from nelu3d.threads import parallel_map

WIDTH = 1280
_RUNS = 2  # of which the quicker counts


@contextmanager
def only_cores(count: int) -> Iterator[None]:
    """Processes that are started meanwhile get only so many cores."""
    process = psutil.Process()
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:count])
    try:
        yield
    finally:
        process.cpu_affinity(allowed)


def quickest(work: Callable[[], object], runs: int = _RUNS) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(seconds() for _ in range(runs))


def time_command(*words: object, runs: int = _RUNS) -> float:
    """Time a whole process, which writes its result to a temporary folder."""

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out.nelu" if words[0] == "fit" else "out")
            command = [sys.executable, "-m", "nelu3d.ui.cli", *map(str, words), "--out", str(out)]
            subprocess.run(command, check=True, capture_output=True)

    return quickest(run, runs)


def _time_warm_scan(scan: Path, calibration: Path) -> float:
    reconstruct(scan, calibration)
    return quickest(partial(reconstruct, scan, calibration))


def _time_plain_sums() -> float:
    """Work that shares nothing shows the most that these cores can gain."""
    angles = np.linspace(0, 100, 200_000)
    return quickest(partial(parallel_map, lambda _: np.sin(angles).sum(), range(640)))


def record(width: int) -> dict[str, tuple[Path, Path]]:
    """Render the recordings, and return each with its calibration."""
    thorough, quick = (Setup("dlp", patterns, width, stops=8) for patterns in (THOROUGH, "waves-3"))
    jobs = {
        "views": (Turned(quick, "figure").folder, quick),
        "sweep": (partial(sweep_of, thorough), thorough),
        "quick sweep": (partial(sweep_of, quick), quick),
        "thorough": (partial(scan_folder, thorough, "figure"), thorough),
        "quick": (partial(scan_folder, quick, "figure"), quick),
    }
    with workers() as pool:
        folders = {name: pool.submit(make) for name, (make, _) in jobs.items()}
        return {name: (folders[name].result(), calibration_file(setup)) for name, (_, setup) in jobs.items()}


def cores(page: Page, width: int, camera_width: int = WIDTH) -> str:
    made = record(camera_width)

    def solving(command: str, name: str, *options: str) -> Callable[[], float]:
        return partial(time_command, command, made[name][0], "--calibration", made[name][1], *options, runs=1)

    jobs = {
        "Plain sums, for comparison": partial(alone, _time_plain_sums),
        "`fit`, 8 thorough stops": partial(time_command, "fit", made["sweep"][0], runs=1),
        "`merge`, 16 quick views": solving("merge", "views"),
        "`reconstruct`, thorough": solving("reconstruct", "thorough"),
        "`reconstruct`, quick": solving("reconstruct", "quick"),
        "`reconstruct`, quick, preview": solving("reconstruct", "quick", "--method", "preview"),
        "Thorough scan, in a running program": partial(alone, _time_warm_scan, *made["thorough"]),
        "Quick scan, in a running program": partial(alone, _time_warm_scan, *made["quick"]),
    }
    counts = [2**power for power in range(len(psutil.Process().cpu_affinity()).bit_length())]
    rows = []
    for name, job in jobs.items():
        times = np.full(len(counts), np.inf)
        for place, count in [*enumerate(counts)] * _RUNS:  # by turns, since a shared computer's speed wanders
            with only_cores(count):
                times[place] = min(times[place], job())
        rows.append([name, f"{times[0]:.2f}", *(f"{each:.2f} ({times[0] / each:.1f})" for each in times[1:])])
    return table(["Seconds (times as fast)", *(f"{count} core{'s' * (count > 1)}" for count in counts)], rows)
