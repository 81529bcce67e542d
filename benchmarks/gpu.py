"""Check the CUDA path against the CPU's, and time both: python -m benchmarks.gpu"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from benchmarks.page import hardware, number, table
from benchmarks.recordings import ROOT, THOROUGH, Setup, calibration_of, scan_folder, sweep_of, truth_of
from benchmarks.turned import Turned
from nelu3d.calibration.fit import fit_sweep
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.compute.devices import choose_device
from nelu3d.reconstruction.field import hash_grid, tiny_cuda
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.sdf import paper
from nelu3d.reconstruction.settings import Coordinates
from nelu3d.scanner.turning.merging import merge

_ALIKE = 1.1  # the most by which one device's error may exceed another's
_SMALL, _DENSE = Setup("dlp", "waves-3", 480, 8), Setup("dlp", "waves-3", 480, 48)
Job = Callable[[str], tuple[float, float]]  # from a device to seconds and the error


def _timed(work: Callable[[], object]) -> tuple:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _scan(setup: Setup, method: str, device: str, calibration: Calibration | None = None) -> tuple[float, float]:
    capture, truth = Capture.read(scan_folder(setup, "figure")), truth_of(setup, "figure")
    result, seconds = _timed(partial(reconstruct, capture, calibration or calibration_of(setup), method, device=device))
    return seconds, np.nanmean(np.abs(result.depth_mm - truth.depth_mm)[truth.measurable])


def _merge(part: Turned, device: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        calibration = calibration_of(part.setup).save(Path(folder, "rig.nelu"))
        whole, seconds = _timed(partial(merge, part.folder(), calibration, device=device))
    return seconds, part.distances_mm(whole.mesh.vertices_mm[::10].astype(float)).mean()


@mock.patch.object(paper, "PUBLISHED", paper.Schedule(1000))
def _paper(device: str) -> tuple[float, float]:
    return _scan(_SMALL, "paper", device)


def _fit_plain(device: str) -> tuple[float, float]:
    fitted, seconds = _timed(partial(fit_sweep, sweep_of(_DENSE), None, device, Coordinates.plain))
    return seconds, _scan(_DENSE, "sdf", "cpu", fitted)[1]


def main(device: str, width: int) -> None:
    start_s = _timed(partial(choose_device, device))[1]
    print(f"{torch.cuda.get_device_name(device)} started in {start_s:.1f} s, beside {hardware()}")
    tests = "tests/reconstruction/test_devices.py", "tests/reconstruction/test_hash_grid.py"
    failed = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda", *tests], cwd=ROOT).returncode
    thorough, part = Setup("dlp", THOROUGH, width, 8), Turned(Setup("dlp", "waves-3", width, 8), "figure")
    jobs: dict[str, Job] = {
        f"Thorough scan, {width} wide": partial(_scan, thorough, "sdf"),
        f"Merge of 16 quick views, {width} wide": partial(_merge, part),
        "`--method paper`, 1,000 steps, 480 wide": _paper,
        "Fit on plain coordinates, 48 stops, 480 wide": _fit_plain,
    }
    _scan(thorough, "sdf", device)  # which compiles, and bakes the field
    rows, alike = [], True
    for name, job in jobs.items():
        with mock.patch.object(hash_grid, "tiny_cuda_suits", return_value=False):
            found = [job("cpu"), job(device)]
        found += [job(device)] if tiny_cuda.library() and job in (_paper, _fit_plain) else []
        alike &= max(error for _, error in found) <= _ALIKE * min(error for _, error in found)
        cells = [f"{seconds:.1f} s, {number(error_mm)} mm" for seconds, error_mm in found]
        rows.append([name, *cells, *[""] * (3 - len(cells))])
        print(*rows[-1], sep="; ", flush=True)
    print(table(["Time, mean error", "CPU", "GPU", "GPU with tiny-cuda-nn"], rows))
    if failed or not alike:
        raise Refusal("The devices disagree. Use --device cpu on this computer.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--width", type=int, default=1280)
    try:
        main(**vars(parser.parse_args()))
    except Refusal as refusal:
        sys.exit(f"Error: {refusal}")
