"""Whole processes beside a plain phase-shifting decoder, on the same photographs."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cores import WIDTH, quickest, time_command
from benchmarks.page import Page, cell, table
from benchmarks.recordings import ROOT, THOROUGH, Setup, calibration_file, scan_folder
from benchmarks.scoring import compare
from benchmarks.systems import Surface
from benchmarks.trials import Trial
from nelu3d import reconstruct
from nelu3d.drivers.virtual.optics import ProjectorLens, true_camera
from nelu3d.scanner.patterns.families import _FINE_PERIODS

SCENES = "figure", "metal-coupon"


def _true_projector(setup: Setup) -> dict[str, np.ndarray]:
    """For each pixel, the inverse depth is a parabola in the projector's column."""
    rays, lens = true_camera(setup.settings).rays, ProjectorLens(setup.settings)
    flat, depths_mm = rays.reshape(-1, 3).T, np.array([545.0, 600.0, 655.0])
    near, middle, far = (lens.beam(flat * z, 0 * flat[0]).pixels[0].reshape(rays.shape[:2]) for z in depths_mm)
    slopes = [
        (1 / z - 1 / depths_mm[1]) / (column - middle) for z, column in zip(depths_mm[::2], (near, far), strict=True)
    ]
    bend = (slopes[1] - slopes[0]) / (far - near)
    terms = bend, slopes[0] - bend * (near - middle), np.full_like(middle, 1 / depths_mm[1])
    periods_px = setup.finest_period_px * np.array(_FINE_PERIODS)
    return {
        "periods_px": np.float32(periods_px),
        "middle_column": np.float32(middle),
        "inverse_depth": np.float32(terms),
    }


def decode_plainly(trial: Trial) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        projector, out = Path(folder, "projector.npz"), Path(folder, "depth.npy")
        np.savez(projector, **_true_projector(trial.setup))
        scan = scan_folder(trial.setup, trial.scene)
        command = [sys.executable, "-P", ROOT / "benchmarks" / "plain_decoder.py", scan, projector, out]
        return quickest(partial(subprocess.run, command, check=True)), np.load(out)


def decoding(page: Page, width: int, camera_width: int = WIDTH) -> str:
    setup, rows = Setup("dlp", THOROUGH, camera_width, stops=8), []
    calibration = calibration_file(setup)
    for trial in (Trial(setup, scene) for scene in SCENES):
        scan, found = scan_folder(setup, trial.scene), {"Plain decoder": decode_plainly(trial)}
        for name, method in (("nelu3d, preview", "preview"), ("nelu3d", "sdf")):
            seconds = time_command("reconstruct", scan, "--calibration", calibration, "--method", method)
            found[name] = seconds, reconstruct(scan, calibration, method=method).depth_mm
        cells = (f"{seconds:.2f} s, {cell(compare(Surface(depth_mm), trial))}" for seconds, depth_mm in found.values())
        rows.append([trial.scene, *cells])
    return table(["Time, error in mm", *found], rows)
