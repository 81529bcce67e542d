"""A rig with a stage takes these steps: the camera's intrinsics, the ends of the sweep, and the sweep."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QWidget

from nelu3d.core.progress import Progress
from nelu3d.scanner.calibrating.guided import End
from nelu3d.scanner.calibrating.sweep_session import SweepSession, SweepStatus
from nelu3d.scanner.calibrating.tilted_views import MIN_VIEWS, ViewStatus
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.setup.typed_numbers import parse_mm
from nelu3d.ui.presenters import errands
from nelu3d.ui.qt.inputs import button, field, primary, progress_of
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.labels import caption, check, figure, remark, strong, text
from nelu3d.ui.qt.layouts import Children, Swap, bind, column, either, row
from nelu3d.ui.qt.painted import Picture, cells
from nelu3d.ui.qt.theme import State
from nelu3d.ui.window.calibrate.step import Step
from nelu3d.ui.window.page import live_check

_FILES = ".json", ".yml", ".yaml", ".xml"
_ENDS: tuple[End, ...] = ("near", "far")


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
            yield remark("The file is valid only until the lens is refocused or zoomed.")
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


class Ends(Step):
    name = "Near and far"
    title = "Set the near and far ends"
    instruction = (
        f"{OperatorAction.MOUNT_BOARD} Move it to just in front of where parts will stand, and then just behind."
    )
    simulated = "both ends are set already."

    def passed(self) -> bool:
        return None not in self.scanner.profile.ends_mm

    def enter(self) -> None:
        self._typed = {"position": ""}
        self._position_mm: float | None = None
        self.simulate(OperatorAction.MOUNT_BOARD)

    def _move(self, move: Callable[[Progress], float]) -> None:
        self._position_mm = None
        self.rig.use("Moving the stage", move, lambda reached_mm: setattr(self, "_position_mm", reached_mm))

    def _go(self) -> None:
        self._move(partial(self.scanner.move_to, parse_mm(self._typed["position"], "position")))

    def _set(self, end: End) -> None:
        self.rig.use("Saving the end", lambda _: self.scanner.set_end(end))

    def _can_set(self) -> bool:
        seen = self.live.look and self.live.look.board.ok
        return bool(self.idle() and self.scanner.guard.may_move and self._position_mm is not None and seen)

    def _where(self) -> str:
        if self._position_mm is None and self.idle():
            return "The stage homes before its first move."
        return f"Stage: {_position(self._position_mm, 'moving')}"

    def _end(self, end: End) -> QWidget:
        def set_at() -> float | None:
            return self.scanner.profile.ends_mm[_ENDS.index(end)]

        said = check(lambda: State.of(set_at() is not None), lambda: f"{end.title()} end: {_position(set_at())}")
        return row([bind(said, grow=1), button(f"Set {end}", partial(self._set, end), self._can_set, width=90)])

    def controls(self) -> Children:
        scanner, travel = self.scanner, f"0 to {self.scanner.profile.travel_mm:g} mm"
        jogs = [button(f"{mm:+d}", partial(self._move, partial(scanner.jog, mm)), grow=1) for mm in (-10, -1, 1, 10)]
        target = field("Position", self._typed, "position", travel, titled=False, grow=1)
        going = row([target, button("Go there", self._go, self.idle, width=90)])
        consent = button("Its path is clear: let the stage move", scanner.allow_motion)
        moving = column([text(self._where), row(jogs, gap=6, enabled=self.idle), going])
        yield either(lambda: scanner.guard.may_move, moving, consent, grow=0)
        yield live_check(lambda: self.live.look.board if self.live.look else None)
        yield from map(self._end, _ENDS)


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
    _job: Job | None = None
    _paused = False
    _picture: np.ndarray | None = None

    def _running(self) -> Job | None:
        return self.rig.devices.running(self._job)

    def passed(self) -> bool:
        return self._saved == self._planned

    def enter(self) -> None:
        self._saved, self._planned = self.guide.sweep.stops
        self.settled = bool(self._saved)

    def tick(self) -> None:
        if self._job and not self._running():
            self._job = self._picture = None
            self.enter()
        super().tick()

    def _start(self) -> None:
        def on_stop(status: SweepStatus) -> None:
            self._saved, self._picture = status.done, status.view.picture()

        self._paused, work = False, partial(errands.sweep, self.scanner, self.guide.sweep, on_stop)
        self._job = self.rig.use("Sweep", work, lambda _: self.rig.refresh())

    def _toggle_pause(self) -> None:
        self._paused = not self._paused
        (self.guide.sweep.pause if self._paused else self.guide.sweep.unpause)()

    def stage(self) -> Children:
        saved = column([Picture(lambda: self._picture, grow=1), caption("The stop that was saved last.")])
        return [either(lambda: self._picture is not None, saved, column(super().stage()))]

    def controls(self) -> Children:
        def sweeping() -> bool:
            return bool(self._job and self._job.step and self._job.step.task == "Sweeping")

        pause = button(lambda: "Go on" if self._paused else "Pause", self._toggle_pause, enabled=sweeping, grow=1)
        running = [
            check(State.CAUTION, "Paused after this stop", visible=lambda: self._paused),
            progress_of(lambda: [] if self._paused else [self._job], cancel=False),
            row([pause, button("Stop (Esc)", self.rig.devices.cancel_all, grow=1)]),
        ]
        waiting = [
            check(State.CAUTION, "The stage will home and move", "Check that its path is clear."),
            primary(lambda: "Resume the sweep" if self._saved else "Start the sweep", self._start, enabled=self.idle),
        ]
        yield figure("Stops saved", lambda: f"{self._saved} of {self._planned}")
        yield column(running, visible=self._running)
        yield column(waiting, visible=lambda: not (self._job or self.passed()))
        yield check(State.GOOD, "Every stop is checked and saved", visible=lambda: self.passed() and not self._job)
