"""The step in which the board is propped by hand, on a rig that has no stage."""

from functools import lru_cache, partial

import numpy as np
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.calibrating.pose_session import PoseSession, PoseStatus
from nelu3d.scanner.guidance.viewfinder import outlined
from nelu3d.ui.qt.binding import Children, Swap
from nelu3d.ui.qt.painted import Picture, cells
from nelu3d.ui.qt.parts import button, check, column, primary, row, strong
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.calibrate.step import Step, caption

from nelu3d.core.progress import Progress

_outlined = lru_cache(maxsize=1)(lambda view, status: outlined(view, status.target.outline_px))


class Poses(Step):
    name = "Poses"
    title = "Prop the board"
    instruction = (
        "Prop the board so that it fills the amber outline, and let go. It is photographed once it stands still, and "
        "the outline then moves on. Near enough is good enough."
    )
    simulated = "the board is propped for you."

    def enter(self) -> None:
        assert isinstance(self.guide.session, PoseSession)
        self._session, self._warm = self.guide.session, False
        self._status = self._session.poses()
        self._view: LiveView | None = None

    def passed(self) -> bool:
        return self._status.enough

    def tick(self) -> None:
        self.settled = bool(self._status.count)
        if self.rig.idle:
            self._view = self.live.look.view if self.live.look else None
        super().tick()

    def space(self) -> None:
        self.rig.use("Taking a pose", partial(self._take, wait=False))

    def _take(self, progress: Progress, wait: bool = True) -> None:
        wait &= not self.live.on_request
        if not self._warm:
            self.scanner.simulate(self._status.target.placement)
            self.scanner.warm_up(progress)
            self._warm = True
        while True:
            self.scanner.simulate(self._status.target.placement)
            if wait and not self._session.wait_for_pose(progress, on_view=partial(setattr, self, "_view")):
                return
            self._status = self._session.add_pose(progress)
            if self._status.enough or not wait:
                return

    def _picture(self) -> np.ndarray | None:
        return _outlined(self._view, self._status) if self._view else None

    def stage(self) -> Children:
        def maps(status: PoseStatus) -> Children:
            coverage = status.coverage
            layers = zip(coverage.shares.items(), coverage.covered, coverage.wanted, strict=True)
            pairs = [
                [Picture(cells(*cell), grow=1), caption(f"{name.title()}: {share:.0%}")]
                for (name, share), *cell in layers
            ]
            return [row([column(pair, gap=2, grow=1) for pair in pairs], grow=1)]

        yield self.live.view(visible=lambda: not self._view)
        yield Picture(self._picture, grow=1, visible=lambda: self._view)
        yield Swap(lambda: self._status, maps, minimumHeight=120)
        yield caption(
            "The camera's picture at three depths. The board has been in the green cells, and is wanted in the grey."
        )

    def controls(self) -> Children:
        def counted() -> str:
            return f"{self._status.count} pose{'s' * (self._status.count != 1)}{', which is enough' * self.passed()}"

        start = partial(self.rig.use, "Taking poses", self._take)
        return [
            check(lambda: State.of(self.passed()), counted),
            check(
                State.CAUTION,
                "That pose was not kept",
                lambda: self._status.rejected,
                visible=lambda: self._status.rejected,
            ),
            strong(lambda: self._status.target.instruction),
            primary("Start taking poses", start, visible=lambda: self.rig.idle and not self.passed()),
            button("Take one more", start, visible=lambda: self.rig.idle and self.passed()),
        ]
