"""What the steps of the guide share."""

from collections.abc import Callable

from nelu3d.scanner.accuracy.drift_monitor import ReferenceState
from nelu3d.scanner.calibrating.session import CalibrationSession
from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.scanner import Scanner
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.labels import caption
from nelu3d.ui.qt.layouts import Children
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.live_panel import LivePanel


class Guide:
    def __init__(self, rig: Connection, live: LivePanel, finished: Callable[[], None]) -> None:
        self.rig, self.live, self.scanner, self._finished = rig, live, rig.scanner, finished
        self.steps: list[Step] = []
        self.has_stage, self.index = self.scanner.profile.has_stage, 0
        self.begun: CalibrationSession | None = None
        self.reference: ReferenceState | None = None
        self.training: Job | None = None

    @property
    def step(self) -> "Step":
        return self.steps[self.index]

    @property
    def session(self) -> CalibrationSession:
        assert self.begun
        return self.begun

    @property
    def sweep(self) -> SweepSession:
        assert isinstance(self.begun, SweepSession)
        return self.begun

    def begin(self, resume: bool = False) -> None:
        self.begun = self.scanner.begin_calibration(resume) if self.has_stage else self.scanner.begin_poses(resume)

    @property
    def busy(self) -> bool:
        return not self.rig.idle() or self.training in self.rig.computing.jobs

    def suits(self, scanner: Scanner | None) -> bool:
        return scanner is self.scanner and self.scanner.profile.has_stage == self.has_stage

    def turn(self, steps: int) -> None:
        self.index += steps
        self.rig.shell.dismiss()
        self.step.enter()

    def skip_to(self, name: str) -> None:
        self.turn([step.name for step in self.steps].index(name) - self.index)

    def finish(self) -> None:
        """If the board hid the background, one more pose of it must tie the empty scene to the calibration."""

        def finished() -> None:
            self._finished()
            if self.reference and not (self.reference.tied or self.reference.needs_card):
                self.rig.restore()

        self.rig.use("Finishing", lambda _: self.session.finish(), lambda _: self.rig.refresh(finished))


class Step:
    name: str  # in the list of steps
    title: str
    instruction: str
    simulated = ""  # what a virtual rig does by itself
    shows_progress = False
    settled = False  # there is no step to go back to

    def __init__(self, guide: Guide) -> None:
        self.guide, self.rig, self.live, self.scanner = guide, guide.rig, guide.live, guide.scanner
        self.idle = guide.rig.idle

    def passed(self) -> bool:
        return True

    def enter(self) -> None:
        pass

    def leave(self) -> None:
        self.guide.turn(1)

    def tick(self) -> None:
        self.live.keep_looking(find_board=True)

    def space(self) -> None:
        pass

    def stage(self) -> Children:
        """Build the middle of the page."""
        return [self.live.view(), caption("Live view. Green dots are the board's corners, and red is overexposed.")]

    def controls(self) -> Children:
        raise NotImplementedError

    def simulate(self, action: OperatorAction) -> None:
        self.rig.use("Simulating", lambda _: self.scanner.simulate(action), lambda _: self.live.restart())
