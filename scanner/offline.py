"""Work on recordings, which needs no rig. Whatever can be refused cheaply is refused before the long work."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from nelu3d.calibration.settings import FitSettings
from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal, refusing_unusable_paths
from nelu3d.core.mesh_files import EXPORT_FILE, names_mesh_file
from nelu3d.core.outputs import CALIBRATION, FolderKind, require_free
from nelu3d.core.progress import Progress
from nelu3d.core.result import RESULT, Result
from nelu3d.core.sweep import Sweep
from nelu3d.reconstruction.settings import DEFAULTS, Coordinates, Method, Settings
from nelu3d.scanner.sequence.folder import is_sequence

if TYPE_CHECKING:
    from nelu3d.reconstruction.field.calibration import Calibration


Preview = Callable[[Result], None]
Choice = TypeVar("Choice", bound=StrEnum)
_FLIPS = ((1, -1), (-1, 1), (-1, -1))  # down and across
_MIN_MATCHED = 3.0  # pixels measured for each one that matched nothing


@refusing_unusable_paths()
def fit(
    sweep: Path | str,
    out: Path | str,
    *,
    coordinates: str | None = None,
    force: bool = False,
    device: str = "auto",
    progress: Progress | None = None,
    settings: FitSettings | None = None,
) -> CalibrationSummary:
    """Fit the sweep in a folder and write the calibration file.

    `coordinates` is light-ray or plain. By default it is light-ray, with plain as the fall-back for a dense sweep.
    """
    chosen = None if coordinates is None else parse_choice(Coordinates, coordinates, "kind of coordinates")
    sweep, out = Path(sweep), Path(out)
    require_free(out, force, CALIBRATION)
    if not sweep.exists():
        raise Refusal(f"There is no sweep folder at {sweep}. Name the folder that holds 000, 001, ... and board.json.")

    Sweep.open(sweep)

    from nelu3d.calibration.fit import fit_sweep

    calibration = fit_sweep(
        sweep, progress or Progress(), device=device, coordinates=chosen, settings=settings or FitSettings()
    )
    calibration.save(out, force=force)
    return calibration.summary


@refusing_unusable_paths()
def reconstruct(
    scan: Capture | Path | str,
    calibration: Path | str,
    *,
    method: str = "sdf",
    extrapolate: bool = False,
    device: str = "auto",
    progress: Progress | None = None,
    on_preview: Preview | None = None,
    settings: Settings = DEFAULTS,
) -> Result:
    """Reconstruct the surface in a capture, or in the folder that holds one.

    `extrapolate` also measures a quarter of the sweep's travel past each of its ends.
    """
    chosen = parse_choice(Method, method, "method")
    if not isinstance(scan, Capture) and is_sequence(scan):
        raise Refusal(f"{scan} is a folder of scans. Name one of them, or use reconstruct_sequence for them all.")
    summary = CalibrationSummary.read(Path(calibration))
    with ThreadPoolExecutor(1, "reader") as reader:  # the frames are decoded while the engine is imported
        reading = reader.submit(lambda: scan if isinstance(scan, Capture) else Capture.read(Path(scan)))
        from nelu3d.reconstruction.pipeline import reconstruct as solve

        field, progress = load_calibration(Path(calibration), summary.id), progress or Progress()
        capture = reading.result()
    try:
        return solve(
            capture, field, chosen, progress, on_preview, device=device, extrapolate=extrapolate, settings=settings
        )
    except Refusal as refusal:
        if Action.calibrate in refusal.actions:
            require_unflipped(capture, lambda other: solve(other, field, Method.preview, progress, None, device=device))
        raise


def parse_choice(choices: type[Choice], name: str, what: str) -> Choice:
    if name not in list(choices):
        raise Refusal(f"There is no {what} named {name}. Choose from: {', '.join(choices)}.")
    return choices(name)


@lru_cache(maxsize=1)
def load_calibration(path: Path, calibration_id: str) -> "Calibration":
    """One calibration serves scan after scan. Its id tells when the file has been replaced."""
    from nelu3d.reconstruction.field.calibration import Calibration

    return Calibration.load(path)


def require_result_free(out: Path, force: bool, kind: FolderKind = RESULT) -> None:
    """Refuse now what `Result.save`, or `Whole.save`, would refuse after the work."""
    require_free(out, force, EXPORT_FILE if names_mesh_file(out) else kind)


def require_unflipped(capture: Capture, preview: Callable[[Capture], Result]) -> None:
    """Test a refused scan for a flip. Stripes look alike along their length, so which flip stays unknown."""
    if any(_matches_calibration(_flip(capture, *steps), preview) for steps in _FLIPS):
        raise Refusal(
            "The scan matches its calibration only when it is flipped: its pictures are mirrored or upside down.",
            "Give the camera the mirror, flip and rotation settings of the sweep, and scan again.",
        )


def _matches_calibration(capture: Capture, preview: Callable[[Capture], Result]) -> bool:
    with suppress(Refusal):
        report = preview(capture).report
        return report["measured"]["pixels"] > _MIN_MATCHED * report["left_out"].get("no match", 0)
    return False


def _flip(capture: Capture, down: int, across: int) -> Capture:
    def flip(image: np.ndarray) -> np.ndarray:
        return image[::down, ::across].copy()

    return Capture(
        flip(capture.white),
        tuple(map(flip, capture.patterns)),
        None if capture.black is None else flip(capture.black),
        None if capture.mask is None else flip(capture.mask),
        capture.empty and _flip(capture.empty, down, across),
        capture.info,
    )
