"""The step that finds the camera's intrinsics."""

from pathlib import Path

from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.calibrating.views import FEWEST_VIEWS, ViewStatus
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, State, Text
from nelu3d.ui.widgets.layout import Column, Element, Row
from nelu3d.ui.widgets.parts import check, primary, remark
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
        self._needed, self._taking, self._judged = True, False, self.rig.look
        self.rig.use("Reading the views", lambda _: self._read(self.guide.session.views()), self._taken)

    @property
    def passed(self) -> bool:
        return not self._needed

    def _read(self, status: ViewStatus) -> tuple[ViewStatus, bool]:
        return status, not status.enough and self.guide.session.needs_views

    def _taken(self, outcome: tuple[ViewStatus, bool]) -> None:
        self._status, self._needed = outcome

    def tick(self) -> None:
        look = self.rig.look
        if self._taking and self._needed and self.rig.idle and look and look is not self._judged:
            self._judged = look
            if look.board_is_still or self.scanner.bench:
                self.space()
        super().tick()

    def space(self) -> None:
        def work(progress: Progress) -> tuple[ViewStatus, bool]:
            try:
                self.scanner.simulate(OperatorAction.HOLD_BOARD)
                return self._read(self.guide.session.add_view(progress))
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

        self.rig.shell.browse("Intrinsics from OpenCV or ROS", Path.home(), chosen, (".json", ".yml", ".yaml", ".xml"))

    def _forget_file(self) -> None:
        def work(_progress: Progress) -> None:
            self.scanner.edit_profile({"sweep.intrinsics": None})
            self.guide.begun = self.scanner.begin_calibration()

        self.rig.use("Starting", work, lambda _: self.enter())

    def controls(self) -> list[Element | None]:
        if not (status := self._status):
            return []
        if self.passed and not status.enough:
            known = check(
                State.GOOD, "The intrinsics are known from a file", str(self.scanner.profile.sweep.intrinsics or "")
            )
            instead = Button("Take views instead", self._forget_file, enabled=self.rig.idle)
            return [known, remark("The file holds only while the lens is not touched."), instead]
        fills = {True: theme.GOOD, False: theme.RAISED}
        cells = [
            Row([Row([], fill=fills[bool(seen)], radius=4, grow=1) for seen in row], gap=3, grow=1)
            for row in status.covered
        ]
        legend = remark(
            "Green parts of the picture have held the board's squares. Bring them to the grey ones.", grow=1
        )
        counted = (
            f"{status.count} views"
            if status.count >= FEWEST_VIEWS
            else f"{status.count} of at least {FEWEST_VIEWS} views"
        )
        start = primary("Start taking views", lambda: setattr(self, "_taking", True))
        stop = Button("Stop taking views", lambda: setattr(self, "_taking", False))
        return [
            Row([Column(cells, gap=3, width=140, height=105), legend], gap=14),
            check(State.GOOD if self.passed else State.WAITING, counted, status.rejected),
            None if self.passed else Text(status.advice, theme.Type.STRONG),
            None if self.passed else stop if self._taking else start,
            None if self.passed else Button("Use a file of intrinsics…", self._choose_file, enabled=self.rig.idle),
        ]
