"""Tests of a rig, each with its fix. A fault never hides the next one, and nothing moves."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.limits import require_disk
from nelu3d.core.progress import Progress
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.setup.light_tests import light_tests_for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    text: str  # what was measured; for a fault, also what to do
    actions: tuple[Action, ...] = ()


def examine(scanner: Scanner, progress: Progress | None = None) -> list[Finding]:
    """Something pale and matt, such as the board, should stand still in the volume."""
    progress = progress or Progress()
    findings = [Finding(state.name.capitalize(), state.connected, state.detail) for state in scanner.connect()]
    can_look = findings[0].ok and findings[1].ok
    if scanner.profile.turntable:
        findings += [Finding("Turntable", state.connected, state.detail) for state in scanner.connect(["turntable"])]

    def run(subject: str, test: Callable[[], str]) -> bool:
        try:
            findings.append(Finding(subject, True, test()))
        except Refusal as refusal:
            findings.append(Finding(subject, False, refusal.text, refusal.actions))
        log.info("%s", findings[-1])
        return findings[-1].ok

    run("Workspace", lambda: _room(scanner))
    if can_look:
        with scanner.guard.using(progress):
            light = light_tests_for(scanner.photographer, progress)
            if run("Light", light.is_seen):
                tests = light.tests()
                for subject in progress.track("Testing the light", list(tests)):
                    run(subject, tests[subject])
            if scanner.calibrations.active():
                run("Calibration", lambda: _calibration(scanner))
            else:
                findings.append(Finding("Calibration", True, "None yet.", (Action.calibrate,)))
    return findings


def _room(scanner: Scanner) -> str:
    require_disk(scanner.workspace.home, 500e6, "A calibration with a few scans")
    return str(scanner.workspace.home)


def _calibration(scanner: Scanner) -> str:
    kept = scanner.usable_calibration()
    return f"{kept.age_days:.0f} days old, validation error {kept.summary.repeatability_mm:.3f} mm"
