"""The command that makes a whole object from its recorded views."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nelu3d.ui.cli.console import SIMULATED, say, shown_progress
from nelu3d.ui.cli.options import Device, Force


def merge(
    views: Annotated[Path, Argument(help="The folder that holds a recorded scan for each view.")],
    calibration: Annotated[Path, Option("--calibration", help="The file that fit wrote.", metavar="CALIBRATION")],
    out: Annotated[Path, Option(help="The folder to write.", metavar="WHOLE")],
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler, to spread the views over its workers.", metavar="ADDRESS")
    ] = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Make one closed mesh from recorded views of all sides of an object."""
    from nelu3d.core.whole import WHOLE
    from nelu3d.scanner import merging, offline
    from nelu3d.scanner.workspace.history import RECORD, VIEWS

    if (views / RECORD).is_file() and (views / VIEWS).is_dir():  # a whole object's scan in a workspace
        views /= VIEWS
    offline.require_result_free(out, force, WHOLE)
    with shown_progress() as progress:
        whole = merging.merge(views, calibration, scheduler=scheduler, device=device, progress=progress)
    whole.save(out, force)
    describe_whole(whole.report)
    say(f"Saved {out}")


def describe_whole(report: dict) -> None:
    measured, worst_mm = report["measured"], max(view["misfit_mm"] for view in report["views"])
    say(f"Merged {len(report['views'])} views; the worst lies {worst_mm:.3f} mm from the surface.")
    say(f"Measured {measured['share']:.1%} of the surface; the mesh has {measured['triangles']:,} triangles.")
    if report.get("simulated"):
        say(SIMULATED)
    if report["scan_next"]:
        say(f"To measure more, scan the {report['scan_next']['side']} next, as preview.png shows it.")
    for warning in report["warnings"]:
        say(f"Warning: {warning}")
