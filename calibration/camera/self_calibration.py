"""The lens from the sweep itself, with whatever tilted views there are.

A straight sweep shows the distortion well, and with the stage's positions the focal length too. It shows the image
centre only through the board's tilt and the centre of the distortion, so the covariance decides whether it is enough.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from nelu3d.calibration.camera.intrinsics import (
    MAX_LENGTH_UNCERTAINTY,
    MIN_VIEWS,
    fit_views,
    length_uncertainty,
    ordinary_lens,
    with_lens,
)
from nelu3d.calibration.poses.adjustment import LENS, Adjusted, Beliefs, adjust, first_guess
from nelu3d.calibration.poses.stage import fit_stage_line
from nelu3d.calibration.target.detection import Corners

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal

PRINT_STRETCH = 5e-4  # one sigma, of a good print
SQUARE_PIXELS = 2e-4
ADVICE = (
    "Put about ten photographs of the board, tilted by 30 degrees in different directions, into the sweep's views "
    "folder, or add a camera.json."
)


def rough_camera(seen: list[Corners], positions: np.ndarray, board: Board, size: tuple[int, int]) -> CameraModel:
    """No distortion, and the focal length at which the board moves about as far as the stage says."""
    width, height = size
    camera = CameraModel(width, height, np.eye(3), np.zeros(5))
    focal_px, known = 2.0 * max(size), np.isfinite(positions)
    centre = [(width - 1) / 2, (height - 1) / 2]
    if known.any() and np.ptp(positions[known]):
        guess = first_guess(seen, board, with_lens(camera, np.r_[focal_px, focal_px, centre, np.zeros(5)]))
        focal_px *= np.clip(np.ptp(positions[known]) / (np.ptp(guess.travel_mm[known]) + 1e-9), 0.2, 10)
    return with_lens(camera, np.r_[focal_px, focal_px, centre, np.zeros(5)])


def estimate_camera(
    seen: list[Corners], positions: np.ndarray, views: list[Corners], board: Board, camera: CameraModel
) -> tuple[CameraModel, bool]:
    """The camera, starting from a rough one, and whether the stage is still a free witness of scale."""
    lens = ordinary_lens(camera, SQUARE_PIXELS)
    if len(views) >= MIN_VIEWS:
        lens = fit_views(views, camera.width, camera.height)[0]
        camera = with_lens(camera, lens.mean)
    beliefs = Beliefs(stretch=PRINT_STRETCH, bow_mm=max(board.size_mm) / 1000, lens=lens)
    with suppress(np.linalg.LinAlgError):
        fit = adjust(seen, board, first_guess(seen, board, camera), beliefs)
        if len(views) >= MIN_VIEWS and _uncertainty(fit) <= MAX_LENGTH_UNCERTAINTY / 2:
            return fit.geometry.camera, True
        geometry = fit.geometry
        line = fit_stage_line(positions, geometry.travel_mm, geometry.centre_mm[2] / geometry.camera.focal_px)
        if line and 0.2 < line.scale < 5:
            sigma_mm = np.where(line.agrees, line.scatter_mm / line.scale, np.inf)
            staged = replace(beliefs, travel_mm=np.nan_to_num(line.reading_mm), travel_sigma_mm=sigma_mm)
            with_stage = adjust(seen, board, geometry, staged)
            # The stage must not drag the focal length away from what the photographs alone allow.
            moved = abs(with_stage.geometry.camera.focal_px / geometry.camera.focal_px - 1)
            if moved > 4 * _uncertainty(fit):
                raise Refusal(
                    f"The stage's positions and the board's size do not fit any one lens. Check both. {ADVICE}"
                )
            fit = with_stage
        if _uncertainty(fit) <= MAX_LENGTH_UNCERTAINTY and fit.surprise < 4:
            return fit.geometry.camera, False
    raise Refusal(
        f"The sweep has no camera file, and its straight motion{' and views' if views else ''} cannot determine the "
        f"lens well enough: lengths could be off by more than {MAX_LENGTH_UNCERTAINTY:.1%}. {ADVICE}"
    )


def _uncertainty(fit: Adjusted) -> float:
    return length_uncertainty(fit.geometry.camera, fit.covariance[np.ix_(LENS, LENS)])
