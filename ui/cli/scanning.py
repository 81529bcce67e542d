"""Commands that use a rig's devices."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

import nelu3d
from nelu3d.core.errors import Action, Cancelled, Refusal
from nelu3d.reconstruction.settings import Method
from nelu3d.ui.cli import recordings
from nelu3d.ui.cli.accuracy import offer_verifying
from nelu3d.ui.cli.console import (
    describe_calibration,
    describe_result,
    how_to_measure,
    say,
    show_if_possible,
    shown_progress,
    table,
)
from nelu3d.ui.cli.options import Device, Extrapolate, Force, MethodName, NoView, Rig, number
from nelu3d.ui.cli.remedies import REMEDIES, Offers, quote
from nelu3d.ui.cli.whole_objects import ViewOptions, describe_whole, scan_whole

ResultFolder = Annotated[Path | None, Option("--out", help="Also write the result here.", metavar="RESULT")]


def demo(
    out: Annotated[
        Path | None, Option(help="Where to write the result. By default, in the workspace.", metavar="DIR")
    ] = None,
    no_view: NoView = False,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Calibrate and scan a whole object on a virtual rig, with no hardware."""
    from nelu3d.core.whole import WHOLE
    from nelu3d.scanner.offline import require_result_free

    out, force = (out, force) if out else (nelu3d.Workspace().home / "demo-pawn", True)
    require_result_free(out, force, WHOLE)

    from nelu3d.reconstruction.compute.precompiling import compile_in_background
    from nelu3d.scanner.setup.demo import run_demo

    compile_in_background()
    say("Calibrating a virtual DLP rig, and scanning a whole chess pawn.")
    with tempfile.TemporaryDirectory(prefix="nelu3d-demo-") as home, shown_progress() as progress:
        summary, whole, accuracy = run_demo(Path(home), progress, device)
    whole.save(out, force)
    describe_calibration(summary)
    describe_whole(whole.report)
    say(f"Against the known shape: mean error {accuracy.mean_mm:.3f} mm, median {accuracy.median_mm:.3f} mm.")
    say(f"Saved {out}")
    if not no_view:
        show_if_possible(out)


def calibrate(
    rig: Rig,
    yes: Annotated[bool, Option("--yes", "-y", help="The board is mounted, and the stage may move.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with a calibration that was interrupted.")] = False,
    empty_only: Annotated[bool, Option("--empty-only", help="Only capture the empty scene again.")] = False,
    device: Device = "auto",
) -> None:
    """Photograph the board through the volume, on the stage or propped by hand, and fit it."""
    from nelu3d.reconstruction.compute.precompiling import compile_in_background
    from nelu3d.ui.cli.terminal import QuietingTerminal

    with nelu3d.Scanner.open(rig, operator=QuietingTerminal(yes)) as scanner:
        compile_in_background()
        if empty_only:
            scanner.usable_calibration()
            if not (
                scanner.simulate(nelu3d.OperatorAction.CLEAR_BENCH)
                or yes
                or scanner.have_done(nelu3d.OperatorAction.CLEAR_BENCH)
            ):
                raise Refusal("Nobody confirmed that the bench is empty.", "Clear it, and pass --yes.")
            with shown_progress() as progress:
                scanner.capture_empty(progress)
            say("The empty scene is saved.")
            return
        board = scanner.profile.printed_board
        if not (scanner.bench or board.measured_width_mm or board.measured_height_mm):
            say(f"Warning: the board has not been measured. {how_to_measure(board, rig)}")
        if passed_over := None if resume else scanner.calibrations.unfinished():
            say("The last calibration was not finished. This starts a new one; --resume would go on with that one.")
        try:
            with shown_progress() as progress:
                summary = scanner.calibrate(resume, progress, device)
        except (Refusal, Cancelled, KeyboardInterrupt):
            if (kept := scanner.calibrations.unfinished()) and kept != passed_over and kept.sweep_folder.exists():
                print(
                    f"\nThe frames so far are kept in {kept.sweep_folder}\n"
                    f"To go on: nelu3d calibrate --rig {REMEDIES.rig} --resume",
                    file=sys.stderr,
                )
            raise
        describe_calibration(summary)
        kept = scanner.usable_calibration()
        say(f"Saved {kept.file}")
        if not kept.empty_folder.exists():
            say(REMEDIES.offering("It has no empty scene.", [Action.capture_empty]))
        elif (status := scanner.standing()) and (said := status.failure or status.reminder):
            say(REMEDIES.offering(said, status.actions))
        offer_verifying(scanner, not yes, device)
        say(f"Next: nelu3d scan --rig {REMEDIES.rig}")


def scan(
    rig: Rig,
    out: ResultFolder = None,
    part: Annotated[str, Option(help="The object's name, to find the scan by.")] = "",
    operator: Annotated[str, Option(help="Who is scanning.")] = "",
    note: Annotated[str, Option(help="Anything else worth keeping with the scan.")] = "",
    views: Annotated[int | None, Option(help="Scan the whole object, in this many views of each placement.")] = None,
    quick: Annotated[bool, Option("--quick", help="Take only three patterns. Small defects may not show.")] = False,
    placements: Annotated[int | None, Option(help="In how many ways it is laid down. Left out, you are asked.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a whole object that was interrupted.")] = False,
    add_to: Annotated[
        str | None, Option(help="Add a placement, as the part now lies, to this whole object.", metavar="SCAN")
    ] = None,
    retake: Annotated[
        list[str] | None, Option(help="Take a view of the last whole object again. It may be repeated.", metavar="VIEW")
    ] = None,
    frames: Annotated[int | None, Option(help="Record a burst of this many, with the analog projector.")] = None,
    rate_hz: Annotated[float | None, number("The burst's frames a second. Left out, up to 200.")] = None,
    method: MethodName = Method.sdf,
    extrapolate: Extrapolate = False,
    no_view: NoView = False,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Photograph an object, and make its mesh."""
    from nelu3d.scanner.offline import require_result_free

    if rate_hz is not None and frames is None:
        raise Refusal("Only a burst has a rate.", "Give --frames too, or leave out --rate-hz.")
    whole = ViewOptions(views, placements, resume, add_to, retake or [], quick)
    whole.require_consistent()
    if whole.asked:
        if frames is not None or extrapolate or method not in (Method.refined, Method.sdf):
            raise Refusal("--frames, --method and --extrapolate are not for a whole object.", "Leave them out.")
        scan_whole(rig, whole, (part, operator, note), out, force, no_view, device)
        return
    if out and frames is None:
        require_result_free(out, force)
    if frames is not None:
        with nelu3d.Scanner.open(rig) as scanner, shown_progress() as progress:
            folder = scanner.burst(frames, part, operator, note, rate_hz=rate_hz, progress=progress)
            calibration, status = scanner.usable_calibration().file, scanner.standing()
        say(f"Saved {frames:,} frames in {folder}")
        if status and status.reminder:
            say(f"Warning: {REMEDIES.offering(status.reminder, status.actions)}")
        if out:
            recordings.reconstruct(folder, calibration, out, method, extrapolate, force=force, device=device)
        else:
            say(f'Next: nelu3d reconstruct "{folder}" --calibration "{calibration}" --out RESULTS')
        return
    with nelu3d.Scanner.open(rig) as scanner:
        with shown_progress() as progress:
            saved = scanner.capture(part, operator, note, progress, quick=quick)
        say(f"The object may be moved. Its frames are in {saved.frames_folder}")
        try:
            with shown_progress() as progress:
                result = saved.reconstruct(method, progress, device=device, extrapolate=extrapolate)
        except (Refusal, Cancelled, KeyboardInterrupt):
            print(f"\nThe frames are kept. To try them again: nelu3d scans redo {quote(saved.name)}", file=sys.stderr)
            raise
        status = scanner.standing()
    deliver(result, saved.result_folder, out, force, no_view, {status.reminder: status.actions} if status else None)


def deliver(
    result: "nelu3d.Result", kept_in: Path, out: Path | None, force: bool, no_view: bool, offers: Offers | None = None
) -> None:
    folder = result.save(out, force) if out else kept_in
    describe_result(result.report, offers)
    say(f"Saved {folder}")
    if not no_view:
        show_if_possible(folder)


def doctor(
    rig: Annotated[
        str | None,
        Option("--rig", help="Left out, only list what is plugged in.", metavar="RIG", callback=REMEDIES.note_rig),
    ] = None,
) -> None:
    """Test a rig, and list every problem with its fix. Nothing moves."""
    if rig is None:
        _list_hardware()
        return

    from nelu3d.scanner.setup.doctor import examine

    with nelu3d.Scanner.open(rig) as scanner, shown_progress() as progress:
        if not scanner.simulate(nelu3d.OperatorAction.SHOW_BOARD):
            say(nelu3d.OperatorAction.SHOW_BOARD)
        findings = examine(scanner, progress)
    table(
        [("ok" if each.ok else "FAULT", each.subject, REMEDIES.offering(each.text, each.actions)) for each in findings]
    )
    if faults := [finding.subject.lower() for finding in findings if not finding.ok]:
        raise Refusal(f"The rig is not ready ({', '.join(faults)}).", "Fix each fault above, and run doctor again.")


def _list_hardware() -> None:
    from nelu3d.scanner.setup import hardware

    rows = [("Workspace", str(nelu3d.Workspace().home))]
    for kind, found in (("Camera", hardware.cameras()), ("Monitor", hardware.monitors()), ("Port", hardware.ports())):
        rows += [(kind, text) for text in found.devices or [found.problem]]
    table(rows)
    say("To test a rig: nelu3d doctor --rig RIG")
