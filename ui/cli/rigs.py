"""`nelu3d rig` and `nelu3d board`: profiles, and what follows from them alone."""

import os
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

import nelu3d
from nelu3d.core.errors import Refusal
from nelu3d.ui.cli.console import how_to_measure, say, table
from nelu3d.ui.cli.options import Force, RigArgument
from nelu3d.ui.cli.remedies import quote

if TYPE_CHECKING:
    from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration

app = Typer(help="Create, list, show and edit rig profiles.", no_args_is_help=True)

Settings = Annotated[
    list[str] | None, Argument(help="Such as sweep.stops=19. No value removes the key.", metavar="[TABLE.KEY=VALUE]...")
]


@app.command()
def new(
    name: Annotated[str, Argument(help="What to call the rig, such as bench-2.")],
    settings: Settings = None,
    template: Annotated[str | None, Option(help="webcam, dlp, lcd, analog, or a virtual rig.", metavar="NAME")] = None,
    force: Force = False,
) -> None:
    """Make a profile: find the cameras, monitors and ports, and ask the rest."""
    from nelu3d.ui.cli.interview import interview

    workspace = nelu3d.Workspace()
    workspace.new_rig_path(name, force)
    rig = workspace.create_rig(name, interview(workspace, template, _parse_changes(settings)), force)
    say(f"Saved {rig.path}")
    if rig.read().virtual:
        say(f"Next: nelu3d calibrate --rig {quote(rig.reference)}")
    else:
        say(f"Next: nelu3d board --rig {quote(rig.reference)}, and then nelu3d doctor --rig {quote(rig.reference)}")


@app.command("list")
def list_rigs() -> None:
    """List the rigs."""
    workspace, rows = nelu3d.Workspace(), [("RIG", "CALIBRATION", "DESCRIPTION")]
    for rig in workspace.rigs():
        try:
            rows.append((rig.name, _describe_state(workspace.calibrations(rig.path)), rig.read().description))
        except Refusal as refusal:
            rows.append((rig.name, "?", refusal.text.replace("\n", " ")))
    table(rows)


@app.command()
def show(rig: RigArgument) -> None:
    """Show a rig's settings and its calibrations."""
    from nelu3d.profiles.reading import read_text

    workspace = nelu3d.Workspace()
    found, calibrations = workspace.rig(rig), workspace.calibrations(rig)
    found.read()
    say(f"# {found.path}")
    lines = [line for line in read_text(found.path).split("\n") if line.strip() and not line.lstrip().startswith("#")]
    for line, following in pairwise([*lines, "["]):
        if not line.startswith("["):
            say(line)
        elif not following.startswith("["):  # a table that sets nothing is left out
            say(f"\n{line}")
    say(f"\n# Calibrations in {calibrations.folder}" if calibrations.attempts() else "\n# Not calibrated")
    for kept in calibrations.attempts():
        say(f"# {kept.name}  {_describe_quality(kept)}{'  (active)' if kept == calibrations.active() else ''}")


@app.command()
def edit(rig: RigArgument, settings: Settings = None) -> None:
    """Change settings, or open the profile in an editor."""
    workspace = nelu3d.Workspace()
    found = workspace.rig(rig)
    if settings or found.bundled:
        found = workspace.edit_rig(rig, _parse_changes(settings))
    if not settings:
        _open_in_editor(found.path)
        found.read()
    say(f"Saved {found.path}")
    if any(name.startswith("board.") for name in _parse_changes(settings)) and workspace.calibrations(rig).active():
        say("The calibration keeps the board's size as it was. Calibrate again for this to change the scale of scans.")


@app.command()
def use(
    rig: RigArgument, calibration: Annotated[str, Argument(help="Its name, as nelu3d rig show lists them.")]
) -> None:
    """Go back to an earlier calibration."""
    say(f"Scans now use {nelu3d.Workspace().calibrations(rig).activate(calibration).file}")


def board(
    rig: Annotated[str | None, Option("--rig", help="Left out, the board of a new rig.", metavar="RIG")] = None,
    described_in: Annotated[
        Path | None, Option("--board", help="A sweep's board.json, to print in place of a rig's board.", metavar="FILE")
    ] = None,
    out: Annotated[Path, Option(help="The file to write.", metavar="PDF")] = Path("board.pdf"),
    paper: Annotated[
        str | None,
        Option(
            help="A4 to A0, Letter, Legal or Tabloid; a larger board is tiled. one-sheet never tiles. Left out, one "
            "page of A4 or A3, or else tiles of A4.",
            metavar="NAME",
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Write the calibration board as a true-to-scale PDF."""
    from nelu3d.core.board import Board
    from nelu3d.scanner.calibrating.board_pdf import write_board_pdf

    if rig and described_in:
        raise Refusal("A rig and a file both describe the board.", "Leave out --rig or --board.")
    if described_in:
        printed = Board.read(described_in)
    else:
        workspace = nelu3d.Workspace()
        printed = workspace.rig(rig or workspace.templates()["dlp"]).read().printed_board
    pages = write_board_pdf(printed, out, force, paper)
    say(f"Saved {out}")
    say(pages.instructions)
    if rig and not workspace.rig(rig).read().virtual:
        say(how_to_measure(printed, rig))
    if pages.count > 1:
        say("Every joint shifts the squares a little. For a print shop's single sheet, add --paper one-sheet.")
    elif not paper and pages.paper != "A4":
        say("To tile it over smaller pages, add --paper A4 or --paper Letter.")


def _describe_quality(kept: "KeptCalibration") -> str:
    try:
        return f"validation error {kept.summary.repeatability_mm:.3f} mm" if kept.state.finished else "unfinished"
    except Refusal as refusal:  # it must not hide the sound ones, to which the user may want to go back
        return refusal.text


def _describe_state(calibrations: "Calibrations") -> str:
    if kept := calibrations.active():
        return f"{kept.age_days:.0f} days old, {_describe_quality(kept)}"
    return "unfinished" if calibrations.unfinished() else "none"


def _parse_changes(settings: list[str] | None) -> dict[str, Any]:
    from nelu3d.profiles.writing import parse_typed_value

    changes = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals or not name.strip():
            raise Refusal(
                f"{setting} is not a setting.", "Write it as table.key=value with no spaces, as in sweep.stops=19."
            )
        changes[name.strip().lower()] = parse_typed_value(name.strip(), value)
        if name.strip().lower() == "virtual.scene" and Path(value.strip()).is_file():
            changes["virtual.scene"] = str(Path(value.strip()).resolve())  # a profile's paths start at its own folder
    return changes


def _open_in_editor(path: Path) -> None:
    from nelu3d.drivers.commands import split_command

    windows = sys.platform == "win32"
    usual = next(filter(shutil.which, ["notepad"] if windows else ["nano", "vi"]), "")
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or usual
    words = split_command(editor)
    if not words or not (program := shutil.which(words[0])):
        raise Refusal("No text editor was found.", f"Open {path} yourself, or name an editor in EDITOR.")
    subprocess.run([program, *words[1:], str(path)], check=False)
