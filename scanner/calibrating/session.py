"""One calibration in the making, as steps that a front end runs one at a time. Each step saves what it gains."""

import logging
import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np
from nelu3d.scanner import offline
from nelu3d.scanner.acquisition import scanning
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.calibrating.sweeper import Sweeper, SweepStatus, saved_stops
from nelu3d.scanner.calibrating.views import Views, ViewStatus
from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.camera_file import read_camera
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.limits import require_disk
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import write_camera

log = logging.getLogger(__name__)


class CalibrationSession:
    """In order: `add_view` while `needs_views`, `sweep`, `train`, `capture_empty`, `finish`."""

    def __init__(self, guard: DeviceGuard, calibrations: Calibrations, kept: KeptCalibration) -> None:
        self._guard, self._calibrations, self.kept = guard, calibrations, kept
        self._paused = threading.Event()
        self._size = guard.devices.camera.info.region[2:]
        self._adopt_intrinsics()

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

    @property
    def trained(self) -> bool:
        return self.kept.file.exists()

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
            if not self.stops[0]:
                self.kept.update(positions_mm=self._plan())
            self._require_room()
            self._guard.profile.printed_board.write(self.kept.sweep_folder / "board.json")
            self._paused.clear()
            self._sweeper().run(progress, on_stop)
            if (lag_frames := self._guard.photographer.lag_frames) > self._guard.profile.lag_frames:
                self.kept.update(lag_frames=lag_frames)

    def pause(self) -> None:
        """Hold the sweep after the present stop. Safe from any thread."""
        self._paused.set()

    def unpause(self) -> None:
        self._paused.clear()

    def train(self, progress: Progress | None = None, device: str = "auto") -> CalibrationSummary:
        """Fit the sweep, and return the verdict. It uses no device, so the live view can run meanwhile."""
        if not self.swept:
            raise Refusal("The sweep has {} of its {} stops.".format(*self.stops), "Finish it first.")
        if not self.trained:
            # The profile's board is written again, so that a corrected print size needs no new sweep.
            self._guard.profile.printed_board.write(self.kept.sweep_folder / "board.json")
            self._sweeper().write_table()
            try:
                offline.fit(self.kept.sweep_folder, self.kept.file, device=device, progress=progress)
            except Refusal as refusal:
                log.error("The fit was refused: %s", refusal.text)
                raise
        summary = self.kept.summary
        self.kept.parallax_px_per_mm()  # while the engine is loaded
        log.info("Validation error %.4f mm", summary.repeatability_mm)
        return summary

    def capture_empty(self, progress: Progress | None = None) -> None:
        """Photograph the bench without the board, so that scans leave out the table and the fixtures."""
        with self._guard.looking(progress) as progress:
            scanning.capture_empty(self._guard.photographer, progress).write(self.kept.empty_folder, force=True)

    def finish(self) -> KeptCalibration:
        """Make this the rig's active calibration."""
        if not self.trained:
            raise Refusal("This calibration has not been trained, so it cannot be used.", "Sweep and train first.")
        self._guard.may_move = False  # objects will now stand in the stage's path
        log.info("Calibration %s is active", self.kept.name)
        return self._calibrations.adopt(self.kept)

    @cached_property
    def _views(self) -> Views:
        return Views(self.kept.sweep_folder / "views", self._guard.profile.printed_board, self._size)

    def _sweeper(self) -> Sweeper:
        return Sweeper(self._guard, self.kept.sweep_folder, self.kept.state.positions_mm, self._paused)

    def _adopt_intrinsics(self) -> None:
        if path := self._guard.profile.sweep.intrinsics:
            camera = read_camera(path, lambda: self._size)
            if (camera.width, camera.height) != self._size:
                raise Refusal(
                    f"{path} describes images of {camera.width} x {camera.height}, but the camera gives "
                    f"{self._size[0]} x {self._size[1]}.",
                    "Remove sweep.intrinsics from the profile to take tilted views.",
                )
            write_camera(self.kept.sweep_folder, camera)

    def _plan(self) -> list[float]:
        """Ascending whichever way the stage runs, since every move ends with an approach from below."""
        profile = self._guard.profile
        near_mm, far_mm = profile.ends_mm
        if near_mm is None or far_mm is None:
            raise Refusal("The ends of the sweep are not set.", "Set sweep.near_mm and sweep.far_mm in the profile.")
        return np.linspace(min(near_mm, far_mm), max(near_mm, far_mm), profile.sweep.stops).tolist()

    def _require_room(self) -> None:
        guard, (saved, planned) = self._guard, self.stops
        frame = guard.photographer.white(Progress())
        frames = guard.photographer.frames_per_capture
        require_disk(self.kept.folder, (planned - saved + 1) * frames * frame.nbytes, "The sweep")


def require_resumable(kept: KeptCalibration, guard: DeviceGuard) -> None:
    if changes := kept.changes(guard.depends_on()):
        raise Refusal(
            f"The unfinished calibration cannot go on: {'; '.join(changes)}.",
            "Change that back, or calibrate from the start.",
            Action.restart_calibration,
        )
