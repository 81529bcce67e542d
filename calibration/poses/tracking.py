"""Where the board was at each stop, from its corners and from the stage if there was one."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.calibration.camera.adjustment import CORNER_BIAS_PX, RIGID_ADVICE, Adjusted, Problem, adjust
from nelu3d.calibration.camera.bundle import FOCAL, PRINT_SCALE, STAGE_SCALE, Bundle
from nelu3d.calibration.camera.intrinsics import (
    MAX_LENGTH_UNCERTAINTY,
    TILT_ADVICE,
    find_outlier_stops,
    guess_camera,
    length_uncertainty,
    with_focal,
)
from nelu3d.calibration.camera.priors import Group, Priors
from nelu3d.calibration.camera.stage_model import LOOSE_PX, StageModel
from nelu3d.calibration.poses.sightings import Sightings, find_spoilt_stops, sight_stops, sight_views
from nelu3d.calibration.poses.stage_positions import MAX_SCALE_DIFFERENCE, StageLine, fit_stage_line, require_same_scale
from nelu3d.calibration.target.detection import Corners
from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, Sweep

_MAX_REPROJECTION_PX = 1.0  # for each 2,000 pixels of image width, and at least this
_MIN_TRAVEL_SHARE = 0.005  # of the board's distance
_MAX_WOBBLE = 1.6  # how much worse the corners may fit a stiff stage than free poses
_VERIFIED_SCALE = 0.002
_MAX_UNCERTAINTY_BY_CORNERS = 0.015  # uncertainty of a length with no stage, before the light tightens it


@dataclass(frozen=True, eq=False)
class Track:
    board: Board
    stops: list[Stop]  # the usable ones; the fit holds their poses, and after them those of the tilted views
    fit: Adjusted
    left_out: dict[str, str]  # folder name, and why
    scale_verified: bool

    def outline_mm(self, stop: int) -> np.ndarray:
        """Return the convex part of the board that is in view, as (n, 2) from its middle."""
        bundle, corners = self.fit.bundle, self.fit.problem.seen[stop]
        board = bundle.half_board_mm * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        if not corners.anchored:
            board = cv2.convexHull(np.float32(corners.points_mm[:, :2] - bundle.half_board_mm))[:, 0]
        outline = board * (1 + bundle.shared[PRINT_SCALE])
        eye = -bundle.centres_mm[stop] @ bundle.rotations[stop]
        border = np.c_[bundle.corner_slopes, np.ones(4)] @ bundle.rotations[stop]
        if border[:, 2].min() < 0.02:  # the horizon of a steep board is in view
            return outline
        view = eye[:2] - border[:, :2] * eye[2] / border[:, 2:]
        return cv2.intersectConvexConvex(np.float32(view), np.float32(outline))[1].reshape(-1, 2).astype(float)

    def outline_in_camera(self, stop: int) -> np.ndarray:
        """Return points (n, 3) all along that outline."""
        bundle, corners = self.fit.bundle, self.outline_mm(stop)
        along = np.linspace(corners, np.roll(corners, -1, 0), 8, endpoint=False, axis=1).reshape(-1, 2)
        return along @ bundle.rotations[stop, :, :2].T + bundle.centres_mm[stop]

    def outline_px(self, stop: int) -> np.ndarray:
        return self.fit.bundle.camera.project(self.outline_in_camera(stop))


def track_sweep(sweep: Sweep, progress: Progress) -> Track:
    sightings = sight_stops(sweep, progress)
    board, views = sightings.board, sight_views(replace(sweep, board=sightings.board), sightings.size, progress)
    while True:
        fit = _fit_corners(sightings, views, board, sweep.camera)
        stage, line = fit.problem.stage, None
        if stage:
            line = fit_stage_line(_positions(sightings), stage.travel_mm(fit.bundle), fit.bundle.pixel_mm)
        faults = (stage and find_spoilt_stops(sightings)) or _find_faults(list(sightings.seen), fit, line)
        if not faults:
            break
        for stop, reason in faults.items():
            sightings.leave_out(stop, reason)
        sightings.require_enough()
    verified = False
    if line:
        fit, verified = _adjust_with_positions(fit, line, board)
    require_sure_lengths(fit, sweep.camera is not None, MAX_LENGTH_UNCERTAINTY if line else _MAX_UNCERTAINTY_BY_CORNERS)
    return Track(board, list(sightings.seen), fit, sightings.left_out, verified)


def _positions(sightings: Sightings) -> np.ndarray:
    return np.array([stop.position_mm for stop in sightings.seen], float)


def _fit_corners(sightings: Sightings, views: list[Corners], board: Board, given: CameraModel | None) -> Adjusted:
    """Fit free poses, or poses on a stage if the corners fit that about as well."""
    seen, stops = [*sightings.seen.values(), *views], np.arange(len(sightings.seen))
    start = Bundle.guess(seen, board.size_mm, given or guess_camera(seen, sightings.size))
    _require_movement(start.of_stops(stops))
    stage, positions = StageModel.through(start, stops), _positions(sightings)
    if stage and not (given or views) and np.ptp(np.nan_to_num(positions)) and np.isfinite(positions).sum() > 1:
        known = np.isfinite(positions)  # the focal length at which the board moves about as far as the stage says
        ratio = np.clip(np.ptp(positions[known]) / (np.ptp(stage.travel_mm(start)[known]) + 1e-9), 0.2, 5)
        start = Bundle.guess(seen, board.size_mm, with_focal(start.camera, start.camera.focal_px * ratio))
        stage = StageModel.through(start, stops)
    priors = Priors.of_camera_and_board(start, intrinsics_given=given is not None)
    fit = adjust(Problem(seen, priors), start)
    if stage:
        free_px = np.hypot(np.median(fit.stop_error_px), CORNER_BIAS_PX)
        for model in (stage, replace(stage, wobble_px=LOOSE_PX)):
            staged = adjust(Problem(seen, stage.with_unknowns(priors, start), model), start)
            if np.percentile(staged.stop_error_px[stops], 25) < _MAX_WOBBLE * free_px or _has_bumped_stop(staged):
                fit = staged
                break
    _require_good_fit(fit)
    return fit


def _has_bumped_stop(fit: Adjusted) -> bool:
    """One stop that is off the line pulls the line away from the others, until it is left out."""
    return bool(0 < find_outlier_stops(fit).mean() < 1 / 3)


def _require_movement(bundle: Bundle) -> None:
    edges_mm = bundle.rotations[:, :, :2] @ (bundle.half_board_mm[:, None] * [[-1, 1, 0, 0], [0, 0, -1, 1]])
    moved_mm = np.ptp(bundle.normals[0] @ (edges_mm + bundle.centres_mm[..., None]))
    if moved_mm < _MIN_TRAVEL_SHARE * np.median(bundle.centres_mm[:, 2]):
        raise Refusal(
            f"The board moved only {moved_mm:.1f} mm in depth during the sweep.",
            "Move it towards and away from the camera between stops. If a stage carries it, check that the stage has "
            "power, and that it runs in that direction.",
        )


def _require_good_fit(fit: Adjusted) -> None:
    bundle = fit.bundle
    if not fit.reprojection_px <= _MAX_REPROJECTION_PX * max(bundle.camera.width / 2000, 1):
        raise Refusal(
            f"No lens and poses fit the board's corners better than {fit.reprojection_px:.1f} pixels.", RIGID_ADVICE
        )
    tilt_sigma = np.sqrt(np.median(fit.pose_covariance[:, [0, 1], [0, 1]].max(1)))
    if not tilt_sigma * bundle.half_board_mm.max() <= 3 * bundle.pixel_mm:
        raise Refusal(
            "Too little of the board's squares is in view to tell its tilt.",
            "Move it until at least two of its sides show at most stops.",
        )


def _find_faults(stops: list[Stop], fit: Adjusted, line: StageLine | None) -> dict[Stop, str]:
    faults, bundle = {}, fit.bundle
    for index, (stop, off) in enumerate(zip(stops, find_outlier_stops(fit), strict=False)):
        error_px = fit.stop_error_px[index]
        if off and fit.problem.stage:
            faults[stop] = f"the board is {error_px:.1f} pixels off the stage's line: something was bumped"
        elif off:
            faults[stop] = f"its corners are {error_px:.1f} pixels from any pose: the board was bent or moving"
        elif line and stop.position_mm is not None and not line.agrees[index]:
            faults[stop] = f"its stage position and its markers disagree by {abs(line.miss_mm[index]):.2f} mm"
    if faults:
        return faults
    places = np.c_[bundle.centres_mm, bundle.normals * bundle.half_board_mm.max()][: len(stops)]
    same_mm = min(0.2 * np.ptp(places, axis=0).max() / len(stops), bundle.pixel_mm)
    for index, stop in enumerate(stops):
        if len(twins := np.flatnonzero(np.linalg.norm(places[:index] - places[index], axis=1) < same_mm)):
            faults[stop] = f"the board had not moved from stop {stops[twins[0]].folder.name}"
    return faults


def _adjust_with_positions(fit: Adjusted, line: StageLine, board: Board) -> tuple[Adjusted, bool]:
    """Add the stage's positions to the fit, and say whether print and stage bear out each other's scale.

    A print that is too small looks just like a focal length that is too long, unless the board was tilted.
    """
    stage, priors = fit.problem.stage, fit.problem.priors
    assert stage is not None
    focal_sigma = float(np.sqrt(fit.covariance[FOCAL, FOCAL][0])) / fit.bundle.camera.focal_px
    stage_gives_focal = focal_sigma > MAX_LENGTH_UNCERTAINTY / 2
    if not (stage_gives_focal and abs(np.log(line.scale)) < 4 * focal_sigma + MAX_SCALE_DIFFERENCE):
        require_same_scale(line, board, focal_is_known=0 < focal_sigma < abs(line.scale - 1) / 4)
    if line.scales_differ and not stage_gives_focal:
        # A stage's screw is truer than a printer, but not truer than a print that somebody has measured.
        measured = board.measured_width_mm or board.measured_height_mm
        priors = priors.with_group("scale", Group(STAGE_SCALE if measured else PRINT_SCALE, MAX_SCALE_DIFFERENCE))
    sigma_mm = np.where(line.agrees, line.scatter_mm / line.scale, np.inf)
    stage = replace(stage, reported_mm=np.nan_to_num(line.reading_mm), reported_sigma_mm=sigma_mm)
    agree = abs(line.scale - 1) + 2 * line.slope_sigma < _VERIFIED_SCALE
    return adjust(replace(fit.problem, priors=priors, stage=stage), fit.bundle), agree and not stage_gives_focal


def require_sure_lengths(fit: Adjusted, given: bool, limit: float) -> None:
    """`given` is whether the sweep has a camera file."""
    if not length_uncertainty(fit) <= limit:
        cause = "The camera file's intrinsics do not fit the photographs" if given else "The sweep has no camera file"
        raise Refusal(
            f"{cause}, and its poses cannot determine the lens well enough: lengths could be off by more than "
            f"{limit:.1%}.",
            f"Add about ten stops, or photographs in the sweep's views folder, {TILT_ADVICE}.",
        )
