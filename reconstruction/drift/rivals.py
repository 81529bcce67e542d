"""Stripes may move on the backdrop for other causes. To correct for the wrong one would spoil a good scan."""

import logging

import numpy as np

from nelu3d.geometry.robust import fit_robustly
from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.drift.light_geometry import Readings
from nelu3d.reconstruction.drift.motion import ProjectorMotion

_MAX_OFF_PLANE = 0.01  # share of its depth by which a point may miss the main plane
_MIN_OFF_PLANE = 2  # inlying tiles
_MIN_COST_MARGIN = 6.0  # by which a rival's cost must exceed the projector's; a cost is twice the log of the odds
_MIN_INLIERS = 0.6  # of the tiles on the main plane, and of those off it

log = logging.getLogger(__name__)


def only_the_projector_explains(
    motion: ProjectorMotion, then: Readings, gradient: np.ndarray, shifts_w: np.ndarray
) -> bool:
    """Say whether a moved projector fits clearly better than a moved backdrop, a moved rig or a turned camera.

    One plane alone can never tell: a projector that slides along the baseline looks just like that plane coming nearer.
    `gradient` is that of `Located`.
    """
    points_mm, inliers = then.points_mm, motion.fit.inliers
    on_plane = _on_main_plane(then.rays, points_mm[:, 2], trials=60)
    if np.count_nonzero(inliers & ~on_plane) < _MIN_OFF_PLANE:
        return False
    if min(inliers[on_plane].mean(), inliers[~on_plane].mean()) < _MIN_INLIERS:
        return False

    distance_mm, focal_px = float(np.median(points_mm[:, 2])), then.calibration.camera.focal_px
    normals = _surface_normals(then, gradient)
    slides = normals / (dot(normals, then.rays) * then.mm_per_w)[:, None]
    bench = np.c_[np.cross(points_mm, slides) / distance_mm, slides]
    backdrop = then.rays * (on_plane * (points_mm[:, 2] / distance_mm) ** 2 / then.mm_per_w)[:, None]
    flows = [np.cross(axis, then.rays) for axis in np.eye(3)]
    camera = np.stack([np.sum((flow - flow[:, 2:] * then.rays)[:, :2] * gradient, 1) for flow in flows], 1)
    reach_mm = max(motion.reach_mm, 3 * float(np.median(np.abs(shifts_w * then.mm_per_w))))
    costs = [
        fit_robustly(design, shifts_w, motion.fit.sigmas, np.full(len(design.T), reach_mm), motion.overlap, False).cost
        for design in (backdrop, bench, camera * focal_px / distance_mm)
    ]
    log.info("A moved projector costs %.1f, and its rivals %s", motion.cost, np.round(costs, 1))
    return min(costs) > motion.cost + _MIN_COST_MARGIN


def _on_main_plane(rays: np.ndarray, depths_mm: np.ndarray, trials: int) -> np.ndarray:
    triples = np.random.default_rng(0).integers(len(rays), size=(trials, 3))
    planes = np.linalg.pinv(rays[triples]) @ (1 / depths_mm[triples, None])  # on a plane, 1 / z is linear in the ray
    on = np.abs(planes[..., 0] @ rays.T * depths_mm - 1) < _MAX_OFF_PLANE
    return on[on.sum(1).argmax()]


def _surface_normals(readings: Readings, gradient: np.ndarray) -> np.ndarray:
    """Estimate normals from the stripes' spacing, against what it would be at a constant depth."""
    points_mm, tangents = readings.points_mm, []
    for axis in (0, 1):
        sideways_mm = np.eye(3)[axis] * points_mm[:, 2:] / readings.calibration.camera.focal_px
        further_w = gradient[:, axis] - readings.offsets_w(points_mm + sideways_mm)
        tangents.append(sideways_mm + readings.rays * (further_w * readings.mm_per_w)[:, None])
    return unit(np.cross(*tangents))
