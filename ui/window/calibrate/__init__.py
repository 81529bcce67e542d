"""The Calibrate page: a guide that shows one step at a time."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from nelu3d.ui.qt.inputs import button, primary
from nelu3d.ui.qt.labels import mark, remark, text, title
from nelu3d.ui.qt.layouts import Children, Swap, card, column, row, scroll, spring
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.calibrate.finishing import EmptyScene, Train, Verdict
from nelu3d.ui.window.calibrate.poses import Poses
from nelu3d.ui.window.calibrate.preparing import Aim, Connect, PrintBoard
from nelu3d.ui.window.calibrate.step import Guide, Step
from nelu3d.ui.window.calibrate.with_stage import Ends, Intrinsics, Sweep
from nelu3d.ui.window.page import Page


class CalibratePage(Page):
    then: Callable[[], None]  # once a calibration is finished
    _guide: Guide | None = None

    @property
    def _step(self) -> Step | None:
        return self._guide.step if self._guide and self._guide.suits(self.rig.opened) else None

    def _finished(self) -> None:
        self._guide = None
        self.then()

    def start_again(self) -> None:
        if self._guide and not self._guide.busy:
            self._guide = None

    def tick(self) -> None:
        if self._step:
            self._step.tick()
        elif self.rig.opened:
            self._guide = guide = Guide(self.rig, self.live, self._finished)
            photographing = (Intrinsics, Ends, Sweep) if guide.has_stage else (Poses,)
            steps = Connect, PrintBoard, Aim, *photographing, Train, Verdict, EmptyScene
            guide.steps = [step(guide) for step in steps]
            guide.step.enter()

    def space(self) -> None:
        if self._step and not self._step.guide.busy:
            self._step.space()

    def build(self) -> QWidget:
        return self.needing_rig(Swap(lambda: self._step, self._show))

    def _show(self, step: Step) -> Children:
        guide, last = step.guide, step is step.guide.steps[-1]
        simulated = remark(f"On this virtual rig, {step.simulated}") if guide.scanner.bench and step.simulated else None
        back = button("Back", partial(guide.turn, -1), lambda: not (step.settled or guide.busy), grow=1)
        name, onwards = ("Finish", guide.finish) if last else ("Next", step.leave)
        side = [
            column([remark(f"Step {guide.index + 1} of {len(guide.steps)}"), title(step.title)], gap=0),
            scroll([text(step.instruction), simulated, *step.controls()]),
            None if step.shows_progress else self.device_progress(),
            row([back, primary(name, onwards, lambda: step.passed() and not guide.busy, grow=2)]),
        ]
        restart = button("Start again", self.start_again, lambda: not guide.busy) if guide.index else None
        steps = card([*map(_listed, guide.steps), spring(), restart], gap=2, pad=(8, 12), width=180)
        return [row([steps, card(step.stage(), grow=1), card(side, width=360)], grow=1)]


def _listed(step: Step) -> QWidget:
    ahead = step.guide.steps.index(step) - step.guide.index
    done = mark(lambda: State.of(ahead < 0 or (not ahead and step.passed())))
    words = text(step.name, "muted" * (ahead > 0), grow=1)
    return row([done, words], gap=10, pad=(10, 10), look="chosen" * (not ahead))
