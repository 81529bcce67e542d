"""Commands that prove a rig's accuracy."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import nelu3d
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.outputs import PDF, require_free
from nelu3d.ui.cli.console import SIMULATED, say, shown_progress, table
from nelu3d.ui.cli.options import Device, Force, Rig, number
from nelu3d.ui.cli.remedies import REMEDIES

FAILED = 3


def verify(
    rig: Rig,
    artefact: Annotated[
        str | None,
        Option(
            help="board, flat, sphere or ball-bar. Left out, the best that the profile gives a size for.",
            metavar="NAME",
        ),
    ] = None,
    diameter_mm: Annotated[float | None, number("The certified diameter of the sphere or the balls.")] = None,
    spacing_mm: Annotated[float | None, number("The certified distance between the balls' centres.")] = None,
    operator: Annotated[str, Option(help="Who is checking.")] = "",
    serial: Annotated[str, Option(help="The artefact's serial number, for the report.")] = "",
    out: Annotated[Path | None, Option(help="Also write the report here.", metavar="PDF")] = None,
    trend: Annotated[bool, Option("--trend", help="Only list this rig's earlier checks.")] = False,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Scan an artefact of known shape, and pass or fail the rig."""
    if trend:
        _list_trend(rig)
        return
    if out:
        if out.suffix.lower() != ".pdf":
            raise Refusal(f"The report is one PDF file, which {out} is not.", "Choose a name such as report.pdf.")
        require_free(out, force, PDF)
    with nelu3d.Scanner.open(rig) as scanner, shown_progress() as progress:
        verification = scanner.verify(
            artefact,
            diameter_mm=diameter_mm,
            spacing_mm=spacing_mm,
            operator=operator,
            serial=serial,
            progress=progress,
            device=device,
        )
    if out:
        with atomic(out, force, PDF) as draft:
            shutil.copyfile(verification.report, draft)
    _conclude(verification, out)


def offer_verifying(scanner: "nelu3d.Scanner", ask: bool, device: str) -> None:
    """End a calibration by offering to verify it."""
    artefact, command = scanner.best_artefact(), f"nelu3d verify --rig {REMEDIES.rig}"
    why = "The scale is proven only by measuring an artefact of known size."
    if artefact == "board":
        say(f"{why} With a ball bar, run: {command} --diameter-mm BALL --spacing-mm BAR")
    elif ask and scanner.operator.agree(f"{why} Verify with the {artefact} now?"):
        if scanner.have_done(artefact.instruction):
            try:
                with shown_progress() as progress:
                    verification = scanner.verify(artefact, progress=progress, device=device)
            except Refusal as refusal:
                raise refusal.within("The calibration is saved, but not verified.", f"Then run: {command}") from refusal
            _conclude(verification, None)
    else:
        later = f"With the {artefact} in the volume, run: {command}"
        say(later if ask else f"{why} {later}")


def check(rig: Rig) -> None:
    """Compare the empty bench with the stored one, to see whether the projector has moved."""
    with nelu3d.Scanner.open(rig) as scanner, shown_progress() as progress:
        scanner.simulate(nelu3d.OperatorAction.CLEAR_BENCH)
        found, status = scanner.check(progress), scanner.standing()
    _end(found.passed, REMEDIES.offering(found.text, status.actions if status and not found.passed else ()))


def restore(rig: Rig) -> None:
    """After a bump, find the projector again from a pose or two of the board."""
    from nelu3d.ui.cli.terminal import QuietingTerminal

    with nelu3d.Scanner.open(rig, operator=QuietingTerminal()) as scanner, shown_progress() as progress:
        outcome = scanner.restore(progress)
    say(outcome)


def _conclude(verification: "nelu3d.Verification", out: Path | None) -> None:
    rows = [
        ("ok" if figure.passed else "FAIL", figure.name, f"{figure.value_mm:.3f} mm", f"limit {figure.limit_mm:.3f} mm")
        for figure in verification.record.figures
    ]
    table(rows)
    if verification.record.simulated:
        say(SIMULATED)
    say(f"Saved {out or verification.report}")
    _end(verification.passed, verification.advice)


def _end(passed: bool, text: str) -> None:
    say(f"{'PASS' if passed else 'FAIL'}. {text}")
    if not passed:
        raise Exit(FAILED)


def _list_trend(rig: str) -> None:
    rows = [
        (
            f"{record.time:%Y-%m-%d %H:%M}",
            "PASS" if record.passed else "FAIL",
            record.artefact,
            record.calibration,
            ", ".join(f"{figure.name.lower()} {figure.value_mm:.3f}" for figure in record.figures),
        )
        for record in (each.record for each in nelu3d.Workspace().verifications(rig))
    ]
    if rows:
        table([("TIME", "VERDICT", "ARTEFACT", "CALIBRATION", "MILLIMETRES"), *rows])
    else:
        say("This rig has not been verified yet.")
