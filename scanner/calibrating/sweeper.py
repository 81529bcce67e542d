"""Stepping the board through the volume. Each stop is checked and saved while the stage moves on to the next."""

import logging
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import read_model, write_json
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, write_stops
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.photographer import TRIES
from nelu3d.scanner.acquisition.steadiness import compare, on_grid
from nelu3d.scanner.acquisition.take import Take

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SweepStatus:
    done: int
    total: int
    seconds_left: float | None  # unknown until two stops have been taken
    view: LiveView  # of the stop that has just been saved


class _StopRecord(BaseModel):
    """Saved with the stop's frames, so that no interruption can part them from their position."""

    position_mm: float


@dataclass(frozen=True, eq=False)
class _Checked:
    index: int
    view: LiveView
    problem: Refusal | None


def saved_stops(folder: Path, planned: int) -> list[int]:
    return [index for index in range(planned) if (folder / f"{index:03d}").is_dir()]


class Sweeper:
    def __init__(self, guard: DeviceGuard, folder: Path, positions_mm: list[float], paused: threading.Event) -> None:
        self._guard, self._folder, self._positions_mm, self._paused = guard, folder, positions_mm, paused
        self._photographer = guard.photographer

    def run(self, progress: Progress, on_stop: Callable[[SweepStatus], None], first_mm: float | None) -> None:
        """Take the stops that are not yet on the disk. `first_mm` is given if the stage stands at the first already."""
        for leftover in self._folder.glob(".partial-*"):  # of a run that was killed while it wrote
            shutil.rmtree(leftover, ignore_errors=True)
        total = len(self._positions_mm)
        saved = saved_stops(self._folder, total)
        missing = [index for index in range(total) if index not in saved]
        progress.report("Sweeping", len(saved), total)
        if saved and missing:
            self._require_unmoved(saved[-1], progress)
        clock = self._guard.devices.clock
        durations_s: list[float] = []
        by_hand = self._guard.profile.stage_is_manual

        def conclude(check: Future[_Checked]) -> None:
            checked = self._retaken_until_good(check.result(), saver, progress)
            saved.append(checked.index)
            usual_s = durations_s[1:]  # the first stop's includes homing
            left_s = (total - len(saved)) * float(np.median(usual_s)) if usual_s else None
            on_stop(SweepStatus(len(saved), total, left_s, checked.view))
            progress.report("Sweeping", len(saved), total)

        with ThreadPoolExecutor(1, "save") as saver:
            checks: list[Future[_Checked]] = []
            for index in missing:
                while self._paused.is_set():
                    progress.sleep(0.05)
                began_s = clock.now()
                position_mm = first_mm
                if index or position_mm is None:
                    position_mm = self._guard.move_to(self._positions_mm[index], progress)
                if index == missing[0]:
                    self._photographer.expose(progress)
                checks.append(saver.submit(self._check_and_save, index, position_mm, self._photographer.take(progress)))
                durations_s.append(clock.now() - began_s)
                # A fault at the first stop would repeat at the next, and nobody wants to wind a stage back by hand.
                while len(checks) > (0 if by_hand or index in (missing[0], missing[-1]) else 1):
                    conclude(checks.pop(0))
        self.write_table()

    def write_table(self) -> None:
        folders = (self._folder / f"{index:03d}" for index in saved_stops(self._folder, len(self._positions_mm)))
        write_stops(self._folder, [Stop(f, read_model(_StopRecord, f / "stop.json").position_mm) for f in folders])

    def _check_and_save(self, index: int, position_mm: float, take: Take) -> _Checked:
        view = LiveView.of(take.capture.white, take.camera, self._guard.profile.printed_board)
        problem = take.problem() or view.board_problem()
        if problem:
            log.warning("Stop %d: %s", index, problem.cause)
            take.capture.write(self._folder.parent / "rejected", force=True)
        else:
            with atomic(self._folder / f"{index:03d}") as draft:
                take.capture.write(draft)
                write_json(draft / "stop.json", {"position_mm": position_mm})
            self.write_table()
            log.info("Stop %d saved", index)
        return _Checked(index, view, problem)

    def _retaken_until_good(self, checked: _Checked, saver: ThreadPoolExecutor, progress: Progress) -> _Checked:
        index = checked.index
        for attempt in range(TRIES - 1):
            if not checked.problem:
                break
            position_mm = self._guard.move_to(self._positions_mm[index], progress)
            self._photographer.expose(progress, checked.view.on_board).require_usable()
            if attempt == 1:
                self._photographer.allow_for_lag(progress)
            checked = saver.submit(self._check_and_save, index, position_mm, self._photographer.take(progress)).result()
        if checked.problem:
            raise checked.problem.within(before=f"The stop at {self._positions_mm[index]:g} mm failed {TRIES} times.")
        return checked

    def _require_unmoved(self, index: int, progress: Progress) -> None:
        """Photograph a saved stop again: the two halves of a sweep must show one board on one rig."""
        before = Capture.read(self._folder / f"{index:03d}")
        self._guard.move_to(self._positions_mm[index], progress)
        take, problem = self._photographer.steady_take(progress)
        if problem:
            raise problem
        view = LiveView.of(before.white, take.camera, self._guard.profile.printed_board)

        def projected_light(capture: Capture) -> np.ndarray:
            """The room's light and whatever lies around the board may well have changed since."""
            light = on_grid(capture.patterns[take.repeated], take.camera)
            return light if capture.black is None else light - on_grid(capture.black, take.camera)

        if compare(projected_light(before), projected_light(take.capture), view.on_board).moved:
            raise Refusal(
                "The board, the camera or the projector has moved since this sweep was interrupted, so its stops "
                "would not fit together.",
                "Calibrate from the start.",
                Action.restart_calibration,
            )
