"""Figures of merit from the scan of an artefact, after the manner of VDI/VDE 2634 part 2.

Which pixels count is decided by where they look, never by how well they fit. Of those, the worst 0.3% are dropped.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes, label
from scipy.spatial import KDTree

from nelu3d.calibration.poses.known_board import place_board
from nelu3d.calibration.target.detection import find_board
from nelu3d.core.board import Board
from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.result import Result
from nelu3d.geometry.vectors import unit
from nelu3d.metrology.artefacts.fits import FORM_SHARE, fit_plane, fit_sphere

CAP_DEGREES = 60  # around the line of sight
_ROD_SHARE = 0.4  # of a ball's radius, kept clear around the bar's axis
_EDGE_PX = 4
_PAPER_SHARE = 0.85  # of the brightest pixel nearby
_MIN_COVERAGE = 0.7
_MIN_POINTS = 200


@dataclass(frozen=True, eq=False)
class Element:
    """An element is a plane or a sphere, fitted by least squares."""

    deviation_mm: np.ndarray  # (height, width): of every point that counts, outwards; NaN elsewhere
    form_mm: float  # peak to valley, of the points that are kept
    points: int
    dropped: int
    coverage: float  # of the pixels that should show it
    centre_mm: np.ndarray
    diameter_mm: float = 0


@dataclass(frozen=True, eq=False)
class Cloud:
    rays: np.ndarray  # (height, width, 3), with z = 1
    points_mm: np.ndarray
    normals: np.ndarray
    measured: np.ndarray

    @classmethod
    def of(cls, result: Result, camera: CameraModel) -> "Cloud":
        rays = camera.rays.astype(float)
        return cls(rays, rays * result.depth_mm[..., None], result.normals, np.isfinite(result.depth_mm))


def measure_flat(cloud: Cloud) -> Element:
    try:
        plane = fit_plane(cloud.points_mm[cloud.measured])
    except Refusal as refusal:
        raise Refusal(
            "The scan does not show one flat face.", "Take everything else away, and verify again."
        ) from refusal
    on_plane = np.zeros_like(cloud.measured)
    on_plane[cloud.measured] = plane.used
    parts = label(on_plane)[0]
    return _measure_plane(cloud, _erode(binary_fill_holes(parts == np.bincount(parts[on_plane]).argmax())))


def measure_board(cloud: Cloud, white: np.ndarray, board: Board, summary: CalibrationSummary) -> tuple[Element, float]:
    """Measure the bare paper, less the bow that the calibration found, and how far it lies behind its corners."""
    corners = find_board(white, board, CameraModel.from_json(summary.camera))
    if corners is None:
        raise Refusal("The board was not found.", "Stand it in the middle of the volume, with its squares in view.")
    pose = place_board(corners, board, summary)
    (normal,), (centre_mm,), on_board = pose.normals, pose.centres_mm, pose.intersect(0, np.zeros(3), cloud.rays)[1]
    if board.blank_mm:
        low, high = np.reshape(board.blank_mm, (2, 2)) - pose.half_board_mm
        paper = _erode(((on_board > low) & (on_board < high)).all(-1))
    else:
        grey, within = np.atleast_3d(white).mean(2, np.float32), corners.region(white.shape)
        paper = _erode(within & (grey > _PAPER_SHARE * cv2.dilate(grey, np.ones((31, 31), np.uint8))), 1)
    flattened = replace(cloud, points_mm=cloud.points_mm - pose.height_mm(on_board)[..., None] * normal)
    element = _measure_plane(flattened, paper)
    return element, float((element.centre_mm - centre_mm) @ normal)


def measure_spheres(cloud: Cloud, diameter_mm: float, count: int) -> list[Element]:
    """Measure one sphere, or the two of a ball bar, from left to right."""
    radius_mm = diameter_mm / 2
    centres = sorted(_find_centres(cloud, radius_mm, count), key=lambda centre: centre[0] / centre[2])
    directions = unit(cloud.rays)

    def near_sight_line(point_mm: np.ndarray, distance_mm: float) -> np.ndarray:
        return point_mm @ point_mm - (directions @ point_mm) ** 2 < distance_mm**2

    elements = []
    for centre_mm, other_mm in zip(centres, centres[::-1], strict=True):
        clear = np.ones_like(cloud.measured)
        if count == 2:
            along = unit(other_mm - centre_mm)
            for reach in np.linspace(1, 3, 11):
                clear &= ~near_sight_line(centre_mm + reach * radius_mm * along, _ROD_SHARE * radius_mm)
        seen_mm = radius_mm
        for _ in range(2):  # the second cap is of the sphere as it was measured
            region = near_sight_line(centre_mm, seen_mm * np.sin(np.radians(CAP_DEGREES))) & clear
            points = cloud.points_mm[region & cloud.measured]
            try:
                sphere = fit_sphere(points)
            except Refusal as refusal:
                raise _no_sphere(diameter_mm, count) from refusal
            centre_mm, seen_mm = sphere.centre_mm, sphere.diameter_mm / 2
        outward = (points - centre_mm) / (seen_mm + sphere.residuals_mm[:, None])
        step, figures = _refit_trimmed(cloud, region, sphere.residuals_mm, outward)
        elements.append(Element(*figures, centre_mm + step[:3], 2 * (seen_mm + step[3])))
    return elements


def _find_centres(cloud: Cloud, radius_mm: float, count: int) -> list[np.ndarray]:
    """Every point of a sphere has its centre one radius behind it, and so they vote."""
    votes = (cloud.points_mm - radius_mm * cloud.normals)[cloud.measured & np.isfinite(cloud.normals[..., 0])]
    votes = votes[:: max(1, len(votes) // 5000)]
    centres = []
    for _ in range(count):
        if not len(votes):
            raise _no_sphere(2 * radius_mm, count)
        tree = KDTree(votes)
        best = votes[tree.query_ball_point(votes, radius_mm / 5, return_length=True).argmax()]
        centres.append(np.median(votes[tree.query_ball_point(best, radius_mm / 2)], 0))
        votes = votes[np.linalg.norm(votes - centres[-1], axis=1) > 2 * radius_mm]
    return centres


def _no_sphere(diameter_mm: float, count: int) -> Refusal:
    return Refusal(
        f"The scan does not show {('a sphere' if count == 1 else 'two balls')} of about {diameter_mm:g} mm.",
        "Check the diameter, and that the artefact is matt and stands wholly inside the volume.",
    )


def _erode(region: np.ndarray, edge_px: int = _EDGE_PX) -> np.ndarray:
    kernel = np.ones((2 * edge_px + 1,) * 2, np.uint8)
    return cv2.erode(np.uint8(region), kernel, borderValue=0).astype(bool)


def _measure_plane(cloud: Cloud, region: np.ndarray) -> Element:
    _require_seen(cloud, region)
    points = cloud.points_mm[region & cloud.measured]
    plane = fit_plane(points)
    sideways = points - plane.centre_mm - np.outer(plane.residuals_mm, plane.normal)
    step, figures = _refit_trimmed(cloud, region, plane.residuals_mm, sideways)
    return Element(*figures, plane.centre_mm + step[3] * plane.normal)


def _require_seen(cloud: Cloud, region: np.ndarray) -> None:
    points = np.count_nonzero(region & cloud.measured)
    if points < max(_MIN_POINTS, _MIN_COVERAGE * region.sum()):
        raise Refusal(
            f"Only {points:,} of the artefact's {region.sum():,} pixels were measured, too few to judge by.",
            "It must be matt, lit, large enough and wholly inside the volume. If it is, recalibrate.",
            Action.calibrate,
        )


def _refit_trimmed(
    cloud: Cloud, region: np.ndarray, residuals_mm: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, float, int, int, float]]:
    """Step from a robust fit, which may ignore any number of points, to least squares on all but the worst 0.3%."""
    _require_seen(cloud, region)
    design, left_mm = np.column_stack([slopes, np.ones(len(slopes))]), residuals_mm
    dropped = int((1 - FORM_SHARE) * len(design))
    for _ in range(3):
        kept = np.argsort(np.abs(left_mm))[: len(design) - dropped]
        step = np.linalg.lstsq(design[kept], residuals_mm[kept], rcond=1e-9)[0]
        left_mm = residuals_mm - design @ step
    deviation_mm = np.full(region.shape, np.nan, np.float32)
    deviation_mm[region & cloud.measured] = left_mm
    return step, (deviation_mm, float(np.ptp(left_mm[kept])), len(design), dropped, len(design) / int(region.sum()))
