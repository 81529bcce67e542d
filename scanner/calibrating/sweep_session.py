"""A calibration in which a stage carries the board through the volume."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nelu3d.calibration.target.detection import find_board
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import read_model, write_json
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, write_stops
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.photographer import TRIES
from nelu3d.scanner.acquisition.steadiness import Take, bin_to_grid, compare_frames
from nelu3d.scanner.calibrating.optics import require_unmirrored
from nelu3d.scanner.calibrating.session import CalibrationSession, require_resumable
from nelu3d.scanner.calibrating.tilted_views import Views, ViewStatus
from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SweepStatus:
    done: int
    total: int
    seconds_left: float | None  # unknown until two stops have been taken
    view: LiveView  # of the stop that has just been saved


class _StopRecord(BaseModel):
    """It is saved with the stop's frames, so that no interruption can part them from their position."""

    position_mm: float


@dataclass(frozen=True, eq=False)
class _Checked:
    index: int
    view: LiveView
    problem: Refusal | None


def saved_stops(folder: Path, planned: int) -> list[int]:
    return [index for index in range(planned) if (folder / f"{index:03d}").is_dir()]


class Sweeper:
    """Each stop is checked and saved while the stage moves on to the next."""

    def __init__(self, guard: DeviceGuard, folder: Path, positions_mm: list[float], paused: threading.Event) -> None:
        self._guard, self._folder, self._positions_mm, self._paused = guard, folder, positions_mm, paused
        self._photographer = guard.photographer

    def run(self, progress: Progress, on_stop: Callable[[SweepStatus], None], first_mm: float | None) -> None:
        """Take the stops that are not yet on the disk. `first_mm` is given if the stage stands at the first already."""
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
            checked = self._retake_until_good(check.result(), saver, progress)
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
            with atomic(self._folder / f"{index:03d}", only_copy=True) as draft:
                take.capture.write(draft)
                write_json(draft / "stop.json", {"position_mm": position_mm})
            self.write_table()
            log.info("Stop %d saved", index)
        return _Checked(index, view, problem)

    def _retake_until_good(self, checked: _Checked, saver: ThreadPoolExecutor, progress: Progress) -> _Checked:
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
        take, problem = self._photographer.take_steady(progress)
        if problem:
            raise problem
        view = LiveView.of(before.white, take.camera, self._guard.profile.printed_board)

        def projected_light(capture: Capture) -> np.ndarray:
            """The room's light and whatever lies around the board may well have changed since."""
            light = bin_to_grid(capture.patterns[take.repeated], take.camera)
            return light if capture.black is None else light - bin_to_grid(capture.black, take.camera)

        if compare_frames(projected_light(before), projected_light(take.capture), view.on_board).moved:
            raise Refusal(
                "The board, the camera or the projector has moved since this sweep was interrupted, so its stops "
                "would not fit together.",
                "Calibrate from the start.",
                Action.restart_calibration,
            )


class SweepSession(CalibrationSession):
    """Call `add_view` while `needs_views`, and then `sweep`, `train`, `capture_empty` and `finish`."""

    def __init__(self, guard: DeviceGuard, calibrations: Calibrations, kept: KeptCalibration) -> None:
        super().__init__(guard, calibrations, kept)
        self._paused = threading.Event()

    @property
    def needs_views(self) -> bool:
        return not ((self.kept.sweep_folder / "camera.json").exists() or self.stops[0] or self.views().enough)

    @property
    def stops(self) -> tuple[int, int]:
        """Return how many stops have been saved, and how many there will be."""
        planned = len(self.kept.state.positions_mm)
        return len(saved_stops(self.kept.sweep_folder, planned)), planned or self._guard.profile.sweep.stops

    @property
    def swept(self) -> bool:
        saved, planned = self.stops
        return saved == planned

    def views(self) -> ViewStatus:
        return self._views.status()

    def add_view(self, progress: Progress | None = None) -> ViewStatus:
        """Photograph the board as it is being held."""
        with self._guard.looking(progress) as progress:
            photographer = self._guard.photographer
            photographer.expose(progress)
            camera, board = self._guard.devices.camera.info, self._guard.profile.printed_board
            view = LiveView.of(photographer.white(progress), camera, board)
            self._adopt_first_id(view.corners)
            status = self._views.add(view)
            log.info("%d views. %s", status.count, status.rejected or status.advice)
            return status

    def sweep(self, progress: Progress | None = None, on_stop: Callable[[SweepStatus], None] = lambda _: None) -> None:
        """Take every stop that is still missing. Cancelling stops the stage, and calling this again goes on."""
        with self._guard.using(progress, "camera", "projector", "stage") as progress:
            require_resumable(self.kept, self._guard)
            self._adopt_intrinsics()
            if self.needs_views:
                raise Refusal("The camera's intrinsics are not known yet.", self.views().advice)
            first_mm = None
            if not self.stops[0]:
                self.kept.update(positions_mm=self._plan())
                require_unmirrored(self._guard.photographer, progress)
                first_mm = self._guard.move_to(self.kept.state.positions_mm[0], progress)
                self._choose_fine_waves(progress)
            saved, planned = self.stops
            with self._guard.photographer.with_fine_waves(self.kept.state.fine_period_px):
                white = self._guard.photographer.white(progress)
                self._adopt_first_id(find_board(white, self._guard.profile.printed_board))
                self._prepare_folder(planned - saved, white)
                self._paused.clear()
                self._sweeper().run(progress, on_stop, first_mm)
            self._keep_timing()

    def pause(self) -> None:
        """Hold the sweep after the present stop. Any thread may call it."""
        self._paused.set()

    def unpause(self) -> None:
        self._paused.clear()

    def _prepare_fit(self) -> None:
        if not self.swept:
            raise Refusal("The sweep has {} of its {} stops.".format(*self.stops), "Finish it first.")
        self._sweeper().write_table()

    def _note_refused_fit(self) -> None:
        """The stops are fixed, so only a corrected profile can change the outcome."""

    @cached_property
    def _views(self) -> Views:
        return Views(self.kept.sweep_folder / "views", self._guard.profile.printed_board, self._size)

    def _sweeper(self) -> Sweeper:
        return Sweeper(self._guard, self.kept.sweep_folder, self.kept.state.positions_mm, self._paused)

    def _plan(self) -> list[float]:
        """The stops ascend whichever way the stage runs, since every move ends with an approach from below."""
        profile = self._guard.profile
        near_mm, far_mm = profile.ends_mm
        if near_mm is None or far_mm is None:
            raise Refusal("The ends of the sweep are not set.", "Set sweep.near_mm and sweep.far_mm in the profile.")
        return np.linspace(min(near_mm, far_mm), max(near_mm, far_mm), profile.sweep.stops).tolist()
