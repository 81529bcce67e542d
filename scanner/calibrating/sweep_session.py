"""A calibration in which a stage carries the board through the volume."""

import logging
import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.calibrating.mirroring import require_unmirrored
from nelu3d.scanner.calibrating.resuming import require_resumable
from nelu3d.scanner.calibrating.session import CalibrationSession
from nelu3d.scanner.calibrating.sweeper import Sweeper, SweepStatus, saved_stops
from nelu3d.scanner.calibrating.views import Views, ViewStatus
from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration

log = logging.getLogger(__name__)


class SweepSession(CalibrationSession):
    """In order: `add_view` while `needs_views`, `sweep`, `train`, `capture_empty`, `finish`."""

    def __init__(self, guard: DeviceGuard, calibrations: Calibrations, kept: KeptCalibration) -> None:
        super().__init__(guard, calibrations, kept)
        self._paused = threading.Event()

    @property
    def needs_views(self) -> bool:
        return not ((self.kept.sweep_folder / "camera.json").exists() or self.stops[0] or self.views().enough)

    @property
    def stops(self) -> tuple[int, int]:
        """How many stops have been saved, and how many there will be."""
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
            status = self._views.add(LiveView.of(photographer.white(progress), camera, board))
            log.info("%d views. %s", status.count, status.rejected or status.advice)
            return status

    def sweep(self, progress: Progress | None = None, on_stop: Callable[[SweepStatus], None] = lambda _: None) -> None:
        """Take every stop that is still missing. Cancelling stops the stage, and calling this again goes on."""
        with self._guard.using(progress, "camera", "projector", "stage") as progress:
            require_resumable(self.kept, self._guard)
            self._adopt_intrinsics()
            if self.needs_views:
                raise Refusal("The camera's intrinsics are not known yet.", f"{self.views().advice}")
            first_mm = None
            if not self.stops[0]:
                self.kept.update(positions_mm=self._plan())
                require_unmirrored(self._guard.photographer, progress)
                first_mm = self._guard.move_to(self.kept.state.positions_mm[0], progress)
                self._choose_fine_waves(progress)
            saved, planned = self.stops
            with self._guard.photographer.with_fine_waves(self.kept.state.fine_period_px):
                self._require_room(planned - saved, self._guard.photographer.white(progress))
                self._write_board()
                self._paused.clear()
                self._sweeper().run(progress, on_stop, first_mm)
            self._keep_lag()

    def pause(self) -> None:
        """Hold the sweep after the present stop. Safe from any thread."""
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
        """Ascending whichever way the stage runs, since every move ends with an approach from below."""
        profile = self._guard.profile
        near_mm, far_mm = profile.ends_mm
        if near_mm is None or far_mm is None:
            raise Refusal("The ends of the sweep are not set.", "Set sweep.near_mm and sweep.far_mm in the profile.")
        return np.linspace(min(near_mm, far_mm), max(near_mm, far_mm), profile.sweep.stops).tolist()
