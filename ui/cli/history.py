"""`nelu3d scans`: the scans in the workspace."""

from typing import Annotated

from nelu3d.reconstruction.methods import Method
from nelu3d.ui.cli.console import say, shown_progress, table
from nelu3d.ui.cli.options import Device, Extrapolate, Force, MethodName, NoView
from nelu3d.ui.cli.remedies import REMEDIES
from nelu3d.ui.cli.scanning import ResultFolder, deliver
from typer import Argument, Typer

app = Typer(help="Find earlier scans, and reconstruct them again.", no_args_is_help=True)


@app.command("list")
def list_scans(
    words: Annotated[list[str] | None, Argument(help="Words of the part, operator, note, rig or date.")] = None,
) -> None:
    """List the scans, newest first."""
    from nelu3d import Workspace

    workspace = Workspace()
    rows = []
    for scan in workspace.scans(" ".join(words or ())):
        state = "spoiled" if scan.record.spoiled else "mesh" if scan.has_result else "frames"
        rows.append((scan.name, state, scan.record.part, scan.record.operator, scan.record.note))
    if rows:
        table([("SCAN", "HOLDS", "PART", "OPERATOR", "NOTE"), *rows])
    say(f"{len(rows)} found in {workspace.home / 'scans'}")


@app.command()
def redo(
    scan: Annotated[str, Argument(help="The scan's name, as nelu3d scans list shows it.")],
    out: ResultFolder = None,
    method: MethodName = Method.sdf,
    extrapolate: Extrapolate = False,
    no_view: NoView = False,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Reconstruct a scan with the calibration that it was taken under."""
    from nelu3d.scanner.offline import require_result_free

    from nelu3d import Workspace

    saved = Workspace().scan(scan)
    REMEDIES.note_rig(saved.record.rig)
    if out:
        require_result_free(out, force)
    with shown_progress() as progress:
        result = saved.reconstruct(method, progress, device=device, extrapolate=extrapolate)
    deliver(result, saved.result_folder, out, force, no_view)
