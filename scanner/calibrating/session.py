"""One calibration in the making, as steps that a front end runs one at a time. Each step saves what it gains."""

import logging
import shutil
from abc import ABC, abstractmethod

import numpy as np

from nelu3d.calibration.target.detection import Corners
from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.camera_file import read_camera
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.limits import require_disk
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import write_camera
from nelu3d.scanner import offline
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor, ReferenceState
from nelu3d.scanner.acquisition import scanning
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.calibrating.optics import find_finest_period_px
from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration

log = logging.getLogger(__name__)


class CalibrationSession(ABC):
    """Once the board is photographed, on a stage or by hand, call `train`, `capture_empty` and `finish`."""

    def __init__(self, guard: DeviceGuard, calibrations: Calibrations, kept: KeptCalibration) -> None:
        self._guard, self._calibrations, self.kept = guard, calibrations, kept
        self._size = guard.devices.camera.info.region[2:]
        self._adopt_intrinsics()

    @property
    def trained(self) -> bool:
        return self.kept.file.exists()

    def train(self, progress: Progress | None = None, device: str = "auto") -> CalibrationSummary:
        """Fit the photographs, and return the verdict. It uses no device, so the live view can run meanwhile."""
        if not self.trained:
            self._prepare_fit()
            # The profile's board is written again, so that a corrected print size needs no new photographs.
            self._write_board()
            try:
                offline.fit(self.kept.sweep_folder, self.kept.file, device=device, progress=progress)
            except Refusal as refusal:
                log.error("The fit was refused: %s", refusal.text)
                self._note_refused_fit()
                raise
        summary = self.kept.summary
        log.info("Validation error %.4f mm", summary.repeatability_mm)
        return summary

    def capture_empty(self, progress: Progress | None = None) -> ReferenceState:
        """Photograph the bench without the board. Scans leave out what it shows, and are checked against it."""
        self._require_trained()
        with self._guard.looking(progress) as progress:
            empty = scanning.capture_empty(self._guard.photographer, self.kept, progress)
        return DriftMonitor(self.kept, self._guard.profile.accuracy).adopt_reference(empty)

    def finish(self, restored: KeptCalibration | None = None) -> KeptCalibration:
        """Make this the rig's active calibration, or the one that restoring it has made."""
        self._require_trained()
        self._guard.may_move = False  # objects will now stand in the stage's path
        log.info("Calibration %s is active", (restored or self.kept).name)
        return self._calibrations.adopt(restored or self.kept)

    @abstractmethod
    def _prepare_fit(self) -> None:
        """Refuse if there are too few photographs."""

    @abstractmethod
    def _note_refused_fit(self) -> None: ...

    def _require_trained(self) -> None:
        if not self.trained:
            raise Refusal("This calibration has not been trained, so it cannot be used.", "Sweep and train first.")

    def _write_board(self) -> None:
        self._guard.profile.printed_board.write(self.kept.sweep_folder / "board.json")

    def _choose_fine_waves(self, progress: Progress) -> None:
        """Call this with the board in place, before its first photographs."""
        self.kept.update(fine_period_px=find_finest_period_px(self._guard.photographer, progress))

    def _adopt_first_id(self, corners: Corners | None) -> None:
        """Once a whole view has shown the markers' numbering, views of only a part of the board can be read too."""
        if corners and corners.first_id:
            log.info("The board's markers are numbered from %d", corners.first_id)
            board = self._guard.profile.printed_board.model_copy(update={"first_id": corners.first_id})
            self._guard.profile = self._guard.photographer.profile = self._guard.profile.model_copy(
                update={"board": board}
            )

    def _keep_timing(self) -> None:
        """Save what was measured of the projector, so that each scan need not find it out again."""
        photographer, profile = self._guard.photographer, self._guard.profile
        self.kept.update(
            lag_frames=photographer.lag_frames
            if photographer.lag_frames > profile.lag_frames
            else self.kept.state.lag_frames,
            pulses=photographer.pulses is not False if profile.is_dlp is None else None,
            exposure_us=photographer.exposure_us,
        )

    def _prepare_folder(self, captures: int, frame: np.ndarray) -> None:
        """Make the sweep's folder ready for so many more captures, whose frames are as large as `frame`."""
        frames = (captures + 1) * self._guard.photographer.frames_per_capture
        require_disk(self.kept.folder, frames * frame.nbytes, "The sweep")
        for leftover in self.kept.sweep_folder.glob(".partial-*"):  # of a run that was killed while it wrote
            shutil.rmtree(leftover, ignore_errors=True)
        self._write_board()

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


def find_unfinished(calibrations: Calibrations, rig: str) -> KeptCalibration:
    if kept := calibrations.unfinished():
        return kept
    cause = f"The rig {rig} has no unfinished calibration to resume."
    raise Refusal(cause, "Calibrate from the start.", Action.restart_calibration)


def resume_attempt(kept: KeptCalibration, guard: DeviceGuard, by_hand: bool) -> KeptCalibration:
    require_resumable(kept, guard)
    if kept.state.by_hand != by_hand:
        cause = f"The unfinished calibration was begun {'with' if by_hand else 'without'} a stage."
        raise Refusal(cause, "Change that back, or calibrate from the start.", Action.restart_calibration)
    return kept


def require_resumable(kept: KeptCalibration, guard: DeviceGuard) -> None:
    lost = (
        ["patterns.finer is turned off"] if kept.state.fine_period_px and not guard.photographer.can_be_thorough else []
    )
    if changes := kept.changes(guard.depends_on()) + lost:
        raise Refusal(
            f"The unfinished calibration cannot go on: {'; '.join(changes)}.",
            "Change that back, or calibrate from the start.",
            Action.restart_calibration,
        )
