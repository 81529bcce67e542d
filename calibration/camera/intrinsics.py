"""The camera's focal length and distortion from poses of the board, and how sure they are."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.calibration.camera.adjustment import Adjusted, Problem, adjust
from nelu3d.calibration.camera.bundle import FOCAL, PRINCIPAL_POINT, Bundle
from nelu3d.calibration.camera.priors import Priors
from nelu3d.calibration.camera.view_coverage import MIN_TILT_DEGREES, covered_share, tilt_of
from nelu3d.calibration.target.detection import Corners
from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal

MIN_VIEWS = 3
MIN_COVERED_SHARE = 0.6
MAX_LENGTH_UNCERTAINTY = 0.002  # one sigma; well inside the 0.5% by which print and stage may differ
_MAX_REPROJECTION_PX = 1.5
TILT_ADVICE = "with the board tilted by about 30 degrees to the left, to the right, up and down"


@dataclass(frozen=True)
class CameraFigures:
    views: int  # those that were used
    reprojection_px: float
    length_uncertainty: float  # one sigma of a measured length, as a share of it
    covered_share: float  # of the image


def calibrate_camera(views: list[Corners], width: int, height: int) -> tuple[CameraModel, CameraFigures]:
    """Refuses views that leave the intrinsics uncertain. `view_coverage` says which are still needed."""
    if len(views) < MIN_VIEWS:
        raise Refusal(f"The board was found in {len(views)} views.", f"Take at least {MIN_VIEWS}, {TILT_ADVICE}.")
    too_flat = Refusal("These views cannot determine the focal length.", f"Add views {TILT_ADVICE}.")
    if sum(tilt_of(view)[0] >= MIN_TILT_DEGREES for view in views) < 2:
        raise too_flat
    points_mm = np.vstack([view.points_mm for view in views])
    size_mm = tuple((points_mm.min(0) + points_mm.max(0))[:2])
    start = Bundle.guess(views, size_mm, guess_camera(views, (width, height)))
    fit = adjust(Problem(views, Priors.of_camera_and_board(start, intrinsics_given=False)), start)
    if not fit.reprojection_px <= _MAX_REPROJECTION_PX:
        raise Refusal(
            f"No lens fits the views better than {fit.reprojection_px:.1f} pixels.",
            "Use a flat, stiff board, hold it still, and leave the focus and zoom alone between views.",
        )
    used = [view for view, shaken in zip(views, find_outlier_stops(fit), strict=True) if not shaken]
    share = covered_share(used, width, height)
    if share < MIN_COVERED_SHARE:
        raise Refusal(
            f"The views cover {share:.0%} of the image, so the distortion of the rest is unknown.",
            "Add views with the board's squares in each corner of the image.",
        )
    if not length_uncertainty(fit) <= MAX_LENGTH_UNCERTAINTY:
        raise too_flat
    return fit.bundle.camera, CameraFigures(len(used), fit.reprojection_px, length_uncertainty(fit), share)


def guess_camera(seen: list[Corners], size: tuple[int, int]) -> CameraModel:
    """Assume no distortion, and try focal lengths from wide to long for the one that suits the poses best."""
    centre = (np.array(size) - 1) / 2
    camera = CameraModel(*size, np.array([[1, 0, centre[0]], [0, 1, centre[1]], [0, 0, 1.0]]), np.zeros(5))
    homographies = [cv2.findHomography(view.points_mm[:, :2], view.pixels - centre)[0] for view in seen]
    axes = np.array([each[:, :2] for each in homographies if each is not None])

    def skewness(focal_px: float) -> float:
        """With the right focal length, the board's two axes come out equally long and at right angles."""
        lengths = np.linalg.svd(axes / [[focal_px], [focal_px], [1]], compute_uv=False)
        return float(np.log(lengths[:, 0] / lengths[:, 1]).mean()) + 2e-3 * np.log(focal_px / 1.5 / max(size)) ** 2

    return with_focal(camera, min(max(size) * np.geomspace(0.3, 20, 120), key=skewness))


def with_focal(camera: CameraModel, focal_px: float) -> CameraModel:
    matrix = camera.matrix.copy()
    matrix[0, 0] = matrix[1, 1] = focal_px
    return replace(camera, matrix=matrix)


def find_outlier_stops(fit: Adjusted) -> np.ndarray:
    """Mark the stops whose corners lie much further from their model than the others' do."""
    return fit.stop_error_px > max(6 * np.median(fit.stop_error_px), 0.3)


def length_uncertainty(fit: Adjusted) -> float:
    """A wrong focal length stretches depth. A wrong centre shears, which changes lengths by up to half the angle."""
    sigma = np.sqrt(np.abs(np.diag(fit.covariance))) / abs(fit.bundle.camera.focal_px)
    return float(max(sigma[FOCAL].max(), sigma[PRINCIPAL_POINT].max() / 2))
