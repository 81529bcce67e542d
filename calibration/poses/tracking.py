"""Where the board was at each stop of a sweep."""

from dataclasses import dataclass, replace

import numpy as np
from nelu3d.calibration.camera.self_calibration import estimate_camera, rough_camera
from nelu3d.calibration.poses.adjustment import TIP, TURN, Adjusted, Beliefs, Geometry, adjust, first_guess
from nelu3d.calibration.poses.motion import Motion
from nelu3d.calibration.poses.sightings import Sightings, sight_stops, sight_views
from nelu3d.calibration.poses.stage import MAX_SCALE_DIFFERENCE, StageLine, fit_stage_line, require_same_scale

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, Sweep

MAX_REPROJECTION_PX = 1.0  # for each 2,000 pixels of image width, and at least this
LEAST_TRAVEL_SHARE = 0.005  # of the board's distance
CORNER_BIAS_PX = 0.01  # errors below this may be the corner finder's own, and say nothing about the board
TIP_SPREAD = np.radians(0.1)  # over the whole travel
TIP_SIGMAS = 1.2  # these count the whole sweep as one view, so chance seldom reaches one
TRIAL_STOPS = 40  # are enough to choose between models of the board


@dataclass(frozen=True, eq=False)
class Track:
    camera: CameraModel
    board: Board  # with the width and height that the sweep shows, where these clearly differ from the stated ones
    motion: Motion
    stops: list[Stop]  # the usable ones, nearest to the camera first, as in motion.travel_mm
    left_out: dict[str, str]  # folder name, and why


def track_sweep(sweep: Sweep, progress: Progress) -> Track:
    board, sightings = sweep.board, sight_stops(sweep, progress)
    seen = list(sightings.seen.values())
    camera = sweep.camera or rough_camera(seen, _positions(sightings), board, sightings.size)
    _require_movement(first_guess(seen, board, camera))
    stage_is_witness = True
    if sweep.camera is None:
        views = sight_views(sweep, sightings.size, None, progress)
        camera, stage_is_witness = estimate_camera(seen, _positions(sightings), views, board, camera)
        if views:  # corners found without the lens have a slight bias, which is enough to add 0.02% to the focal length
            views = sight_views(sweep, sightings.size, camera, progress)
            camera, stage_is_witness = estimate_camera(seen, _positions(sightings), views, board, camera)

    while True:
        fit = _fit_board(sightings, board, camera)
        _require_good_fit(fit, board)
        line = fit_stage_line(_positions(sightings), fit.geometry.travel_mm, _pixel_mm(fit.geometry))
        if line:
            require_same_scale(line, board)
        faults = _faults(list(sightings.seen), fit, line)
        if not faults:
            return _track(sightings, board, fit, line, stage_is_witness)
        for stop, reason in faults.items():
            sightings.leave_out(stop, reason)
        sightings.require_enough()


def _positions(sightings: Sightings) -> np.ndarray:
    return np.array([stop.position_mm for stop in sightings.seen], float)


def _pixel_mm(geometry: Geometry) -> float:
    return float(geometry.centre_mm[2]) / geometry.camera.focal_px


def _require_movement(geometry: Geometry) -> None:
    moved_mm = np.ptp(geometry.travel_mm) * (geometry.axis @ geometry.camera_from_board[:, 2])
    if moved_mm < LEAST_TRAVEL_SHARE * geometry.centre_mm[2]:
        raise Refusal(
            f"The board moved only {moved_mm:.1f} mm in depth during the sweep. Check that the stage has power, that "
            "it carries the board, and that it runs towards or away from the camera."
        )


def _fit_board(sightings: Sightings, board: Board, camera: CameraModel) -> Adjusted:
    """A stretched print, a bowed board or a pitching stage is believed only when the corners clearly show it."""
    seen = list(sightings.seen.values())
    trial = seen[:: -(-len(seen) // TRIAL_STOPS)]
    plain = adjust(trial, board, first_guess(trial, board, camera), Beliefs())
    corners = len(np.unique(np.concatenate([each.ids for each in trial])))
    stretch, bow_mm = 0.005, max(board.size_mm) / 200

    def badness(choice: tuple[Beliefs, int]) -> float:
        beliefs, unknowns = choice
        error_px = adjust(trial, board, plain.geometry, beliefs).reprojection_px
        return 4 * corners * np.log(np.hypot(error_px, CORNER_BIAS_PX)) + 9 * unknowns

    choices = (Beliefs(), 0), (Beliefs(stretch), 2), (Beliefs(bow_mm=bow_mm), 3), (Beliefs(stretch, bow_mm), 5)
    beliefs = min(choices, key=badness)[0]
    tipping = replace(beliefs, tip_per_mm=TIP_SPREAD / np.ptp(plain.geometry.travel_mm))
    tipped = adjust(trial, board, plain.geometry, tipping)
    tip = tipped.geometry.tip_per_mm
    if tip @ np.linalg.solve(tipped.covariance[np.ix_(TIP, TIP)], tip) > TIP_SIGMAS**2:
        beliefs = tipping
    return adjust(seen, board, first_guess(seen, board, camera), beliefs)


def _require_good_fit(fit: Adjusted, board: Board) -> None:
    if not fit.reprojection_px <= MAX_REPROJECTION_PX * max(fit.geometry.camera.width / 2000, 1):
        raise Refusal(
            f"No straight motion fits the board's corners better than {fit.reprojection_px:.1f} pixels. Check that the "
            "camera file belongs to this camera and lens, and that the board and camera are fixed firmly."
        )
    tilt_sigma = np.sqrt(np.abs(fit.covariance[TURN, TURN]).max())
    if not tilt_sigma * max(board.size_mm) / 2 <= 3 * _pixel_mm(fit.geometry):
        raise Refusal(
            "Too little of the board's squares is in view to tell its tilt. Move it until at least two of its sides "
            "show at most stops."
        )


def _faults(stops: list[Stop], fit: Adjusted, line: StageLine | None) -> dict[Stop, str]:
    faults = {}
    travel_mm = fit.geometry.travel_mm
    for index, stop in enumerate(stops):
        if fit.stop_error_px[index] > max(6 * np.median(fit.stop_error_px), 0.3):
            faults[stop] = f"the board is {fit.stop_error_px[index]:.1f} pixels off its line: something was bumped"
        elif line and stop.position_mm is not None and not line.agrees[index]:
            faults[stop] = f"its stage position and its markers disagree by {abs(line.miss_mm[index]):.2f} mm"
    if faults:
        return faults
    order = np.argsort(travel_mm)
    repeats = np.diff(travel_mm[order]) < min(0.2 * np.ptp(travel_mm) / len(stops), _pixel_mm(fit.geometry))
    for group in np.split(order, np.flatnonzero(~repeats) + 1):
        kept, *others = sorted(group)
        faults |= {stops[index]: f"the board had not moved from stop {stops[kept].folder.name}" for index in others}
    return faults


def _track(sightings: Sightings, board: Board, fit: Adjusted, line: StageLine | None, stage_is_witness: bool) -> Track:
    geometry = fit.geometry
    travel_mm = line.best_travel(geometry.travel_mm, fit.travel_sigma_mm) if line else geometry.travel_mm
    # A stage's screw is truer than a printer, but not truer than a print that somebody has measured.
    measured = board.measured_width_mm or board.measured_height_mm
    scale = 1 / line.scale if line and line.scales_differ and not measured else 1.0
    size_mm = np.multiply(board.size_mm, scale) * (1 + geometry.stretch[0] * np.array([1, -1]))
    if tuple(size_mm) != board.size_mm:
        board = board.model_copy(
            update={"measured_width_mm": float(size_mm[0]), "measured_height_mm": float(size_mm[1])}
        )
    order = np.argsort(travel_mm)
    nearest_centre_mm = (geometry.centre_mm + travel_mm.min() * geometry.axis) * scale
    motion = Motion(
        geometry.camera_from_board,
        nearest_centre_mm - geometry.camera_from_board[:, :2] @ size_mm / 2,
        geometry.axis,
        (travel_mm[order] - travel_mm.min()) * scale,
        fit.reprojection_px,
        line is not None and stage_is_witness and line.slope_sigma < MAX_SCALE_DIFFERENCE / 2,
        geometry.bow_mm * scale,
        travel_mm[order, None] * geometry.tip_per_mm,
    )
    stops = list(sightings.seen)
    return Track(geometry.camera, board, motion, [stops[index] for index in order], sightings.left_out)
