"""Reconstructing a folder of scan folders, here or on a cluster."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal, refusing_unusable_paths
from nelu3d.core.limits import MAX_FRAMES, require_count
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.settings import Method
from nelu3d.scanner.offline import load_calibration, parse_choice
from nelu3d.scanner.sequence import cluster
from nelu3d.scanner.sequence.folder import SPOOL, Burst, frame_folders, is_sequence, shared_empty
from nelu3d.scanner.sequence.results import Results, SequenceOutcome
from nelu3d.scanner.sequence.runs import RUN_FRAMES, Recipe, plan_runs, solve_run
from nelu3d.scanner.sequence.spool import finish_burst

_TASK = "Reconstructing the frames"


@refusing_unusable_paths()
def reconstruct_sequence(
    scans: Path | str,
    calibration: Path | str,
    out: Path | str,
    *,
    method: str = "sdf",
    extrapolate: bool = False,
    warm: bool = True,
    scheduler: str | None = None,
    force: bool = False,
    device: str = "auto",
    progress: Progress | None = None,
) -> SequenceOutcome:
    """Write a result for each scan folder into `out`, under the same name. Called again, it does what is missing.

    A frame that gives no result is listed in the outcome; only a sequence that gives none at all is refused.
    `warm=False` solves every frame in full. `scheduler` is the address of a Dask scheduler.
    """
    scans, calibration, out, progress = Path(scans), Path(calibration), Path(out), progress or Progress()
    chosen, summary = parse_choice(Method, method, "method"), CalibrationSummary.read(calibration)
    recipe = Recipe(calibration=summary.id, method=chosen, extrapolate=extrapolate, warm=warm)
    if scans.resolve().is_relative_to(out.resolve()):
        raise Refusal(f"{out} holds the photographs, so it cannot take the results.", "Choose another folder.")
    results = Results(out, recipe, force)
    frames = [path for path in _list_frames(scans, progress) if path.resolve() != out.resolve()]
    names, done = [path.name for path in frames], results.done(frames, progress)
    runs = plan_runs(names, set(names) - done, Burst.of(scans), RUN_FRAMES)

    def solve_runs() -> Generator[tuple[str, Result | Path | str], None, None]:
        if runs and scheduler is not None:
            with cluster.connect(scheduler) as client:
                yield from cluster.solve_runs(client, scans, runs, recipe, calibration, device, progress)
        else:
            for run in runs:
                yield from solve_run(scans, run, recipe, load_calibration(calibration, summary.id), device, progress)

    failed: dict[str, str] = {}
    progress.report(_TASK, len(done), len(names))
    with closing(solve_runs()) as outcomes, results.saving() as save:
        for count, (name, outcome) in enumerate(outcomes, len(done) + 1):
            if isinstance(outcome, str):
                failed[name] = outcome
            else:
                save(name, outcome)
            progress.report(_TASK, count, len(names))
    if len(failed) == len(names):
        raise Refusal(f"No frame of {scans} gave a result.", f"The first is {names[0]}: {failed[names[0]]}")
    solved = [name for name in names if name not in failed]
    return results.close(solved, len(done), {name: failed[name] for name in names if name in failed})


def _list_frames(scans: Path, progress: Progress) -> list[Path]:
    """Whatever all frames depend on is checked here, once."""
    if (scans / SPOOL).is_dir():
        finish_burst(scans, progress)
    if not is_sequence(scans):
        raise Refusal(f"{scans} holds no scan folders.", "Name the folder that holds 00000, 00001 and so on.")
    frames = frame_folders(scans)
    require_count(len(frames), MAX_FRAMES, "frames", str(scans))
    if empty := shared_empty(scans):
        Capture.read(empty)
    return frames
