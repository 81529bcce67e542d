"""Finding a bumped projector again from a pose or two of the board, whose corners say where its stripes now fall."""

import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import cv2
import numpy as np
import scipy

from nelu3d.calibration.poses.known_board import place_board
from nelu3d.calibration.target.detection import find_board
from nelu3d.core.board import Board
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.reconstruction.drift.following import cut_tiles
from nelu3d.reconstruction.drift.light_geometry import Readings
from nelu3d.reconstruction.drift.locating import Located, locate
from nelu3d.reconstruction.drift.motion import ProjectorMotion, fit_motion
from nelu3d.reconstruction.drift.tiles import SIDE
from nelu3d.reconstruction.field.calibration import Calibration

_MIN_TILES, _MIN_FOUND = 20, 0.3  # of the board's lit tiles
_MAX_CONTRAST_CHANGE = 0.15
_REACH = 0.01  # of the distance. Whoever puts a projector back may undo a slide with a turn, which one pose cannot see
_MIN_INLIERS = 0.7


@dataclass(frozen=True, eq=False)
class LitBoard:
    points_mm: np.ndarray  # by the corners
    located: Located  # by the light

    @classmethod
    def of(cls, capture: Capture, board: Board, calibration: Calibration) -> "LitBoard":
        linear = calibration.response.linearise(capture)
        corners, tiles = find_board(linear.white, board, calibration.camera), cut_tiles(linear, calibration)
        if corners is None:
            raise Refusal("The board was not found.", "It must be lit, sharp and mostly in view.")
        hull, lit = cv2.convexHull(corners.pixels.astype(np.float32)), tiles.lit(0.4)
        inside_px = np.array([cv2.pointPolygonTest(hull, tuple(each), True) for each in tiles.centres_px[lit].tolist()])
        on_board = lit[inside_px > SIDE / 2 * tiles.binning]
        located = locate(tiles, on_board, calibration, absolute=True) if len(on_board) else None
        if not located or len(located.w) < max(_MIN_TILES, _MIN_FOUND * len(on_board)):
            raise Refusal(
                "The calibration does not recognise the patterns on the board.",
                "Prop the board in the middle of the light. If it is already there, the projector's picture has "
                "changed or is not made of stripes, so calibrate again.",
                Action.calibrate,
            )
        points_mm = place_board(corners, board, calibration.summary).intersect(0, np.zeros(3), located.rays)[0]
        return cls(points_mm, located)


def motion_from(boards: list[LitBoard], calibration: Calibration, limit_mm: float) -> ProjectorMotion:
    """Refuses if the light has done anything but move."""
    rays, w, sigmas, contrasts = (
        np.concatenate([getattr(each.located, name) for each in boards]) for name in ("rays", "w", "sigma", "contrast")
    )
    points_mm, seen = np.concatenate([each.points_mm for each in boards]), Readings(calibration, rays, w)
    # A pose is a little off as a whole: in depth, and in each of its tilts.
    poses = scipy.linalg.block_diag(
        *(np.c_[np.ones(len(each.points_mm)), _normalise(each.points_mm[:, :2])] for each in boards)
    )
    shared_w = poses * calibration.summary.repeatability_mm / seen.mm_per_w[:, None]
    motion = fit_motion(points_mm, seen, sigmas, _REACH * float(np.median(points_mm[:, 2])), shared_w)
    if abs(np.median(contrasts) - 1) > _MAX_CONTRAST_CHANGE:
        cause = "The projector's focus or picture has changed. Poses of the board cannot correct that."
    elif motion.fit.inliers.mean() < _MIN_INLIERS or motion.scatter_mm > 2 * limit_mm:
        cause = "No movement of the projector explains the board: a lens has changed, or the board is bent."
    else:
        return motion
    raise Refusal(cause, "Undo that change, or calibrate again.", Action.calibrate)


def has_moved(motion: ProjectorMotion, calibration: Calibration, limit_mm: float) -> bool:
    """Only a movement beyond a pose's own error counts. To correct for less would only add that error."""
    return motion.seen_mm > max(limit_mm / 2, 2 * calibration.summary.repeatability_mm)


def restored(calibration: Calibration, motion: ProjectorMotion) -> Calibration:
    moved = calibration.moved(motion.calibrated_from_camera)
    anew = {"id": uuid.uuid4().hex[:12], "created": datetime.now(UTC), "restored_from": calibration.summary.id}
    return replace(moved, summary=moved.summary.model_copy(update=anew))


def _normalise(places_mm: np.ndarray) -> np.ndarray:
    """Scale each coordinate to run from -1 to 1."""
    return 2 * (places_mm - places_mm.min(0)) / np.ptp(places_mm, axis=0) - 1
