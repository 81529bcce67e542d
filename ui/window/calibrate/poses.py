"""The step in which the board is propped by hand, on a rig that has no stage."""

from functools import lru_cache, partial

import numpy as np
from PySide6.QtWidgets import QWidget

from nelu3d.scanner.calibrating.pose_session import PoseSession, PoseStatus
from nelu3d.ui.presenters.errands import PoseTaker
from nelu3d.ui.presenters.viewfinder import draw_outline
from nelu3d.ui.qt.inputs import button, primary
from nelu3d.ui.qt.labels import caption, caution, check, strong
from nelu3d.ui.qt.layouts import Children, Swap, column, either, row
from nelu3d.ui.qt.painted import Picture, cells
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.calibrate.step import Step

_outlined = lru_cache(maxsize=1)(lambda view, status: draw_outline(view, status.target.outline_px))


class Poses(Step):
    name = "Poses"
    title = "Prop the board"
    instruction = (
        "Prop the board so that it fills the amber outline, and let go. It is photographed once it stands still, and "
        "the outline then moves on. The pose need not be exact."
    )
    simulated = "the board is propped for you."

    def enter(self) -> None:
        assert isinstance(self.guide.session, PoseSession)
        self._taker = PoseTaker(self.scanner, self.guide.session)

    def passed(self) -> bool:
        return self._taker.status.enough

    def tick(self) -> None:
        self.settled = bool(self._taker.status.count)
        if self.idle():
            self._taker.view = self.live.look.view if self.live.look else None
        super().tick()

    def space(self) -> None:
        self.rig.use("Taking a pose", self._taker.take_one)

    def _maps(self, status: PoseStatus) -> Children:
        def layer(name: str, covered: np.ndarray, wanted: np.ndarray) -> QWidget:
            words = caption(f"{name.title()}: {status.coverage.shares[name]:.0%}")
            return column([Picture(cells(covered, wanted), grow=1), words], gap=2, grow=1)

        return [row(map(layer, status.coverage.shares, status.coverage.covered, status.coverage.wanted), grow=1)]

    def stage(self) -> Children:
        taker = self._taker
        picture = Picture(lambda: taker.view and _outlined(taker.view, taker.status))
        yield either(lambda: taker.view, picture, self.live.view())
        yield Swap(lambda: taker.status, self._maps, minimumHeight=120)
        yield caption("The picture at three depths. The board has been in the green cells, and is wanted in the grey.")

    def controls(self) -> Children:
        def counted() -> str:
            return f"{taker.status.count} pose{'s' * (taker.status.count != 1)}{', which is enough' * self.passed()}"

        taker = self._taker
        start = partial(self.rig.use, "Taking poses", taker.take_until_enough)
        yield check(lambda: State.of(self.passed()), counted)
        yield caution("That pose was not kept", lambda: taker.status.rejected)
        yield strong(lambda: taker.status.target.instruction)
        yield primary("Start taking poses", start, visible=lambda: self.idle() and not self.passed())
        yield button("Take one more", start, visible=lambda: self.idle() and self.passed())
