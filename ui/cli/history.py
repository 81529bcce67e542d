"""`nelu3d scans`: the scans in the workspace."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import nelu3d
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.settings import Method
from nelu3d.ui.cli.console import say, shown_progress, table
from nelu3d.ui.cli.options import Device, Extrapolate, Force, MethodName, NoView
from nelu3d.ui.cli.remedies import REMEDIES, quote
from nelu3d.ui.cli.scanning import ResultFolder, deliver
from nelu3d.ui.cli.whole_objects import deliver_whole

app = Typer(help="Find, correct, pass on and reconstruct earlier scans.", no_args_is_help=True)
ScanName = Annotated[str, Argument(help="The scan's name, as nelu3d scans list shows it.")]


@app.command("list")
def list_scans(
    words: Annotated[list[str] | None, Argument(help="Words of the part, operator, note, rig or date.")] = None,
    in_bin: Annotated[bool, Option("--bin", help="List the bin instead.")] = False,
) -> None:
    """List the scans, newest first."""
    from nelu3d.scanner.workspace.scan_bin import binned

    workspace, sought = nelu3d.Workspace(), " ".join(words or ())
    rows = []
    for scan in binned(workspace, sought) if in_bin else workspace.scans(sought):
        state = "spoiled" if scan.record.spoiled else "mesh" if scan.has_result else "frames"
        rows.append((scan.name, state, scan.record.part, scan.record.operator, scan.record.note))
    if rows:
        table([("SCAN", "HOLDS", "PART", "OPERATOR", "NOTE"), *rows])
    say(f"{len(rows)} found in {workspace.home / ('bin' if in_bin else 'scans')}")


@app.command()
def redo(
    scan: ScanName,
    out: ResultFolder = None,
    method: MethodName = Method.sdf,
    extrapolate: Extrapolate = False,
    no_view: NoView = False,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Reconstruct a scan with the calibration that it was taken under."""
    from nelu3d.core.result import RESULT
    from nelu3d.core.whole import WHOLE
    from nelu3d.scanner.offline import require_result_free

    saved = nelu3d.Workspace().scan(scan)
    REMEDIES.note_rig(saved.record.rig)
    if out:
        require_result_free(out, force, WHOLE if saved.is_whole else RESULT)
    if saved.is_whole:
        if extrapolate or method not in (Method.refined, Method.sdf):
            raise Refusal("--method and --extrapolate are not for a whole object.", "Leave them out.")
        with shown_progress() as progress:
            whole = saved.merge(progress, device)
        deliver_whole(whole, saved.result_folder, out, force, no_view)
        return
    with shown_progress() as progress:
        result = saved.reconstruct(method, progress, device=device, extrapolate=extrapolate)
    deliver(result, saved.result_folder, out, force, no_view)


@app.command()
def drop(scan: ScanName, views: Annotated[list[str], Argument(help="Their numbers, such as 003.")]) -> None:
    """Leave views out of a whole object. Their frames are kept, in its folder dropped."""
    from nelu3d.scanner.turning.kept_views import KeptViews

    kept = KeptViews.open(nelu3d.Workspace().scan(scan))
    for entry in {kept.named(name) for name in views}:
        kept.drop(entry)
    say(f"{len(kept.entries)} views are left. To merge them: nelu3d scans redo {quote(kept.scan.name)}")


@app.command()
def edit(
    scan: ScanName,
    part: Annotated[str | None, Option(help="The part's name or number.")] = None,
    operator: Annotated[str | None, Option(help="Who scanned it.")] = None,
    note: Annotated[str | None, Option(help="Anything else to remember.")] = None,
) -> None:
    """Correct a scan's part, operator or note."""
    if part is operator is note is None:
        raise Refusal("Nothing was given to correct.", "Give --part, --operator or --note.")
    table(list(nelu3d.Workspace().scan(scan).correct(part, operator, note).record.labels.items()))


@app.command("export")
def export_scan(
    scan: ScanName, out: Annotated[Path, Option(help="The ZIP file to write.")], force: Force = False
) -> None:
    """Write a scan as one file, with its photographs, its mesh and its calibration."""
    from nelu3d.scanner.workspace import archive

    with shown_progress() as progress:
        archive.export_scan(nelu3d.Workspace().scan(scan), out, force, progress)
    say(f"Saved {out}")


@app.command("import")
def import_scan(file: Annotated[Path, Argument(help="The file that nelu3d scans export wrote.")]) -> None:
    """Add an exported scan to this workspace."""
    from nelu3d.scanner.workspace import archive

    with shown_progress() as progress:
        scan = archive.import_scan(nelu3d.Workspace(), file, progress)
    say(f"Imported {scan.name}")


@app.command("bin")
def move_to_bin(scan: ScanName) -> None:
    """Move a scan to the workspace's bin."""
    from nelu3d.scanner.workspace import scan_bin

    workspace = nelu3d.Workspace()
    moved = scan_bin.move_to_bin(workspace, workspace.scan(scan))
    say(f"{moved.name} is in the bin. nelu3d scans restore undoes that.")


@app.command()
def restore(scan: Annotated[str, Argument(help="The scan's name, as nelu3d scans list --bin shows it.")]) -> None:
    """Take a scan out of the bin."""
    from nelu3d.scanner.workspace import scan_bin

    workspace = nelu3d.Workspace()
    say(f"Restored {scan_bin.restore(workspace, scan_bin.binned_scan(workspace, scan)).name}")


@app.command()
def empty_bin(yes: Annotated[bool, Option("--yes", help="Confirm that they may be deleted.")] = False) -> None:
    """Delete the scans in the bin for good."""
    from nelu3d.scanner.workspace import scan_bin

    if not yes:
        raise Refusal("Scans that are deleted cannot be restored.", "To delete those in the bin, add --yes.")
    say(f"{scan_bin.empty_bin(nelu3d.Workspace())} deleted")
