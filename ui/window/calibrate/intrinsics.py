"""The step that finds the camera's intrinsics."""

from functools import partial
from pathlib import Path

from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.calibrating.views import MIN_VIEWS, ViewStatus
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.presenters import errands
from nelu3d.ui.qt.binding import Children, Swap
from nelu3d.ui.qt.inputs import button, primary
from nelu3d.ui.qt.labels import check, remark, strong
from nelu3d.ui.qt.layouts import row
from nelu3d.ui.qt.painted import Picture, cells
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.calibrate.step import Step

_FILES = ".json", ".yml", ".yaml", ".xml"


class Intrinsics(Step):
    name = "Intrinsics"
    title = "Measure the camera's intrinsics"
    instruction = f"{OperatorAction.HOLD_BOARD} A view is taken each time that it comes to rest, or with the space bar."
    simulated = "the board is held for you."

    def enter(self) -> None:
        self._status: ViewStatus | None = None
        self._needed, self._taking, self._viewed, self._judged = True, False, True, self.live.look
        self.rig.use("Reading the views", lambda _: self._read(self.guide.sweep.views()), self._taken)

    def passed(self) -> bool:
        return not self._needed

    def _read(self, status: ViewStatus) -> tuple[ViewStatus, bool]:
        return status, not status.enough and self.guide.sweep.needs_views

    def _taken(self, outcome: tuple[ViewStatus, bool]) -> None:
        (self._status, self._needed), self._viewed = outcome, True

    def tick(self) -> None:
        look = self.live.look
        self._taking &= self._viewed or not self.idle()  # a view that fails stops the taking
        if self._taking and self._needed and self.idle() and look and look is not self._judged:
            self._judged = look
            if look.board_is_still or self.scanner.bench:
                self.space()
        super().tick()

    def space(self) -> None:
        self._viewed = False
        take = partial(errands.take_view, self.scanner, self.guide.sweep)
        self.rig.use("Taking a view", lambda progress: self._read(take(progress)), self._taken)

    def _use_file(self, path: Path | None) -> None:
        def done(session: SweepSession) -> None:
            self.guide.begun = session
            self.enter()

        self.rig.use("Starting", lambda _: errands.use_intrinsics(self.scanner, path), done)

    def _toggle(self) -> None:
        self._taking, self._viewed = not self._taking, True

    def controls(self) -> Children:
        return [Swap(lambda: self._status and [self._status.count, self._status.rejected, self._needed], self._report)]

    def _report(self, _state: object) -> Children:
        status = self._status
        assert status
        if self.passed() and not status.enough:
            yield check(
                State.GOOD, "The intrinsics are known from a file", f"{self.scanner.profile.sweep.intrinsics or ''}"
            )
            yield remark("The file holds only while the lens is not touched.")
            yield button("Take views instead", partial(self._use_file, None), enabled=self.idle)
            return
        legend = "Green parts of the picture have held the board's squares. Bring them to the grey ones."
        yield row([Picture(cells(status.covered), width=140, minimumHeight=105), remark(legend, grow=1)], gap=14)
        counted = f"{status.count}{f' of at least {MIN_VIEWS}' * (status.count < MIN_VIEWS)} views"
        yield check(State.of(self.passed()), counted, status.rejected)
        if not self.passed():
            yield strong(status.advice)
            yield primary(lambda: "Stop taking views" if self._taking else "Start taking views", self._toggle)
            ask = partial(self.rig.shell.browse, "Intrinsics from OpenCV or ROS", self._use_file, _FILES)
            yield button("Use a file of intrinsics…", ask, self.idle)
