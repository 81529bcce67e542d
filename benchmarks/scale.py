"""How time and memory grow with the camera and with the sweep, through the Python API."""

import tempfile
from pathlib import Path

from benchmarks.page import Page, cell, table
from benchmarks.recordings import THOROUGH, Setup, images_of, scan_folder, sweep_of, truth_of
from benchmarks.running import Cost, alone, workers
from benchmarks.scoring import compare
from benchmarks.systems import Surface
from benchmarks.trials import Trial
from nelu3d.core.capture import Capture
from nelu3d.scanner.offline import fit, reconstruct

WIDTHS = 800, 2000, 4000
LONG_SWEEP = 200


def _render(setup: Setup) -> None:
    sweep_of(setup)
    scan_folder(setup, "pawn")
    truth_of(setup, "pawn")


def _fit(setup: Setup, out: Path) -> Cost:
    sweep = sweep_of(setup)
    return Cost.of(lambda: fit(sweep, out, device="cpu"))


def _scan(setup: Setup, calibration: Path) -> list:
    folder, results = scan_folder(setup, "pawn"), []
    first = Cost.of(lambda: results.append(reconstruct(folder, calibration, device="cpu")))
    capture, surface = Capture.read(folder), Surface(results[0].depth_mm, results.pop().normals)
    preview = Cost.of(lambda: reconstruct(capture, calibration, method="preview", device="cpu"))
    return [first, f"{preview.seconds:.2f} s", cell(compare(surface, Trial(setup, "pawn")))]


def scale(page: Page, width: int, widths: tuple[int, ...] = WIDTHS, long_sweep: int = LONG_SWEEP) -> str:
    """`width` is the camera's for the long sweep."""
    setups = [Setup("dlp", patterns, side, stops=6) for patterns in (THOROUGH, "waves-3") for side in widths]
    setups.append(Setup("dlp", "waves-3", width, long_sweep))
    with workers() as pool:
        list(pool.map(_render, sorted(setups, key=lambda setup: -(setup.width**2) * setup.stops)))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for index, setup in enumerate(setups):
            calibration, settings = Path(folder, f"{index}.nelu"), setup.settings
            camera = f"{settings.width} x {settings.height} ({settings.width * settings.height / 1e6:.2g} MP)"
            fitted = alone(_fit, setup, calibration)
            size = f"{calibration.stat().st_size / 1e6:.1f} MB"
            rows.append([camera, len(images_of(setup)), setup.stops, fitted, size, *alone(_scan, setup, calibration)])
    return table(["Camera", "Patterns", "Stops", "Fit", "Calibration", "First scan", "Warm preview", "Error, mm"], rows)
