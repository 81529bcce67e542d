"""A calibration from poses that somebody props by hand. The same poses give the intrinsics and the light."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nelu3d.calibration.target.detection import Corners
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import read_model, write_json
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.calibrating.optics import require_unmirrored
from nelu3d.scanner.calibrating.poses import watching
from nelu3d.scanner.calibrating.poses.background import background_has_moved
from nelu3d.scanner.calibrating.poses.coverage import Coverage
from nelu3d.scanner.calibrating.poses.next_pose import PoseTarget, choose_next_target, is_enough
from nelu3d.scanner.calibrating.poses.rough_poses import BoardPose, PoseRecord, Sighting, find_lit_cells
from nelu3d.scanner.calibrating.session import CalibrationSession, require_resumable
from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration

MIN_POSES = 4  # that can be fitted

_RECORD = "pose.json"
_MORE_AFTER_REFUSAL = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PoseStatus:
    coverage: Coverage
    enough: bool
    target: PoseTarget  # the most useful pose to take next, even once there are enough
    rejected: str = ""  # why the last try was not kept

    @property
    def count(self) -> int:
        return len(self.coverage.poses)


class PoseSession(CalibrationSession):
    """Call `wait_for_pose` and `add_pose` until `poses().enough`, then `train`, `capture_empty`, `finish`."""

    def __init__(self, guard: DeviceGuard, calibrations: Calibrations, kept: KeptCalibration) -> None:
        super().__init__(guard, calibrations, kept)
        self._folders = sorted(path.parent for path in kept.sweep_folder.glob(f"[0-9]*/{_RECORD}"))
        self._records = [read_model(PoseRecord, folder / _RECORD) for folder in self._folders]
        self._was_interrupted = bool(self._records)
        self._plan()

    def poses(self) -> PoseStatus:
        wanted = self._status.count < self.kept.state.fewest_poses
        return replace(self._status, enough=False) if wanted else self._status

    def wait_for_pose(
        self,
        progress: Progress | None = None,
        patience_s: float = watching.PATIENCE_S,
        on_view: Callable[[LiveView], object] = lambda _: None,
    ) -> bool:
        """Watch until the board stands still in a new pose. Return False if it has not after `patience_s`."""
        with self._guard.looking(progress) as progress:
            return watching.wait_for_still_board(self._guard.photographer, self._is_new, progress, patience_s, on_view)

    def add_pose(self, progress: Progress | None = None) -> PoseStatus:
        """Photograph the board as it stands, which need not be where the target is."""
        with self._guard.looking(progress) as progress:
            require_resumable(self.kept, self._guard)
            if not self._records:
                self._choose_fine_waves(progress)
            with self._guard.photographer.with_fine_waves(self.kept.state.fine_period_px):
                shot = watching.photograph_board(self._guard.photographer, progress)
            self._adopt_first_id(corners := shot.view.corners)
            if corners and not shot.problem and not self._is_new(corners):
                shot = replace(shot, problem=Refusal("That pose has been taken already.", "Move or turn the board."))
            if shot.problem:
                log.warning("Pose %d: %s", len(self._records), shot.problem.cause)
                shot.take.capture.write(self.kept.folder / "rejected", force=True)
                return replace(self.poses(), rejected=shot.problem.text)
            assert corners
            record = PoseRecord(
                sighting=Sighting.of(corners, self._guard.profile.printed_board),
                lit=find_lit_cells(shot.take, corners).tolist(),
                asked=self._status.target.placement,
            )
            if not self._records:
                require_unmirrored(self._guard.photographer, progress)
            if self._was_interrupted:
                self._require_unmoved(shot.take.capture, record)
            self._save(shot.take.capture, record)
            self._keep_timing()
            return self.poses()

    def _prepare_fit(self) -> None:
        if len(self._records) < MIN_POSES:
            cause = f"There are {len(self._records)} poses, and a fit needs at least {MIN_POSES}."
            raise Refusal(cause, "Take more poses first.")

    def _note_refused_fit(self) -> None:
        self.kept.update(fewest_poses=len(self._records) + _MORE_AFTER_REFUSAL)

    def _plan(self) -> None:
        profile = self._guard.profile
        coverage = Coverage.of(self._records, profile.printed_board, self._size, profile.sweep.depth_mm)
        self._status = PoseStatus(coverage, is_enough(coverage, profile.sweep), choose_next_target(coverage))

    def _pose_of(self, sighting: Sighting) -> BoardPose:
        return BoardPose.seen(sighting, self._status.coverage.volume.camera)

    def _is_new(self, corners: Corners) -> bool:
        pose = self._pose_of(Sighting.of(corners, self._guard.profile.printed_board))
        return not any(pose.is_like(taken) for taken in self._status.coverage.poses)

    def _save(self, capture: Capture, record: PoseRecord) -> None:
        sweep, profile = self.kept.sweep_folder, self._guard.profile
        self._prepare_folder(max(profile.sweep.poses - len(self._records), 1), capture.white)
        folder = sweep / f"{max((int(path.name) for path in sweep.glob('[0-9]' * 3)), default=-1) + 1:03d}"
        with atomic(folder, only_copy=True) as draft:
            capture.write(draft)
            write_json(draft / _RECORD, record.model_dump(mode="json"))
        self._folders.append(folder)
        self._records.append(record)
        self._plan()
        log.info("Pose %s saved. Covered: %s", folder.name, self._status.coverage.shares)

    def _require_unmoved(self, capture: Capture, record: PoseRecord) -> None:
        """The board has been moved since the interruption, so only the background can vouch for the rig."""
        camera = self._status.coverage.volume.camera
        outlines_px = [self._pose_of(each.sighting).outline_px(camera) for each in (self._records[-1], record)]
        before, photographer = Capture.read(self._folders[-1]), self._guard.photographer
        if background_has_moved(before, capture, np.array(outlines_px), photographer.devices.camera.info):
            raise Refusal(
                "The camera or the projector has moved since this calibration was interrupted, so its poses would not "
                "fit together.",
                "Calibrate from the start.",
                Action.restart_calibration,
            )
        self._was_interrupted = False
