"""The Calibrate page: a guide that shows one step at a time."""

from collections.abc import Callable
from functools import partial

from nelu3d.ui.viewer.scene import Scene
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Mark, State, Text
from nelu3d.ui.widgets.layout import Column, Element, Row, Scroll
from nelu3d.ui.widgets.parts import card, notice, primary, progress_of, remark, title
from nelu3d.ui.window.calibrate.finishing import EmptyScene, Train, Verdict
from nelu3d.ui.window.calibrate.intrinsics import Intrinsics
from nelu3d.ui.window.calibrate.preparing import Aim, Connect, PrintBoard
from nelu3d.ui.window.calibrate.step import Guide
from nelu3d.ui.window.calibrate.sweeping import Ends, Sweep
from nelu3d.ui.window.connection import Connection


class CalibratePage:
    def __init__(self, rig: Connection, go: Callable[[str], None], then: Callable[[], None]) -> None:
        self._rig, self._go, self._then = rig, go, then
        self._scene = Scene(rig.shell)
        self._guide: Guide | None = None

    def _begin(self) -> None:
        self._guide = guide = Guide(self._rig, self._scene, self._begin, self._finished)
        guide.steps = [
            step(guide) for step in (Connect, PrintBoard, Aim, Intrinsics, Ends, Sweep, Train, Verdict, EmptyScene)
        ]
        guide.step.enter()

    def _finished(self) -> None:
        self._guide = None
        self._then()

    def start_again(self) -> None:
        if self._guide and not self._guide.busy:
            self._guide = None

    def enter(self) -> None:
        self._rig.restart_live_view()

    def tick(self) -> None:
        if self._rig.opened and (not self._guide or self._guide.scanner is not self._rig.opened):
            self._begin()
        if self._rig.opened and self._guide:
            self._guide.step.tick()

    def space(self) -> None:
        if self._rig.opened and self._guide and not self._guide.busy:
            self._guide.step.space()

    def view(self) -> Element:
        guide = self._guide
        if not guide or guide.scanner is not self._rig.opened:
            return notice("No rig is open", "Choose one first.", primary("Choose a rig", partial(self._go, "Rig")))
        step, last = guide.step, guide.step is guide.steps[-1]
        back = Button("Back", partial(guide.turn, -1), enabled=step.can_go_back and not guide.busy, grow=1)
        onwards = guide.finish if last else step.leave
        simulated = guide.scanner.bench and step.simulated
        panel = [
            Text(step.instruction),
            remark(f"On this virtual rig, {step.simulated}") if simulated else None,
            *step.controls(),
        ]
        side = [
            Column([remark(f"Step {guide.index + 1} of {len(guide.steps)}"), title(step.title)], gap=0),
            Scroll(step.name, Column(panel, gap=12), grow=1),
            *([] if step.shows_progress else map(progress_of, self._rig.devices.jobs[:1])),
            Row([back, primary("Finish" if last else "Next", onwards, step.passed and not guide.busy, grow=2)]),
        ]
        return Row([self._steps(guide), card(step.stage(), grow=1), card(side, width=360)], gap=12, grow=1)

    def _steps(self, guide: Guide) -> Element:
        rows = []
        for index, step in enumerate(guide.steps):
            current = index == guide.index
            done = index < guide.index or (current and step.passed)
            words = Text(step.name, colour=theme.INK if done or current else theme.MUTED, grow=1)
            mark = Mark(State.GOOD if done else State.WAITING)
            rows.append(Row([mark, words], pad=(10, 10), fill=theme.CHOSEN if current else None))
        restart = Button("Start again", guide.restart, enabled=not guide.busy) if guide.index else None
        return Column([*rows, Element(grow=1), restart], gap=2, pad=(8, 12), fill=theme.PANEL, width=180)
