"""What a stage adds to the poses: they keep one attitude and lie on one line, at places that it may have reported."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from nelu3d.calibration.camera.bundle import (
    POSE,
    SHARED,
    STAGE_AXIS,
    STAGE_ORIGIN,
    STAGE_PITCH,
    STAGE_SCALE,
    STAGE_TURN,
    Bundle,
)
from nelu3d.calibration.camera.normal_equations import NormalEquations
from nelu3d.calibration.camera.priors import Group, Priors

_SAME_ATTITUDE = np.radians(3)
_OFF_LINE = 0.01  # of the board's distance
_PITCH = np.radians(0.1)  # one sigma, over the whole travel
STIFF_PX, LOOSE_PX = 0.002, 0.3  # how far a stage's wobble moves the board's edge


@dataclass(frozen=True, eq=False)
class StageModel:
    """The unknowns are small corrections to a first line, in a frame whose z runs along that line."""

    stops: np.ndarray  # indices of the poses that the stage carried
    attitude: np.ndarray  # (3, 3), camera from board
    origin_mm: np.ndarray
    stage_from_camera: np.ndarray  # (3, 3)
    wobble_px: float = STIFF_PX
    reported_mm: np.ndarray | None = None  # the stage's positions as travel
    reported_sigma_mm: np.ndarray | None = None  # infinite where there is none

    @classmethod
    def through(cls, bundle: Bundle, stops: np.ndarray) -> "StageModel | None":
        """Fit a first line, or return None unless most of those poses look as if a stage had carried them."""
        rotations, centres_mm = Rotation.from_matrix(bundle.rotations[stops]), bundle.centres_mm[stops]
        attitude = Rotation.from_rotvec(np.median((rotations * rotations[0].inv()).as_rotvec(), 0)) * rotations[0]
        origin_mm = np.median(centres_mm, 0)
        frame = np.linalg.svd(centres_mm - origin_mm, full_matrices=False)[2][::-1]
        frame = frame * np.copysign(1, frame[2] @ attitude.as_matrix()[:, 2])
        alike = (rotations * attitude.inv()).magnitude() < _SAME_ATTITUDE
        in_line = np.linalg.norm((centres_mm - origin_mm) @ frame[:2].T, axis=1) < _OFF_LINE * origin_mm[2]
        return cls(stops, attitude.as_matrix(), origin_mm, frame) if (alike & in_line).mean() > 2 / 3 else None

    def with_unknowns(self, priors: Priors, bundle: Bundle) -> Priors:
        pitch = _PITCH / np.ptp(self.travel_mm(bundle))
        sigmas = np.r_[np.full(3, 0.3), np.full(3, self.origin_mm[2]), np.full(2, 0.3)]
        line = Group(np.r_[STAGE_TURN, STAGE_ORIGIN, STAGE_AXIS], sigmas)
        return priors.with_group("stage", line).with_group("pitch", Group(STAGE_PITCH, pitch, (0.0, 0.2, 1.0)))

    def travel_mm(self, bundle: Bundle) -> np.ndarray:
        along = (bundle.centres_mm[self.stops] - self.origin_mm) @ self.stage_from_camera[2]
        return along * np.hypot(1, np.linalg.norm(bundle.shared[STAGE_AXIS]))

    def add_to(self, equations: NormalEquations, bundle: Bundle) -> None:
        shared, frame, travel_mm = bundle.shared, self.stage_from_camera, self.travel_mm(bundle)
        places = (bundle.centres_mm[self.stops] - self.origin_mm) @ frame.T
        turns = Rotation.from_matrix(bundle.rotations[self.stops] @ self.attitude.T).as_rotvec()
        wobble_mm = self.wobble_px * bundle.pixel_mm
        for index, stop in enumerate(self.stops):
            rows, along = np.zeros((POSE, SHARED + POSE + 1)), places[index, 2]
            reported_mm = 0.0 if self.reported_mm is None else self.reported_mm[index]
            rows[:3, STAGE_TURN], rows[:3, STAGE_PITCH] = -np.eye(3), -along * np.eye(3)
            rows[3:, STAGE_ORIGIN] = -np.eye(3)
            rows[3:5, STAGE_AXIS] = -along * np.eye(2)
            rows[5, STAGE_SCALE] = -reported_mm
            pose = np.r_[turns[index], places[index, :2], travel_mm[index] - reported_mm]
            rows[:, -1] = -pose - rows[:, :SHARED] @ shared
            rows[:3, SHARED : SHARED + 3], rows[3:, SHARED + 3 : -1] = np.eye(3), frame
            rows[3:5, SHARED + 3 : -1] -= np.outer(shared[STAGE_AXIS], frame[2])
            reported_sigma_mm = np.inf if self.reported_sigma_mm is None else self.reported_sigma_mm[index]
            sigmas = np.r_[np.full(3, wobble_mm / bundle.half_board_mm.max()), np.full(2, wobble_mm), reported_sigma_mm]
            equations.add(stop, rows / sigmas[:, None])
