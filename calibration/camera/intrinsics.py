"""The camera's focal length and distortion from tilted views of the board, and how sure they are."""

from dataclasses import dataclass

import cv2
import numpy as np
from nelu3d.calibration.camera.view_coverage import MIN_TILT_DEGREES, covered_share, tilt_of
from nelu3d.calibration.target.detection import Corners

from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal

MIN_VIEWS = 3
MIN_COVERED_SHARE = 0.6
MAX_LENGTH_UNCERTAINTY = 0.002  # one sigma; well inside the 0.5% by which print and stage may differ
MAX_REPROJECTION_PX = 1.5
LEAST_NOISE_PX = 0.05  # a hand-held board flexes by more than its corners' scatter shows


@dataclass(frozen=True, eq=False)
class LensBelief:
    """A Gaussian over fx, fy, cx, cy, k1, k2, p1, p2, k3."""

    mean: np.ndarray
    information: np.ndarray  # the inverse of the covariance

    def combined(self, other: "LensBelief") -> "LensBelief":
        information = self.information + other.information
        pull = other.information @ (other.mean - self.mean)
        return LensBelief(self.mean + np.linalg.solve(information, pull), information)


@dataclass(frozen=True)
class CameraFigures:
    views: int  # those that were used
    reprojection_px: float
    length_uncertainty: float  # one sigma of a measured length, as a share of it
    covered_share: float  # of the image


def calibrate_camera(views: list[Corners], width: int, height: int) -> tuple[CameraModel, CameraFigures]:
    """Refuses views that leave the lens uncertain. `view_coverage` says which are still needed."""
    if len(views) < MIN_VIEWS:
        raise Refusal(f"The board was found in {len(views)} views. Take at least {MIN_VIEWS}, tilted different ways.")
    too_flat = Refusal(
        "These views cannot determine the focal length. Add views with the board tilted by about 30 degrees to the "
        "left, to the right, up and down."
    )
    if sum(tilt_of(view)[0] >= MIN_TILT_DEGREES for view in views) < 2:
        raise too_flat
    belief, used, reprojection_px = fit_views(views, width, height)
    share = covered_share(used, width, height)
    if share < MIN_COVERED_SHARE:
        raise Refusal(
            f"The views cover {share:.0%} of the image, so the distortion of the rest is unknown. Add views with the "
            "board's squares in each corner of the image."
        )
    camera = with_lens(CameraModel(width, height, np.eye(3), np.zeros(5)), belief.mean)
    uncertainty = length_uncertainty(camera, np.linalg.inv(belief.information))
    if not uncertainty <= MAX_LENGTH_UNCERTAINTY:
        raise too_flat
    return camera, CameraFigures(len(used), reprojection_px, uncertainty, share)


def fit_views(views: list[Corners], width: int, height: int) -> tuple[LensBelief, list[Corners], float]:
    """What views say about the lens, however little; the views that agree; and their error in pixels."""
    for _ in range(2):
        points, pixels = (
            [getattr(view, name).astype(np.float32) for view in views] for name in ("points_mm", "pixels")
        )
        try:
            fitted = cv2.calibrateCameraExtended(points, pixels, (width, height), None, None)
        except cv2.error as error:
            raise Refusal("A view shows too little of the board. Take views that show most of it.") from error
        error_px, matrix, distortion, turns, shifts, _, _, view_errors_px = fitted
        agree = view_errors_px.ravel() < max(3 * np.median(view_errors_px), 0.3)
        used, views = views, [view for view, good in zip(views, agree, strict=True) if good]
        if agree.all():
            break
    if not error_px <= MAX_REPROJECTION_PX:
        raise Refusal(
            f"No lens fits the views better than {error_px:.1f} pixels. Use a flat, stiff board, hold it still, and "
            "leave the focus and zoom alone between views."
        )
    camera = CameraModel(width, height, matrix, distortion.ravel())
    information = np.zeros((9, 9))
    for view, turn, shift in zip(used, turns, shifts, strict=True):
        slopes = cv2.projectPoints(view.points_mm, turn, shift, matrix, distortion)[1]
        by_pose, by_lens = slopes[:, :6], slopes[:, 6:]
        unexplained = by_lens - by_pose @ np.linalg.lstsq(by_pose, by_lens)[0]
        information += unexplained.T @ unexplained / max(error_px, LEAST_NOISE_PX) ** 2
    return ordinary_lens(camera, square_pixels=0.05).combined(LensBelief(lens_of(camera), information)), used, error_px


def ordinary_lens(camera: CameraModel, square_pixels: float) -> LensBelief:
    """What holds for machine-vision lenses in general. `square_pixels` is one sigma of fy / fx."""
    focal, size = camera.focal_px, max(camera.width, camera.height)
    mean = np.r_[focal, focal, (camera.width - 1) / 2, (camera.height - 1) / 2, np.zeros(5)]
    information = np.diag(np.array([focal, focal, 0.05 * size, 0.05 * size, 1, 2, 0.001, 0.001, 10]) ** -2)
    information[:2, :2] += np.array([[1, -1], [-1, 1]]) / (square_pixels * focal) ** 2
    return LensBelief(mean, information)


def length_uncertainty(camera: CameraModel, covariance: np.ndarray) -> float:
    """A wrong focal length stretches depth. A wrong centre shears, which changes lengths by up to half the angle."""
    sigma = np.sqrt(np.abs(np.diag(covariance)[:4])) / abs(camera.focal_px)
    return float(max(sigma[:2].max(), sigma[2:].max() / 2))


def lens_of(camera: CameraModel) -> np.ndarray:
    return np.r_[camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]], camera.distortion, np.zeros(5)][:9]


def with_lens(camera: CameraModel, lens: np.ndarray) -> CameraModel:
    fx, fy, cx, cy = lens[:4]
    return CameraModel(camera.width, camera.height, np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), lens[4:].copy())


def project_with_slopes(camera: CameraModel, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pixels (n, 2), and their slopes by the point (n, 2, 3) and by the lens (n, 2, 9)."""
    distortion = np.pad(camera.distortion, (0, max(5 - len(camera.distortion), 0)))
    pixels, slopes = cv2.projectPoints(points_mm, np.zeros(3), np.zeros(3), camera.matrix, distortion)
    slopes = slopes.reshape(len(points_mm), 2, -1)
    return pixels.reshape(-1, 2), slopes[..., 3:6], slopes[..., 6:15]
