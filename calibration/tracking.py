"""Where the board was at each stop of a sweep."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares

from calibration.detection import find_board
from calibration.motion import Motion
from core.board import Board
from core.camera import CameraModel
from core.errors import Refusal
from core.images import read_image
from core.progress import Progress
from core.sweep import Stop, Sweep


@dataclass(frozen=True, eq=False)
class Track:
    camera: CameraModel
    board: Board
    motion: Motion
    stops: list[Stop]  # the usable ones, nearest to the camera first, as in motion.travel_mm
    left_out: dict[str, str]  # folder name, and why


def track_sweep(sweep: Sweep, progress: Progress) -> Track:
    camera = sweep.camera
    if camera is None:
        raise Refusal(f"{sweep.folder} has no camera.json. Add one.")
    stops, seen, poses, left_out = [], [], [], {}
    for stop in progress.track("Tracking the board", sweep.stops):
        if corners := find_board(read_image(stop.folder / "white.png"), sweep.board):
            stops.append(stop)
            seen.append(corners)
            poses.append(
                np.ravel(cv2.solvePnP(corners.points_mm, corners.pixels, camera.matrix, camera.distortion)[1:])
            )
        else:
            left_out[stop.folder.name] = "the board was not found"
    origins = np.array(poses)[:, 3:]
    axis = np.linalg.svd(origins - origins.mean(0))[2][0]
    axis *= np.sign(axis[2])
    travel = (origins - origins[0]) @ axis
    which = np.repeat(np.arange(len(seen)), [len(corners.ids) for corners in seen])
    points, pixels = np.vstack([c.points_mm for c in seen]), np.vstack([c.pixels for c in seen])
    staged = stops[0].position_mm is not None
    if staged:
        positions = np.array([stop.position_mm for stop in stops], float)
        travel = (positions - positions[0]) * np.sign((positions - positions[0]) @ travel)

    def travels(x: np.ndarray) -> np.ndarray:
        return travel if staged else np.r_[0, x[9:]]

    def residuals(x: np.ndarray) -> np.ndarray:
        moved = travels(x)[which, None] * x[6:9] / np.linalg.norm(x[6:9])
        return (camera.project(points @ cv2.Rodrigues(x[:3])[0].T + x[3:6] + moved) - pixels).ravel()

    fit = least_squares(residuals, np.r_[poses[0], axis, [] if staged else travel[1:]], method="lm")
    travel, axis = travels(fit.x), fit.x[6:9] / np.linalg.norm(fit.x[6:9])
    order = np.argsort(travel)
    motion = Motion(
        cv2.Rodrigues(fit.x[:3])[0],
        fit.x[3:6] + travel.min() * axis,
        axis,
        travel[order] - travel.min(),
        float(np.sqrt(2 * np.mean(fit.fun**2))),
        staged,
    )
    return Track(camera, sweep.board, motion, [stops[i] for i in order], left_out)
