"""What commands print. Results go to standard output, and progress to standard error."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.ui.cli.remedies import REMEDIES, Offers, quote

if TYPE_CHECKING:
    from nelu3d.core.board import Board
    from nelu3d.core.calibration_summary import CalibrationSummary


# What would move the cursor, recolour the terminal or reverse the line.
_CONTROLS = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]")


def one_line(text: str) -> str:
    """Write control characters out, as in \\n and \\x1b."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


SIMULATED = "Simulated: this comes from a virtual rig, and measures nothing real."


def say(text: str = "", stream: TextIO | None = None) -> None:
    print("\n".join(map(one_line, text.expandtabs().split("\n"))), file=stream, flush=True)


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Show bars on a terminal. A log or a pipe gets one plain line for each task."""
    if not sys.stderr.isatty():
        announce_once = cache(lambda task: say(f"{task}...", sys.stderr))
        yield Progress(lambda step: announce_once(step.task))
        return

    from nelu3d.ui.cli.terminal import BARS

    try:
        yield Progress(BARS.show)
    finally:
        BARS.finish()


def how_to_measure(board: "Board", rig: str) -> str:
    span = "from the first centre to the last" if board.type == "circles" else "across all its squares"
    width, height = board.nominal_span_mm
    return (
        f"The print sets the scale of every scan. Measure it {span}, and enter what you read in place of these:\n"
        f"  nelu3d rig edit {quote(rig)} board.measured_width_mm={width:g} board.measured_height_mm={height:g}"
    )


def describe_calibration(summary: "CalibrationSummary") -> None:
    depths_mm = [corner[2] for corner in summary.volume_corners_mm]
    say(f"Validation error: {summary.repeatability_mm:.3f} mm (a camera pixel is {summary.pixel_mm:.3f} mm wide)")
    say(f"Volume: {min(depths_mm):.0f} to {max(depths_mm):.0f} mm from the camera, from {summary.stops} stops")
    for stop, reason in summary.stops_left_out.items():
        say(f"Warning: stop {stop} was left out: {reason}")
    if not summary.scale_verified:
        say(
            "Warning: scale unverified. Any error in the board's measured size is in every length. To check it, verify "
            "with a ball bar, or calibrate on a stage with a camera file or tilted views."
        )


def describe_result(report: dict, offers: Offers | None = None) -> None:
    say(
        f"Measured {report['measured']['pixels']:,} pixels; the mesh has {report['measured']['triangles']:,} triangles."
    )
    if report.get("simulated"):
        say(SIMULATED)
    if (drift := report.get("drift")) and drift["checked"] and drift["corrected"]:
        say(drift["text"])
    for warning in report["warnings"]:
        say(f"Warning: {REMEDIES.offering(warning, (offers or {}).get(warning, ()))}")


def table(rows: Sequence[Sequence[str]]) -> None:
    rows = [[one_line(re.sub(r"\s*\n\s*", " ", cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def show_if_possible(result_folder: Path) -> None:
    """The result is already saved, so a viewer that fails is only worth a warning."""
    from nelu3d.ui import viewer

    if not result_folder.is_dir():
        return
    if not viewer.has_display():
        say(f"There is no display, so the mesh is not shown. {result_folder / 'preview.png'} is a picture of it.")
        return
    say("Close the viewer to finish.")
    try:
        viewer.show_result(result_folder)
    except Refusal as refusal:
        say(f"Warning: {refusal.text}")
