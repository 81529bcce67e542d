"""The step that finds the camera's intrinsics."""

from pathlib import Path

from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.calibrating.views import FEWEST_VIEWS, ViewStatus
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.qt.binding import Children, Swap
from nelu3d.ui.qt.painted import Picture, cells
from nelu3d.ui.qt.parts import button, check, primary, remark, row, strong
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.calibrate.step import Step

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress


class Intrinsics(Step):
    name = "Intrinsics"
    title = "Measure the camera's intrinsics"
    instruction = f"{OperatorAction.HOLD_BOARD} A view is taken each time that it comes to rest, or with the space bar."
    simulated = "the board is held for you."

    def enter(self) -> None:
        self._status: ViewStatus | None = None
        self._needed, self._taking, self._judged = True, False, self.live.look
        self.rig.use("Reading the views", lambda _: self._read(self.guide.sweep.views()), self._taken)

    def passed(self) -> bool:
        return not self._needed

    def _read(self, status: ViewStatus) -> tuple[ViewStatus, bool]:
        return status, not status.enough and self.guide.sweep.needs_views

    def _taken(self, outcome: tuple[ViewStatus, bool]) -> None:
        self._status, self._needed = outcome

    def tick(self) -> None:
        look = self.live.look
        if self._taking and self._needed and self.rig.idle and look and look is not self._judged:
            self._judged = look
            if look.board_is_still or self.scanner.bench:
                self.space()
        super().tick()

    def space(self) -> None:
        def work(progress: Progress) -> tuple[ViewStatus, bool]:
            try:
                self.scanner.simulate(OperatorAction.HOLD_BOARD)
                return self._read(self.guide.sweep.add_view(progress))
            except Exception:
                self._taking = False
                raise

        self.rig.use("Taking a view", work, self._taken)

    def _choose_file(self) -> None:
        def work(path: Path) -> SweepSession:
            self.scanner.edit_profile({"sweep.intrinsics": str(path)})
            try:
                return self.scanner.begin_calibration(resume=True)
            except Refusal:
                self.scanner.edit_profile({"sweep.intrinsics": None})
                raise

        def chosen(path: Path) -> None:
            self.rig.use("Reading the file", lambda _: work(path), lambda _: self.enter())

        self.rig.shell.browse("Intrinsics from OpenCV or ROS", chosen, (".json", ".yml", ".yaml", ".xml"))

    def _forget_file(self) -> None:
        def work(_progress: Progress) -> None:
            self.scanner.edit_profile({"sweep.intrinsics": None})
            self.guide.begin()

        self.rig.use("Starting", work, lambda _: self.enter())

    def _toggle(self) -> None:
        self._taking = not self._taking

    def controls(self) -> Children:
        return [Swap(lambda: self._status and [self._status.count, self._status.rejected, self._needed], self._report)]

    def _report(self, _state: object) -> Children:
        status = self._status
        assert status
        if self.passed() and not status.enough:
            yield check(
                State.GOOD, "The intrinsics are known from a file", str(self.scanner.profile.sweep.intrinsics or "")
            )
            yield remark("The file holds only while the lens is not touched.")
            yield button("Take views instead", self._forget_file, enabled=self.idle)
            return
        legend = "Green parts of the picture have held the board's squares. Bring them to the grey ones."
        yield row([Picture(cells(status.covered), width=140, minimumHeight=105), remark(legend, grow=1)], gap=14)
        counted = f"{status.count}{f' of at least {FEWEST_VIEWS}' * (status.count < FEWEST_VIEWS)} views"
        yield check(State.of(self.passed()), counted, status.rejected)
        if not self.passed():
            yield strong(status.advice)
            yield primary(lambda: "Stop taking views" if self._taking else "Start taking views", self._toggle)
            yield button("Use a file of intrinsics…", self._choose_file, enabled=self.idle)
