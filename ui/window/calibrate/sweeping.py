"""The steps in which the stage moves: setting the ends, and the sweep."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from nelu3d.scanner.calibrating.sweeper import SweepStatus
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.setup.typed import typed_mm
from nelu3d.ui.widgets.controls import Button, Field, Picture, State, Text
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import Element, Row
from nelu3d.ui.widgets.parts import check, figure, primary, progress_of, remark
from nelu3d.ui.window.calibrate.step import Guide, Step, shown

from nelu3d.core.progress import Progress

_ENDS: tuple[Literal["near", "far"], ...] = ("near", "far")


class Ends(Step):
    name = "Near and far"
    title = "Set the near and far ends"
    instruction = (
        f"{OperatorAction.MOUNT_BOARD} Move it to just in front of where parts will stand, and then just behind."
    )
    simulated = "both ends are set already."

    def __init__(self, guide: Guide) -> None:
        super().__init__(guide)
        self._typed = {"position": ""}
        self._position_mm: float | None = None

    @property
    def passed(self) -> bool:
        return None not in self.scanner.profile.ends_mm

    def enter(self) -> None:
        self._position_mm = None
        self.simulate(OperatorAction.MOUNT_BOARD)

    def _move(self, move: Callable[[Progress], float]) -> None:
        self._position_mm = None
        self.rig.use("Moving the stage", move, lambda reached_mm: setattr(self, "_position_mm", reached_mm))

    def _go(self) -> None:
        self._move(partial(self.scanner.move_to, typed_mm(self._typed["position"], "position")))

    def _set(self, end: Literal["near", "far"]) -> None:
        self.rig.use("Saving the end", lambda _: self.scanner.set_end(end))

    def controls(self) -> list[Element | None]:
        idle, profile, look = self.rig.idle, self.scanner.profile, self.rig.look
        allowed, here_mm = self.scanner.guard.may_move, self._position_mm
        can_set = bool(idle and allowed and here_mm is not None and look and look.board.ok)
        ends = [
            Row(
                [
                    check(State.WAITING if mm is None else State.GOOD, f"{end.title()} end: {_position(mm)}", grow=1),
                    Button(f"Set {end}", partial(self._set, end), enabled=can_set, width=90),
                ]
            )
            for end, mm in zip(_ENDS, profile.ends_mm, strict=True)
        ]
        jogs = [
            Button(f"{mm:+d}", partial(self._move, partial(self.scanner.jog, mm)), enabled=idle, grow=1)
            for mm in (-10, -1, 1, 10)
        ]
        target = Field("position", self._typed, f"0 to {profile.travel_mm:g} mm", grow=1, height=24)
        moving: list[Element | None] = [
            Text(
                "The stage homes before its first move."
                if here_mm is None and idle
                else f"Stage: {_position(here_mm, 'moving')}"
            ),
            Row(jogs, gap=6),
            Row([target, Button("Go there", self._go, enabled=idle, width=90)]),
        ]
        consent = Button("Its path is clear: let the stage move", self.scanner.allow_motion)
        return [*(moving if allowed else [consent]), shown(look.board) if look else None, *ends]


def _position(mm: float | None, unknown: str = "not set") -> str:
    return unknown if mm is None else f"{mm:.1f} mm"


class Sweep(Step):
    name = "Sweep"
    title = "Sweep the board"
    instruction = (
        "The projector warms up, and then the stage steps the board through the volume. Keep the room's light steady, "
        "and touch nothing. Each stop is saved as it is taken."
    )
    shows_progress = True

    def __init__(self, guide: Guide) -> None:
        super().__init__(guide)
        self._job: Job | None = None
        self._paused = False
        self._picture: np.ndarray | None = None
        self._saved, self._planned = 0, 1

    @property
    def _running(self) -> bool:
        return self._job in self.rig.devices.jobs

    @property
    def passed(self) -> bool:
        return self._saved == self._planned

    @property
    def can_go_back(self) -> bool:
        return not self._saved

    def enter(self) -> None:
        self._saved, self._planned = self.guide.session.stops

    def tick(self) -> None:
        if self._job and not self._running:
            self._job = self._picture = None
            self.enter()
        super().tick()

    def _start(self) -> None:
        def on_stop(status: SweepStatus) -> None:
            self._saved, self._picture = status.done, status.view.picture()

        def work(progress: Progress) -> None:
            self.scanner.simulate(OperatorAction.MOUNT_BOARD)
            self.scanner.warm_up(progress)
            self.guide.session.sweep(progress, on_stop)

        self._paused = False
        self.scanner.allow_motion()
        self._job = self.rig.use("Sweep", work, lambda _: self.rig.refresh())

    def _toggle_pause(self) -> None:
        self._paused = not self._paused
        (self.guide.session.pause if self._paused else self.guide.session.unpause)()

    def stage(self) -> list[Element | None]:
        if self._picture is None:
            return super().stage()
        return [Picture(self._picture, grow=1), remark("The stop that was saved last.", align=0.5)]

    def controls(self) -> list[Element | None]:
        stops = figure("Stops saved", f"{self._saved} of {self._planned}")
        if (job := self._job) and self._running:
            sweeping = bool(job.step and job.step.task == "Sweeping")
            pause = Button("Go on" if self._paused else "Pause", self._toggle_pause, enabled=sweeping, grow=1)
            return [
                stops,
                check(State.CAUTION, "Paused after this stop") if self._paused else progress_of(job, cancel=""),
                Row([pause, Button("Stop (Esc)", job.cancel, grow=1)]),
            ]
        if self.passed:
            return [stops, check(State.GOOD, "Every stop is checked and saved")]
        start = primary("Resume the sweep" if self._saved else "Start the sweep", self._start, self.rig.idle)
        return [stops, check(State.CAUTION, "The stage will home and move", "Check that its path is clear."), start]
