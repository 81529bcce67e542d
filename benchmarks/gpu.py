"""Check the CUDA path against the CPU's, and time both: python -m benchmarks.gpu"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.recordings import ROOT, THOROUGH, Setup, scan_folder, sweep_of, truth_of
from nelu3d.calibration.fit import fit_sweep
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.compute.devices import choose_device
from nelu3d.reconstruction.field import tiny_cuda
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.pipeline import reconstruct

ALIKE = 1.1  # the most by which one device's error may exceed another's


def warm(work):
    work()
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def main(device: str, width: int) -> None:
    choose_device(device)
    print("tinycudann:", "installed" if tiny_cuda.library() else "not installed")
    tests = [sys.executable, "-m", "pytest", "-q", "-k", "cuda", "tests/reconstruction"]
    failed = subprocess.run(tests, cwd=ROOT).returncode
    setup = Setup("dlp", THOROUGH, width)
    capture, truth, errors_mm = Capture.read(scan_folder(setup, "pawn")), truth_of(setup, "pawn"), []
    print("| Fitted on | Fit | Scanned on | Scan | Error, mm |\n|---|---|---|---|---|")
    for fitted_on in ("cpu", device):
        fitted, fit_s = warm(partial(fit_sweep, sweep_of(setup), device=fitted_on))
        with tempfile.TemporaryDirectory() as folder:
            calibration = Calibration.load(fitted.save(Path(folder, "rig.nelu")))
        for scanned_on in ("cpu", device):
            result, scan_s = warm(partial(reconstruct, capture, calibration, "sdf", device=scanned_on))
            errors_mm.append(np.nanmean(np.abs(result.depth_mm - truth.depth_mm)[truth.measurable]))
            print(f"| {fitted_on} | {fit_s:.1f} s | {scanned_on} | {scan_s:.1f} s | {errors_mm[-1]:.4f} |")
    if failed or not max(errors_mm) <= ALIKE * min(errors_mm):
        raise Refusal("The devices disagree. Use --device cpu on this computer.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--width", type=int, default=1280)
    try:
        main(**vars(parser.parse_args()))
    except Refusal as refusal:
        sys.exit(f"Error: {refusal}")
