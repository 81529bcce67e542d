"""What the steps of the guide share."""

from collections.abc import Callable

from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.viewer.scene import Scene
from nelu3d.ui.widgets.controls import State
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import Element
from nelu3d.ui.widgets.parts import check, remark
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.guidance import Check


class Guide:
    def __init__(
        self, rig: Connection, scene: Scene, restart: Callable[[], None], finished: Callable[[], None]
    ) -> None:
        self.rig, self.scanner, self.scene = rig, rig.scanner, scene
        self.restart, self._finished = restart, finished
        self.steps: list[Step] = []
        self.index = 0
        self.begun: SweepSession | None = None
        self.training: Job | None = None

    @property
    def step(self) -> "Step":
        return self.steps[self.index]

    @property
    def session(self) -> SweepSession:
        assert self.begun
        return self.begun

    @property
    def busy(self) -> bool:
        return not self.rig.idle or self.training in self.rig.computing.jobs

    def turn(self, steps: int) -> None:
        self.index += steps
        self.rig.shell.dismiss()
        self.step.enter()

    def skip_to(self, name: str) -> None:
        self.turn([step.name for step in self.steps].index(name) - self.index)

    def finish(self) -> None:
        self.rig.use("Finishing", lambda _: self.session.finish(), lambda _: self.rig.refresh(self._finished))


class Step:
    name: str  # in the list of steps
    title: str
    instruction: str
    simulated = ""  # what a virtual rig does by itself
    shows_progress = False
    settled = False  # there is no step to go back to

    def __init__(self, guide: Guide) -> None:
        self.guide, self.rig, self.scanner = guide, guide.rig, guide.scanner

    @property
    def passed(self) -> bool:
        raise NotImplementedError

    @property
    def can_go_back(self) -> bool:
        return not self.settled

    def enter(self) -> None:
        pass

    def leave(self) -> None:
        self.guide.turn(1)

    def tick(self) -> None:
        self.rig.keep_looking(find_board=True)

    def space(self) -> None:
        pass

    def stage(self) -> list[Element | None]:
        """The middle of the page."""
        return [
            self.rig.live_view(),
            remark("Live view. Green dots are the board's corners, and red is overexposed.", align=0.5),
        ]

    def controls(self) -> list[Element | None]:
        raise NotImplementedError

    def simulate(self, action: OperatorAction) -> None:
        self.rig.use("Simulating", lambda _: self.scanner.simulate(action), lambda _: self.rig.restart_live_view())


def shown(item: Check, failing: State = State.WAITING) -> Element:
    return check(State.GOOD if item.ok else failing, item.text, item.advice)
