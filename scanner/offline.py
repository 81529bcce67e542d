"""Work on recordings, which needs no rig. Whatever can be refused cheaply is refused before the long work."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from nelu3d.calibration.settings import FitSettings
from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal, refusing_unusable_paths
from nelu3d.core.mesh_files import MESH_FILE, names_mesh_file
from nelu3d.core.outputs import CALIBRATION, FolderKind, require_free
from nelu3d.core.progress import Progress
from nelu3d.core.result import RESULT, Result
from nelu3d.core.sweep import Sweep
from nelu3d.reconstruction.settings import DEFAULTS, Coordinates, Method, Settings
from nelu3d.scanner.flipped_scans import require_unflipped
from nelu3d.scanner.sequence.folder import is_sequence

if TYPE_CHECKING:
    from nelu3d.reconstruction.field.calibration import Calibration

Preview = Callable[[Result], None]
Choice = TypeVar("Choice", bound=StrEnum)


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
    chosen = None if coordinates is None else choice(Coordinates, coordinates, "kind of coordinates")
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
    """The surface in a capture, or in the folder that holds one.

    `extrapolate` also measures a quarter of the sweep's travel past each of its ends.
    """
    chosen = choice(Method, method, "method")
    if not isinstance(scan, Capture) and is_sequence(scan):
        raise Refusal(f"{scan} is a folder of scans. Name one of them, or use reconstruct_sequence for them all.")
    summary = CalibrationSummary.read(Path(calibration))
    with ThreadPoolExecutor(1, "reader") as reader:  # the frames are decoded while the engine is imported
        reading = reader.submit(lambda: scan if isinstance(scan, Capture) else Capture.read(Path(scan)))
        from nelu3d.reconstruction.pipeline import reconstruct as solve

        field, progress = loaded(Path(calibration), summary.id), progress or Progress()
        capture = reading.result()
    try:
        return solve(
            capture, field, chosen, progress, on_preview, device=device, extrapolate=extrapolate, settings=settings
        )
    except Refusal as refusal:
        if Action.calibrate in refusal.actions:
            require_unflipped(capture, lambda other: solve(other, field, Method.preview, progress, None, device=device))
        raise


def choice(choices: type[Choice], name: str, what: str) -> Choice:
    if name not in list(choices):
        raise Refusal(f"There is no {what} named {name}. Choose from: {', '.join(choices)}.")
    return choices(name)


@lru_cache(maxsize=1)
def loaded(path: Path, calibration_id: str) -> "Calibration":
    """One calibration serves scan after scan. Its id tells when the file has been replaced."""
    from nelu3d.reconstruction.field.calibration import Calibration

    return Calibration.load(path)


def require_result_free(out: Path, force: bool, kind: FolderKind = RESULT) -> None:
    """Refuse now what `Result.save`, or `Whole.save`, would refuse after the work."""
    require_free(out, force, MESH_FILE if names_mesh_file(out) else kind)
