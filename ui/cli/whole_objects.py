"""These commands make whole objects: `nelu3d merge`, and `nelu3d scan` with --views."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import nelu3d
from nelu3d.core.errors import Action, Cancelled, Refusal
from nelu3d.ui.cli.console import SIMULATED, say, show_if_possible, shown_progress
from nelu3d.ui.cli.options import CalibrationFile, Device, Force
from nelu3d.ui.cli.remedies import REMEDIES, quote

if TYPE_CHECKING:
    from nelu3d.scanner.turning.view_session import ViewSession


def merge(
    views: Annotated[Path, Argument(help="The folder that holds a recorded scan for each view.")],
    calibration: CalibrationFile,
    out: Annotated[Path, Option(help="The folder to write.", metavar="WHOLE")],
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler, to spread the views over its workers.", metavar="ADDRESS")
    ] = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Make one closed mesh from recorded views of all sides of an object."""
    from nelu3d.core.whole import WHOLE
    from nelu3d.scanner import offline
    from nelu3d.scanner.workspace.history import RECORD, VIEWS

    if (views / RECORD).is_file() and (views / VIEWS).is_dir():  # a whole object's scan in a workspace
        views /= VIEWS
    offline.require_result_free(out, force, WHOLE)
    with shown_progress() as progress:
        whole = nelu3d.merge(views, calibration, scheduler=scheduler, device=device, progress=progress)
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


@dataclass(frozen=True)
class ViewOptions:
    views: int | None
    placements: int | None
    resume: bool
    add_to: str | None
    retake: list[str]
    quick: bool = False

    @property
    def asked(self) -> bool:
        return self.views is not None or self.resume or self.add_to is not None or bool(self.retake)

    def require_consistent(self) -> None:
        if self.resume + (self.add_to is not None) + bool(self.retake) > 1:
            raise Refusal("Only one of --resume, --add-to and --retake can be done at a time.", "Give one of them.")
        if self.placements is not None and (self.views is None or self.add_to is not None):
            raise Refusal("--placements belongs to a new whole object.", "Give it with --views, and without --add-to.")


def scan_whole(
    rig: str,
    options: ViewOptions,
    labels: tuple[str, str, str],
    out: Path | None,
    force: bool,
    no_view: bool,
    device: str,
) -> None:
    """`labels` are the part, the operator and the note."""
    from nelu3d.core.whole import WHOLE
    from nelu3d.reconstruction.compute.devices import require_device
    from nelu3d.scanner.offline import require_result_free
    from nelu3d.ui.cli.terminal import QuietingTerminal

    require_device(device)
    if out:
        require_result_free(out, force, WHOLE)
    with nelu3d.Scanner.open(rig) as scanner:
        if not scanner.profile.virtual:
            scanner.operator = QuietingTerminal()
        with _open_session(scanner, options, labels) as session:
            try:
                with shown_progress() as progress:
                    _take(scanner, session, options, progress)
                    say(f"The {len(session.views)} views are in {session.scan.views_folder}")
                    whole = session.merge_placements(progress, device)
            except (Refusal, Cancelled, KeyboardInterrupt) as error:
                if isinstance(error, Refusal) and error.action is Action.add_placement:
                    raise Refusal(error.cause, f"{error.remedy} {_how_to_add(session)}") from error
                _say_how_to_go_on(scanner, session)
                raise
    if whole.report["scan_next"]:
        say(_how_to_add(session))
    deliver_whole(whole, session.scan.result_folder, out, force, no_view)


def deliver_whole(whole: "nelu3d.Whole", kept_in: Path, out: Path | None, force: bool, no_view: bool) -> None:
    saved = whole.save(out, force) if out else kept_in
    describe_whole(whole.report)
    say(f"Saved {saved}")
    if not no_view:
        show_if_possible(saved if saved.is_dir() else kept_in)


def _open_session(scanner: "nelu3d.Scanner", options: ViewOptions, labels: tuple[str, str, str]) -> "ViewSession":
    if options.add_to is not None:
        return scanner.resume_views(scanner.workspace.scan(options.add_to))
    if options.retake:
        if last := scanner.last_scan():
            return scanner.resume_views(last)
        raise Refusal("This rig has no scan yet.", "Take one with --views.")
    if options.resume:
        return scanner.resume_views()
    assert options.views is not None
    return scanner.begin_views(options.views, *labels, placements=options.placements, quick=options.quick)


def _take(scanner: "nelu3d.Scanner", session: "ViewSession", options: ViewOptions, progress: "nelu3d.Progress") -> None:
    if options.retake:
        for name in options.retake:
            session.retake(name, progress)
    elif options.add_to is not None:
        session.next_placement(options.views)
        session.capture_placement(progress)
    else:
        session.take_placements(progress)


def _how_to_add(session: "ViewSession") -> str:
    return f"To add a placement: nelu3d scan --rig {REMEDIES.rig} --add-to {quote(session.scan.name)}"


def _say_how_to_go_on(scanner: "nelu3d.Scanner", session: "ViewSession") -> None:
    if not session.views:
        return
    scan, unfinished = session.scan, scanner.unfinished_views()
    say(f"\nThe {len(session.views)} views so far are kept in {scan.views_folder}", sys.stderr)
    if unfinished and unfinished.name == scan.name:
        say(f"To go on, leave the part as it lies: nelu3d scan --rig {REMEDIES.rig} --resume", sys.stderr)
    say(f"To merge them as they are: nelu3d scans redo {quote(scan.name)}", sys.stderr)
