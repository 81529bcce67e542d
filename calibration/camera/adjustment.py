"""Bundle adjustment: Gauss-Newton on the poses and the shared unknowns, over corners, stage and light together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nelu3d.calibration.camera.bundle import (
    FLATNESS,
    INTRINSICS,
    POSE,
    PRINT,
    SHARED,
    Bundle,
    height_terms,
    print_terms,
)
from nelu3d.calibration.camera.normal_equations import NormalEquations
from nelu3d.calibration.camera.priors import Priors
from nelu3d.calibration.camera.stage_model import StageModel
from nelu3d.calibration.target.detection import Corners
from nelu3d.core.errors import Refusal
from nelu3d.geometry.robust import cauchy

CORNER_BIAS_PX = 0.01  # errors below this may be the corner finder's own, and say nothing about the board
_SHARING_POSES = 2.0  # a misprinted corner is wrong in every pose, so poses are not independent either
_CHOOSING_ROUNDS = range(2, 14)  # the first two find the outliers, which a wider prior would otherwise absorb
RIGID_ADVICE = (
    "Check that the board is stiff and stands still, that the focus and zoom stay fixed, and that any camera file "
    "belongs to this camera and lens."
)

Ties = Callable[[Bundle], tuple[list[int], np.ndarray]]


@dataclass(frozen=True, eq=False)
class Problem:
    seen: list[Corners]
    priors: Priors
    stage: StageModel | None = None
    light: Ties | None = None  # normal equations that tie some of the stops together


@dataclass(frozen=True, eq=False)
class Adjusted:
    problem: Problem  # with the widths of prior that were chosen
    bundle: Bundle
    reprojection_px: float  # root mean square distance, outliers aside
    stop_error_px: np.ndarray  # (stops,) median distance
    covariance: np.ndarray  # (SHARED, SHARED)
    pose_covariance: np.ndarray  # (stops, POSE, POSE), without the light and with the shared unknowns known


def adjust(problem: Problem, bundle: Bundle, max_steps: int = 30, settled_px: float = 2e-4) -> Adjusted:
    # Along a stage a corner's error is much the same at every stop, so more stops add little to the shared unknowns.
    redundancy = len(problem.stage.stops) if problem.stage else _SHARING_POSES
    for step in range(max_steps):
        rows = [_corner_rows(bundle, stop, corners) for stop, corners in enumerate(problem.seen)]
        distances = [np.linalg.norm(part[..., -1], axis=1) for part in rows]
        scatter_px = max(float(np.median(np.concatenate(distances))) / 1.177, 0.002)
        equations = NormalEquations.empty(len(bundle))
        for stop, (part, distance) in enumerate(zip(rows, distances, strict=True)):
            scale_px = max(scatter_px, np.median(distance) / 3)
            root = np.sqrt(cauchy((distance / (5 * scale_px)) ** 2)) / np.hypot(scale_px, CORNER_BIAS_PX)
            equations.add(stop, (part * root[:, None, None]).reshape(-1, part.shape[-1]))
        if problem.stage:
            problem.stage.add_to(equations, bundle)
        if problem.light:
            equations.tied, equations.ties = problem.light(bundle)
        try:
            reduced = equations.eliminate_poses()
        except np.linalg.LinAlgError as error:
            raise Refusal("No lens and poses fit the board's corners.", RIGID_ADVICE) from error
        reduced = replace(reduced, information=reduced.information / redundancy, gradient=reduced.gradient / redundancy)
        if step in _CHOOSING_ROUNDS:
            problem = replace(problem, priors=problem.priors.widen_to_fit(reduced, bundle.shared))
        shared, covariance, _ = problem.priors.posterior(reduced, bundle.shared)
        shared_step = shared - bundle.shared
        pose_steps = reduced.pose_steps(shared_step)
        bundle = bundle.moved(shared_step, pose_steps)
        moves_px = [part[..., :-1] @ np.r_[shared_step, pose] for part, pose in zip(rows, pose_steps, strict=True)]
        if step >= _CHOOSING_ROUNDS.start and np.concatenate(moves_px).std() < settled_px:
            break
    distances = [np.linalg.norm(part[..., -1] - move, axis=1) for part, move in zip(rows, moves_px, strict=True)]
    every = np.concatenate(distances)
    reprojection_px = float(np.sqrt(np.mean(every[every <= 5 * np.median(every)] ** 2)))
    stop_error_px = np.array([np.median(distance) for distance in distances])
    return Adjusted(problem, bundle, reprojection_px, stop_error_px, covariance, reduced.pose_covariance)


def _corner_rows(bundle: Bundle, stop: int, corners: Corners) -> np.ndarray:
    """Return the Jacobian of each corner's pixel and then its residual, as (corners, 2, SHARED + POSE + 1)."""
    board_mm = corners.points_mm[:, :2] - bundle.half_board_mm
    by_print, by_height = print_terms(board_mm), height_terms(board_mm / bundle.half_board_mm)
    rotation = bundle.rotations[stop]
    turned = np.c_[board_mm + by_print @ bundle.shared[PRINT], by_height @ bundle.shared[FLATNESS]] @ rotation.T
    pixels, by_point, by_intrinsics = bundle.project(turned + bundle.centres_mm[stop])
    by_board, rows = by_point @ rotation, np.zeros((len(board_mm), 2, SHARED + POSE + 1))
    rows[..., INTRINSICS] = by_intrinsics
    rows[..., PRINT] = by_board[..., :2] @ by_print
    rows[..., FLATNESS] = by_board[..., 2:] * by_height[:, None]
    rows[..., SHARED:] = np.dstack([np.cross(turned[:, None], by_point), by_point, corners.pixels - pixels])
    return rows
