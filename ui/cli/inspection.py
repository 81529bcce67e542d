"""Commands for a finished mesh: inspect it against CAD, and export it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import nelu3d
from nelu3d.core.outputs import require_free
from nelu3d.core.units import show_lengths
from nelu3d.ui.cli.accuracy import FAILED
from nelu3d.ui.cli.console import say, shown_progress, table
from nelu3d.ui.cli.options import Force

Box = tuple[float, float, float, float, float, float]
_BOX = "X1 Y1 Z1 X2 Y2 Z2"


def inspect(
    result: Annotated[Path, Argument(help="A result, a merged object, a mesh file, or a folder of those.")],
    cad: Annotated[Path, Option(help="The part's STEP, STL, OBJ, PLY or GLB file.", metavar="FILE")],
    out: Annotated[Path, Option(help="The folder for report.pdf, inspection.json and features.csv.", metavar="REPORT")],
    tolerance_mm: Annotated[
        str | None,
        Option(
            help="How far the whole measured surface may lie from the CAD, either way. 0.01in is inches.", metavar="T"
        ),
    ] = None,
    plan: Annotated[Path | None, Option(help="A TOML file of features and tolerances.", metavar="FILE")] = None,
    part: Annotated[str, Option(help="The part's name or number. Left out, the scan's.")] = "",
    operator: Annotated[str, Option(help="Who is inspecting. Left out, who scanned.")] = "",
    drawing: Annotated[str, Option(help="The drawing's number. Left out, the plan's.")] = "",
    revision: Annotated[str, Option(help="The drawing's revision. Left out, the plan's.")] = "",
    units: Annotated[
        str | None, Option(help="The units of a mesh file that states none.", metavar="mm|cm|m|in")
    ] = None,
    inches: Annotated[bool, Option("--inches", help="Show lengths in inches, here and in the PDF.")] = False,
    force: Force = False,
) -> None:
    """Compare a part with its CAD model, and pass or fail it. Anything but a pass exits with 3."""
    with shown_progress() as progress:
        report = nelu3d.inspect(
            result,
            cad,
            plan=plan,
            tolerance_mm=tolerance_mm,
            part=part,
            operator=operator,
            drawing=drawing,
            revision=revision,
            units=units,
            inches=inches,
            out=out,
            force=force,
            progress=progress,
        )
    if report.rows:
        table([tuple(map(str.upper, report.HEADINGS)), *report.rows])
    for line in report.details:
        say(line)
    for note in report.notes:
        say(f"Warning: {note}")
    say(f"Saved {out}")
    say(f"{report.outcome.upper()}. {report.summary}")
    if not report.passed:
        raise Exit(FAILED)


def export(
    result: Annotated[Path, Argument(help="A result, a merged object or a mesh file.")],
    out: Annotated[Path, Option(help="The file to write. It ends in .ply, .stl, .obj, .glb or .3mf.", metavar="FILE")],
    closed: Annotated[
        bool, Option("--closed", help="Write a watertight solid, with what was not seen made up.")
    ] = False,
    keep: Annotated[Box | None, Option(help="Crop to the box with these corners, in mm.", metavar=_BOX)] = None,
    remove: Annotated[Box | None, Option(help="Crop away the box with these corners, in mm.", metavar=_BOX)] = None,
    tolerance_mm: Annotated[
        str | None, Option(help="Simplify, and stay this near to the surface.", metavar="T")
    ] = None,
    texture: Annotated[
        bool | None, Option("--texture/--no-texture", help="Left out, a simplified OBJ or GLB gets a texture.")
    ] = None,
    remove_islands_mm: Annotated[str | None, Option(help="Remove loose pieces up to this wide.", metavar="W")] = None,
    fill_holes_mm: Annotated[str | None, Option(help="Fill holes up to this wide.", metavar="W")] = None,
    mark_made_up: Annotated[bool, Option("--mark-made-up", help="Colour what was closed or filled magenta.")] = False,
    square: Annotated[bool, Option("--square", help="Stand it with its flat faces square to the axes.")] = False,
    cad: Annotated[Path | None, Option(help="Put it in the frame of this CAD model.", metavar="FILE")] = None,
    units: Annotated[str, Option(help="The units of the file.", metavar="mm|in")] = "mm",
    force: Force = False,
) -> None:
    """Write a mesh for other programs."""
    from nelu3d.core.mesh_files import EXPORT_FILE
    from nelu3d.scanner.setup.typed_numbers import parse_mm

    typed = {"tolerance": tolerance_mm, "width of islands": remove_islands_mm, "width of holes": fill_holes_mm}
    within_mm, islands_mm, holes_mm = (None if text is None else parse_mm(text, what) for what, text in typed.items())
    options = nelu3d.ExportOptions(closed, within_mm, texture, islands_mm, holes_mm, mark_made_up, units)
    require_free(
        out,
        force,
        EXPORT_FILE,
        inputs=[result, *filter(None, [cad]), *(result / name for name in ("mesh.ply", "points.ply", "solid.ply"))],
    )
    inspection = nelu3d.Inspection.open(result)
    if keep:
        inspection = inspection.cropped(inspection.in_box(keep[:3], keep[3:]))
    if remove:
        inspection = inspection.cropped(~inspection.in_box(remove[:3], remove[3:]))
    if cad or square:
        inspection = (inspection.compared(cad) if cad else inspection).squared()
        say(show_lengths(f"Size: {' x '.join(f'{mm:.2f}' for mm in inspection.size_mm)} mm", units))
    for name, value in inspection.write(out, options, force).facts.items():
        say(f"{name}: {show_lengths(value, units)}")
    say(f"Saved {out}")
