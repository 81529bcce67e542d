"""Commands that work on recordings and need no rig."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
    method: MethodName = "sdf",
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
