"""The open rig as every page sees it: its scanner, its devices' states, its live view, and the jobs that use it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from nelu3d.scanner.accuracy.drift_monitor import CalibrationStatus, ReferenceCheck
from nelu3d.scanner.operators import OperatorAction, Unattended
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.workspace import RigFile, Workspace
from nelu3d.ui.widgets.controls import Button, Picture, State
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import Element
from nelu3d.ui.widgets.parts import check, notice, primary
from nelu3d.ui.widgets.shell import Shell
from nelu3d.ui.window.guidance import Look, Readiness, Viewfinder

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.files import atomic
from nelu3d.core.progress import Progress

if TYPE_CHECKING:
    from nelu3d.drivers.devices import DeviceState

_LIVE_PAUSE_S = 0.25
_LIVE_PAUSE_WHILE_COMPUTING_S = 1.5
_STATUS_EVERY_S = 60


class Hands(Unattended):
    """Puts a hand-moved stage's requests to the person at the window."""

    def __init__(self, jobs: list[Job]) -> None:
        self.request = ""
        self.done = threading.Event()
        self._jobs = jobs

    def do(self, action: OperatorAction | str) -> bool:
        self.done.clear()
        self.request = str(action)
        try:
            while not self.done.wait(0.1):
                for job in self._jobs[:1]:
                    job.progress.check()
        finally:
            self.request = ""
        return True


class Connection:
    def __init__(self, shell: Shell, workspace: Workspace) -> None:
        self.shell, self.workspace = shell, workspace
        self.devices, self.computing, self._watching = shell.worker(), shell.worker(), shell.worker()
        self.hands = Hands(self.devices.jobs)
        self.opened: Scanner | None = None
        self.states: list[DeviceState] = []
        self.readiness = Readiness()
        self.status: CalibrationStatus | None = None
        self.confirmation = ""  # of the check that has just passed
        self._status_due = 0.0
        self.look: Look | None = None
        self._viewfinder: Viewfinder | None = None
        self._live_problem = ""
        self._looked = 0.0
        self._last_rig = workspace.home / "last-rig.txt"

    @property
    def scanner(self) -> Scanner:
        assert self.opened
        return self.opened

    @property
    def idle(self) -> bool:
        return not self.devices.jobs

    def last_rig(self) -> RigFile | None:
        with suppress(OSError, UnicodeError, Refusal):
            return self.workspace.rig(self._last_rig.read_text("utf-8"))
        return None

    def open(self, rig: RigFile, then: Callable[[], object] = lambda: None) -> None:
        """Also reads the profile of the open rig afresh."""
        before, self.opened = self.opened, None
        self.states, self.readiness, self.status, self.confirmation = [], Readiness(), None, ""
        self.shell.dismiss()

        def work(_progress: Progress) -> Scanner:
            if before:
                before.close()
            with suppress(Refusal), atomic(self._last_rig, force=True) as draft:
                draft.write_text(rig.name, "utf-8")
            return Scanner.open(rig.name, self.workspace, operator=self.hands)

        def done(scanner: Scanner) -> None:
            self.opened = scanner
            self.refresh(then)

        self.devices.start(f"Opening {rig.name}", work, done)

    def close(self) -> None:
        if self.opened:
            self.opened.close()

    def refresh(self, then: Callable[[], object] = lambda: None) -> None:
        """Connect whatever is not connected, and read the calibration's state."""
        scanner = self.scanner

        def done(outcome: "tuple[list[DeviceState], Readiness]") -> None:
            before, (self.states, self.readiness) = self.readiness, outcome
            self._status_due = 0.0
            self.restart_live_view()
            if self.readiness.can_scan and (self.readiness.active != before.active or not before.can_scan):
                self.computing.start("Loading the calibration", self.readiness.warm_engine)
            then()

        self.devices.start("Connecting", lambda _: (scanner.connect(), Readiness.of(scanner)), done)

    def use(self, title: str, work: Callable[[Progress], Any], done: Callable[[Any], object] | None = None) -> Job:
        """Run something that needs the devices. After a device's fault, their states are read again."""

        def failed(error: Exception) -> None:
            self.shell.fail(error)
            if isinstance(error, DeviceError) and not self.shell.closing:
                self.refresh()

        self.shell.dismiss()
        self.confirmation, self._status_due = "", 0.0
        return self.devices.start(title, work, done, failed)

    def keep_status(self) -> None:
        """Read whether a check is due or has failed: after each use of the devices, and as time passes."""
        if not self.idle:
            self._status_due = 0.0
        elif self.opened and time.monotonic() >= self._status_due:
            self._status_due = time.monotonic() + _STATUS_EVERY_S
            self.status = self.opened.standing()

    def check(self) -> None:
        """The quick reference check. A failure shows in the status."""
        scanner = self.scanner

        def work(progress: Progress) -> ReferenceCheck:
            scanner.simulate(OperatorAction.CLEAR_BENCH)
            try:
                return scanner.check(progress)
            finally:
                scanner.simulate(OperatorAction.PLACE_OBJECT)

        self.use("Checking", work, lambda found: setattr(self, "confirmation", found.text if found.passed else ""))

    def unready(self, go: Callable[[str], None]) -> Element | None:
        """What a page that needs a calibrated rig shows instead."""
        if not self.opened:
            return notice("No rig is open", "Choose one first.", primary("Choose a rig", partial(go, "Rig")))
        if not self.readiness.can_scan:
            why = self.readiness.problem or "The guide takes you through it, step by step."
            return notice("This rig needs a calibration", why, primary("Calibrate it", partial(go, "Calibrate")))
        return None

    def device_checks(self) -> list[Element]:
        marks = {True: State.GOOD, False: State.BAD}
        return [check(marks[state.connected], state.name.capitalize(), state.detail) for state in self.states]

    def restart_live_view(self) -> None:
        self._viewfinder = Viewfinder(self.opened) if self.opened else None
        self._live_problem, self.look, self._looked = "", None, 0.0

    def keep_looking(self, find_board: bool) -> None:
        """Called all the while by a page that shows the live view. It gives way to every other use of the devices."""
        pause_s = _LIVE_PAUSE_WHILE_COMPUTING_S if self.computing.jobs else _LIVE_PAUSE_S
        viewfinder, volume = self._viewfinder, None if find_board else self.readiness.summary
        waiting = self._watching.jobs or self._live_problem or time.monotonic() < self._looked + pause_s
        if waiting or not (viewfinder and self.opened and self.idle):
            return

        def ended(outcome: Look | Exception) -> None:
            problem = outcome.text if isinstance(outcome, Refusal) else str(outcome)
            self._looked = time.monotonic()
            if viewfinder is self._viewfinder:
                self.look, self._live_problem = (outcome, "") if isinstance(outcome, Look) else (None, problem)

        self._watching.start("Looking", lambda progress: viewfinder.look(progress, find_board, volume), ended, ended)

    def live_view(self) -> Element:
        if self._live_problem:
            return notice("No picture", self._live_problem, Button("Try again", self.refresh, enabled=self.idle))
        return Picture(self.look.picture, grow=1) if self.look else notice("", "Waiting for the camera…")
