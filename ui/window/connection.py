"""The open rig as every page sees it: its scanner, its devices' states, and the jobs that use it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.devices import DeviceState
from nelu3d.scanner.accuracy.drift_monitor import CalibrationStatus
from nelu3d.scanner.calibrating.restore_session import RestoreSession
from nelu3d.scanner.operators import OperatorAction, Unattended
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.workspace import RigFile, Workspace
from nelu3d.ui.presenters import errands
from nelu3d.ui.presenters.readiness import Readiness
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.shell import Shell

_STATUS_EVERY_S = 60


class Hands(Unattended):
    """This operator asks the person at the window to do whatever needs hands."""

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
        self.devices, self.computing = shell.worker(), shell.worker()
        self.hands = Hands(self.devices.jobs)
        self.opened: Scanner | None = None
        self.states: list[DeviceState] = []
        self.readiness = Readiness()
        self.status: CalibrationStatus | None = None
        self.confirmation = ""  # of what has just been done
        self._status_due = 0.0
        self.connections = 0  # counts each time that the devices were connected afresh
        self.labels = {"part": "", "operator": workspace.remembered("operator"), "note": ""}  # of the next scan
        self.extrapolate = self.quick = False
        self.restoring: RestoreSession | None = None

    @property
    def scanner(self) -> Scanner:
        assert self.opened
        return self.opened

    def idle(self) -> bool:
        return not self.devices.jobs

    def ready(self) -> bool:
        return self.readiness.can_scan and self.idle()

    def last_rig(self) -> RigFile | None:
        with suppress(Refusal):
            return self.workspace.rig(self.workspace.remembered("rig"))
        return None

    def open(self, rig: RigFile, then: Callable[[], object] = lambda: None) -> None:
        """Open a rig. If it is open already, its profile is read afresh."""
        before, self.opened, self.restoring = self.opened, None, None
        self.states, self.readiness, self.status, self.confirmation = [], Readiness(), None, ""
        self.shell.dismiss()

        def work(_progress: Progress) -> Scanner:
            if before:
                before.close()
            self.workspace.remember("rig", rig.name)
            return Scanner.open(rig.name, self.workspace, operator=self.hands)

        def done(scanner: Scanner) -> None:
            self.opened = scanner
            self.refresh(then)

        self.devices.start(f"Opening {rig.name}", work, done)

    def typed_labels(self) -> dict[str, str]:
        """The operator is remembered for the next day."""
        labels = {key: typed.strip() for key, typed in self.labels.items()}
        if labels["operator"] != self.workspace.remembered("operator"):
            self.workspace.remember("operator", labels["operator"])
        return labels

    def close(self) -> None:
        self.typed_labels()
        if self.opened:
            self.opened.close()

    def refresh(self, then: Callable[[], object] = lambda: None) -> None:
        """Connect whatever is not connected, and read the calibration's state."""
        scanner = self.scanner

        def done(outcome: tuple[list[DeviceState], Readiness]) -> None:
            before, (self.states, self.readiness) = self.readiness, outcome
            self._status_due = 0.0
            self.connections += 1
            self.restoring = self.restoring if self.readiness.active == before.active else None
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
        if not self.idle():
            self._status_due = 0.0
        elif self.opened and time.monotonic() >= self._status_due:
            self._status_due = time.monotonic() + _STATUS_EVERY_S
            self.status = self.opened.standing()

    def restore(self) -> None:
        """Begin a restore or, once its instruction has been carried out, go on with it."""

        def done(session: RestoreSession) -> None:
            self.restoring, self.confirmation = None if session.done else session, session.text
            if session.done:
                self.refresh()
            elif self.scanner.bench:
                self.restore()

        if self.idle():
            self.use("Restoring", partial(errands.restore_step, self.scanner, self.restoring), done)

    def check(self) -> None:
        self.use("Checking", partial(errands.check, self.scanner), partial(setattr, self, "confirmation"))

    def capture_empty(self) -> None:
        self.use("Hold still", partial(errands.capture_empty, self.scanner), partial(setattr, self, "confirmation"))
