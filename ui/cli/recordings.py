"""Commands that work on recordings and need no rig."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import nelu3d
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.settings import Coordinates, Method
from nelu3d.ui.cli.console import describe_calibration, describe_result, say, shown_progress
from nelu3d.ui.cli.options import CalibrationFile, Device, Extrapolate, Force, MethodName, number

if TYPE_CHECKING:
    from nelu3d.scanner.sequence.results import SequenceOutcome


def fit(
    sweep: Annotated[Path, Argument(help="The folder of a recorded sweep.")],
    out: Annotated[Path, Option(help="The calibration file to write.", metavar="CALIBRATION")],
    coordinates: Annotated[
        Coordinates | None, Option(help="Left out, light-ray, with plain as the fall-back for a dense sweep.")
    ] = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Make a calibration from a recorded sweep."""
    with shown_progress() as progress:
        summary = nelu3d.fit(sweep, out, coordinates=coordinates, force=force, device=device, progress=progress)
    describe_calibration(summary)
    say(f"Saved {out}")


def reconstruct(
    scan: Annotated[Path, Argument(help="The folder of a recorded scan, or a folder of them.")],
    calibration: CalibrationFile,
    out: Annotated[Path, Option(help="The result folder to write.", metavar="RESULT")],
    method: MethodName = Method.sdf,
    extrapolate: Extrapolate = False,
    cold: Annotated[bool, Option("--cold", help="Solve every frame of a sequence in full, not from the last.")] = False,
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler, to spread a sequence over its workers.", metavar="ADDRESS")
    ] = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Make a mesh from a recorded scan, or one for each frame of a sequence."""
    from nelu3d.scanner import offline
    from nelu3d.scanner.sequence.folder import is_sequence
    from nelu3d.scanner.workspace.history import find_frames

    scan = find_frames(scan)
    if is_sequence(scan):
        with shown_progress() as progress:
            outcome = nelu3d.reconstruct_sequence(
                scan,
                calibration,
                out,
                method=method,
                extrapolate=extrapolate,
                warm=not cold,
                scheduler=scheduler,
                force=force,
                device=device,
                progress=progress,
            )
        _describe_sequence(outcome)
        return
    if scheduler is not None:
        raise Refusal(f"{scan} is not a folder of scans, so it cannot be spread over a cluster. Leave out --scheduler.")
    offline.require_result_free(out, force)
    with shown_progress() as progress:
        result = offline.reconstruct(
            scan, calibration, method=method, extrapolate=extrapolate, device=device, progress=progress
        )
    result.save(out, force)
    describe_result(result.report)
    say(f"Saved {out}")


def _describe_sequence(outcome: "SequenceOutcome") -> None:
    total = len(outcome.solved) + len(outcome.failed)
    earlier = f", {outcome.earlier:,} of them from an earlier run" if outcome.earlier else ""
    say(f"{len(outcome.solved):,} of {total:,} frames have a result{earlier}.")
    for warning, count in outcome.warnings.items():
        say(f"Warning, for {count:,} of them: {warning}")
    for reason, group in groupby(outcome.failed, outcome.failed.get):
        first, *rest = group
        say(f"No result for {first}{f' and {len(rest):,} more, up to {rest[-1]}' if rest else ''}: {reason}")
    say(f"Saved {outcome.folder}")
    if outcome.failed:
        raise Refusal(
            f"{len(outcome.failed):,} of the frames gave no result. To try only those again, repeat the command "
            "without --force."
        )


def compile_kernels() -> None:
    """Compile the numerical routines now, so that the first fit, scan and merge need not."""
    from nelu3d.reconstruction.compute.precompiling import compile_all

    say("Compiling. After installing, this takes up to a minute.")
    compile_all()
    say("Compiled.")


def view(result: Annotated[Path, Argument(help="A result's folder, a mesh file, or a STEP file.")]) -> None:
    """Open a result, a mesh or a CAD model in the 3D viewer."""
    from nelu3d.ui.viewer import show_result

    show_result(result)


importers = Typer(help="Turn other software's recordings into nelu3d's folders.", no_args_is_help=True)


@importers.command()
def lookup3d(
    source: Annotated[Path, Argument(help="A sweep, scan or sequence that LookUp3D recorded.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    pattern: Annotated[
        list[str] | None, Option(help="A pattern's name, family or wildcard, such as spiral or gray_0?. Repeatable.")
    ] = None,
    camera: Annotated[Path | None, Option(help="The camera's intrinsics, for a sweep.")] = None,
    board: Annotated[Path | None, Option(help="The board's description, for a sweep.")] = None,
    black_scale: Annotated[float, number("0.1 if the black frames had ten times the exposure.")] = 1.0,
    force: Force = False,
) -> None:
    """Import a recording of the LookUp3D scanner."""
    from nelu3d.scanner.workspace.lookup3d import import_recording

    with shown_progress() as progress:
        imported = import_recording(
            source,
            out,
            patterns=pattern or (),
            camera=camera,
            board=board,
            black_scale=black_scale,
            force=force,
            progress=progress,
        )
    say(f"Imported a {imported.kind} of {imported.captures} captures, with {imported.flash} as the flash.")
    say(f"Patterns: {', '.join(imported.patterns)}")
    say(f"Saved {out}")
