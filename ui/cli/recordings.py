"""Commands that work on recordings and need no rig."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from reconstruction.methods import Method
from ui.cli.console import describe_calibration, describe_result, say, shown_progress
from ui.cli.options import Device, Force, MethodName


def fit(
    sweep: Annotated[Path, Argument(help="The folder of a recorded sweep.")],
    out: Annotated[Path, Option(help="The calibration file to write.", metavar="CALIBRATION")],
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Make a calibration from a recorded sweep."""
    from scanner import recordings

    with shown_progress() as progress:
        summary = recordings.fit(sweep, out, force=force, device=device, progress=progress)
    describe_calibration(summary)
    say(f"Saved {out}")


def reconstruct(
    scan: Annotated[Path, Argument(help="The folder of a recorded scan.")],
    calibration: Annotated[Path, Option("--calibration", help="The file that fit wrote.", metavar="CALIBRATION")],
    out: Annotated[Path, Option(help="The result folder to write.", metavar="RESULT")],
    method: MethodName = Method.sdf,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Make a mesh from a recorded scan."""
    from scanner import recordings

    recordings.require_result_free(out, force)
    with shown_progress() as progress:
        result = recordings.reconstruct(scan, calibration, method=method, device=device, progress=progress)
    result.save(out, force)
    describe_result(result.report)
    say(f"Saved {out}")


def view(result: Annotated[Path, Argument(help="The folder that scan or reconstruct wrote.")]) -> None:
    """Open a result in the 3D viewer."""
    from ui.viewer import show_result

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
    black_scale: Annotated[float, Option(help="0.1 if the black frames had ten times the exposure.")] = 1.0,
    force: Force = False,
) -> None:
    """Import a recording of the LookUp3D scanner."""
    from scanner.lookup3d import import_recording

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
