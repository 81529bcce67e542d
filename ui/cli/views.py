"""Scanning a whole object: what `nelu3d scan` does with --views, and mending a scan's views afterwards."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nelu3d.core.errors import Action, Cancelled, Refusal
from nelu3d.ui.cli.console import say, show_if_possible, shown_progress
from nelu3d.ui.cli.merging import describe_whole
from nelu3d.ui.cli.remedies import REMEDIES, quoted

if TYPE_CHECKING:
    from nelu3d import Scanner
    from nelu3d.core.progress import Progress
    from nelu3d.core.whole import Whole
    from nelu3d.scanner.turning.session import ViewSession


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
    from nelu3d import Scanner
    from nelu3d.core.whole import WHOLE
    from nelu3d.reconstruction.compute.devices import require_device
    from nelu3d.scanner.offline import require_result_free
    from nelu3d.scanner.turning.guided import merge_placements
    from nelu3d.ui.cli.terminal import QuietingTerminal

    require_device(device)
    if out:
        require_result_free(out, force, WHOLE)
    with Scanner.open(rig) as scanner:
        if not scanner.profile.virtual:
            scanner.operator = QuietingTerminal()
        with _session(scanner, options, labels) as session:
            try:
                with shown_progress() as progress:
                    _take(scanner, session, options, progress)
                    say(f"The {len(session.views)} views are in {session.scan.views_folder}")
                    whole = merge_placements(scanner, session, progress, device)
            except (Refusal, Cancelled, KeyboardInterrupt) as error:
                if isinstance(error, Refusal) and error.action is Action.add_placement:
                    raise Refusal(error.cause, f"{error.remedy} {_how_to_add(session)}") from error
                _say_how_to_go_on(scanner, session)
                raise
    if whole.report["scan_next"]:
        say(_how_to_add(session))
    deliver_whole(whole, session.scan.result_folder, out, force, no_view)


def deliver_whole(whole: "Whole", kept_in: Path, out: Path | None, force: bool, no_view: bool) -> None:
    saved = whole.save(out, force) if out else kept_in
    describe_whole(whole.report)
    say(f"Saved {saved}")
    if not no_view:
        show_if_possible(saved if saved.is_dir() else kept_in)


def _session(scanner: "Scanner", options: ViewOptions, labels: tuple[str, str, str]) -> "ViewSession":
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


def _take(scanner: "Scanner", session: "ViewSession", options: ViewOptions, progress: "Progress") -> None:
    from nelu3d.scanner.turning.guided import take_placements

    if options.retake:
        for name in options.retake:
            session.retake(name, progress)
    elif options.add_to is not None:
        session.next_placement(options.views)
        session.capture_placement(progress)
    else:
        take_placements(scanner, session, progress)


def _how_to_add(session: "ViewSession") -> str:
    return f"To add a placement: nelu3d scan --rig {REMEDIES.rig} --add-to {quoted(session.scan.name)}"


def _say_how_to_go_on(scanner: "Scanner", session: "ViewSession") -> None:
    if not session.views:
        return
    scan, unfinished = session.scan, scanner.unfinished_views()
    say(f"\nThe {len(session.views)} views so far are kept in {scan.views_folder}", sys.stderr)
    if unfinished and unfinished.name == scan.name:
        say(f"To go on, leave the part as it lies: nelu3d scan --rig {REMEDIES.rig} --resume", sys.stderr)
    say(f"To merge them as they are: nelu3d scans redo {quoted(scan.name)}", sys.stderr)
