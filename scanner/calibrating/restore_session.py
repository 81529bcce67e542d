"""Restoring a calibration after a bump, from a pose or two of the board, and tying a new empty scene to it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.files import atomic
from nelu3d.core.progress import Progress
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor
from nelu3d.scanner.acquisition import scanning
from nelu3d.scanner.acquisition.brackets import take_with_brackets
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.calibrating.poses.next_pose import TILT_DEG, instruction_for
from nelu3d.scanner.calibrating.poses.watching import photograph_board
from nelu3d.scanner.operators import Edge, OperatorAction, Placement
from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration

if TYPE_CHECKING:
    from nelu3d.calibration.restoring import LitBoard
    from nelu3d.reconstruction.drift.motion import ProjectorMotion

_POSES: list[tuple[Edge, float]] = [("right", -0.25), ("left", 0.25), ("top", -0.3), ("bottom", 0.3)]  # of the depth
_ROUNDS = 3

log = logging.getLogger(__name__)


class RestoreSession:
    """Until `done`, have `instruction` carried out, and call `step`. A step that is refused can be tried again.

    The poses lie between two photographs of the background. If those agree, nothing moved in between.
    """

    def __init__(
        self, guard: DeviceGuard, calibrations: Calibrations, kept: KeptCalibration, folder: Path, progress: Progress
    ) -> None:
        """It photographs the bench as it stands. `folder` is for the restored calibration."""
        self._guard, self._calibrations, self.kept, self._folder = guard, calibrations, kept, folder
        self._limit_mm = DriftMonitor(kept, guard.profile.accuracy).limit_mm
        self._before = take_with_brackets(guard.photographer, progress, needs_light=False)[0].capture
        self._poses: list[tuple[Capture, LitBoard]] = []
        self._motion: ProjectorMotion | None = None  # also if the poses show none
        self._rounds, self._asked_for_card = 0, False
        self.action: Placement | OperatorAction = self._placement()
        self.text = ""  # the outcome, once there is one

    @property
    def done(self) -> bool:
        return bool(self.text)

    @property
    def instruction(self) -> str:
        if not isinstance(action := self.action, Placement):
            return action
        side = "further from" if action.offset_mm > 0 else "nearer to"
        offset = f", but {abs(action.offset_mm):g} mm {side} the camera" if action.offset_mm else ""
        return instruction_for(action, f"in the middle of the volume{offset}")

    def step(self, progress: Progress | None = None) -> None:
        with self._guard.looking(progress) as progress:
            if isinstance(self.action, Placement):
                self._add_pose(progress)
            else:
                self._conclude(scanning.capture_empty(self._guard.photographer, self.kept, progress))

    def _placement(self) -> Placement:
        summary, (far_edge, share) = self.kept.summary, _POSES[len(self._poses)]
        corners_mm = np.array(summary.volume_corners_mm)
        x, y = CameraModel.from_json(summary.camera).project(corners_mm.mean(0, keepdims=True))[0]
        offset_mm = float(f"{share * np.ptp(corners_mm[:, 2]):.2g}")
        return Placement(centre_px=(x, y), offset_mm=offset_mm, far_edge=far_edge, tilt_deg=TILT_DEG)

    def _add_pose(self, progress: Progress) -> None:
        from nelu3d.calibration.restoring import LitBoard, has_moved, motion_from

        progress.report("Finding the projector", 0, 1)
        shot, calibration = photograph_board(self._guard.photographer, progress), self.kept.loaded().without_finer
        if shot.problem:
            raise shot.problem
        capture = shot.take.capture
        poses = [*self._poses, (capture, LitBoard.of(capture, self._guard.profile.printed_board, calibration))]
        motion = motion_from([board for _, board in poses], calibration, self._limit_mm)
        log.info("Pose %d: %.3f mm, sigma %.3f mm", len(poses), motion.shift_mm, motion.sigma_mm)
        progress.report("Finding the projector", 1, 1)
        # One plane cannot tell a turn from a slide, but that matters only if something has moved.
        moved, last = has_moved(motion, calibration, self._limit_mm), len(poses) == len(_POSES)
        sure = not moved or (len(poses) > 1 and motion.sigma_mm < self._limit_mm * (1 if last else 0.5))
        if last and not sure:
            raise Refusal(
                "These poses do not show exactly where the projector now stands.",
                "Start again, and tilt the board further. Otherwise calibrate again.",
                (Action.restore, Action.calibrate),
            )
        self._poses, self._motion = poses, motion if moved else None
        self.action = OperatorAction.CLEAR_BENCH if sure else self._placement()

    def _conclude(self, empty: Capture) -> None:
        from nelu3d.reconstruction.drift.following import can_be_reference, is_unmoved

        calibration = self.kept.loaded()
        usable = can_be_reference(empty, calibration)
        if not (usable or self._asked_for_card):
            self.action, self._asked_for_card = OperatorAction.FIX_CARD, True
            return
        earlier = (self._before, self._poses[0][0])
        tied = usable and any(is_unmoved(each, empty, calibration, self._limit_mm) for each in earlier)
        self._rounds += 1
        if tied or not usable:
            self._finish(empty, tied)
        elif self._rounds < _ROUNDS:
            self._before, self._poses = empty, []
            self.action = self._placement()
        else:
            raise Refusal(
                "The patterns on the background keep moving, so the calibration cannot be restored.",
                "Let the projector warm up, fix it and the background firmly, and start again.",
                Action.restore,
            )

    def _finish(self, empty: Capture, tied: bool) -> None:
        from nelu3d.calibration.restoring import restored

        motion, accuracy = self._motion, self._guard.profile.accuracy
        if motion is None:
            DriftMonitor(self.kept, accuracy).note_restored(empty, tied)
            outcome = "The projector has not moved. The empty scene is saved."
        else:
            with atomic(self._folder) as draft:
                new = self.kept.begin_successor(draft)
                restored(self.kept.loaded(), motion).save(new.file)
                for index, (capture, _) in enumerate(self._poses):
                    capture.write(draft / "poses" / f"{index:03d}")
                DriftMonitor(new, accuracy).note_restored(empty, tied)
            self.kept = self._calibrations.adopt(KeptCalibration(self._folder))
            outcome = (
                f"The calibration is restored. The projector's move had shifted depths by {motion.shift_mm:.2f} mm. "
                f"The correction is accurate to about {2 * motion.sigma_mm:.2f} mm."
            )
        self.text = outcome if tied else f"{outcome} Too little of the background is lit to check scans against."
        log.info("%s", self.text)
