"""The table's top is a plane (a, b, c, d) in the camera's frame, with a x + b y + c z + d the height above it."""

from collections.abc import Iterator, Sequence

import numpy as np

from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import OrientedPoints, frame_about
from nelu3d.reconstruction.registration.correspondences import spread_out
from nelu3d.reconstruction.registration.depth_view import DepthView

_SAMPLES = 3000  # of each view
_MIN_SHARE = 0.03  # of the points, for a plane to count
_MAX_BENEATH = 0.02  # share of the object's points that may lie under the table, as scraps of its rim do
_MAX_GAP = 0.15  # of the object's size, between the table and the lowest point that was measured
_STEADY_OUTLINE_PX = 4  # by which the table's outline may vary from view to view


def heights_mm(points_mm: np.ndarray, plane: np.ndarray) -> np.ndarray:
    return points_mm @ plane[:3].astype(points_mm.dtype) + float(plane[3])


def find_table_under(views: Sequence[DepthView], empty: DepthView) -> np.ndarray | None:
    """Find the plane of the empty scene that the object stands on."""
    points_mm = np.concatenate([_sample(views[index])[0] for index in spread_out(range(len(views)), 16)])
    gaps = [(np.quantile(heights_mm(points_mm, plane), _MAX_BENEATH), plane) for plane in _find_planes(empty)]
    limit_mm = _MAX_GAP * np.linalg.norm(np.ptp(points_mm, axis=0))
    beneath = [(gap_mm, plane) for gap_mm, plane in gaps if -2 * empty.pixel_mm < gap_mm < limit_mm]
    return min(beneath, key=lambda pair: pair[0])[1] if beneath else None


def find_table_among(views: Sequence[DepthView]) -> np.ndarray | None:
    """With no empty scene, find the lowest plane that has something on it and keeps its outline in every view."""
    surfaces = [_sample(views[index]) for index in spread_out(range(len(views)), 16)]
    pixel_mm, steady = views[0].pixel_mm, []
    for plane in _find_planes(views[0]):
        tops = [points_mm[_is_on(plane, points_mm, normals, pixel_mm)] for points_mm, normals in surfaces]
        above = np.mean([(heights_mm(points_mm, plane) > 2 * pixel_mm).mean() for points_mm, _ in surfaces])
        if min(map(len, tops)) < _MIN_SHARE / 2 * _SAMPLES or above < _MIN_SHARE:
            continue
        turns = np.arange(12) * np.pi / 6
        outwards = np.column_stack([np.cos(turns), np.sin(turns)]) @ frame_about(plane[:3])[:2]
        reach_mm = np.array([(top @ outwards.T).max(0) for top in tops])
        if np.median(reach_mm.std(0)) < _STEADY_OUTLINE_PX * pixel_mm:  # the object shades the rest
            steady.append((above, plane))
    return max(steady, key=lambda pair: pair[0])[1] if steady else None


def _sample(view: DepthView) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.random.default_rng(0).integers(len(view.points_mm), size=_SAMPLES)
    return view.points_mm[chosen].astype(float), view.normals[chosen].astype(float)


def _is_on(plane: np.ndarray, points_mm: np.ndarray, normals: np.ndarray, tolerance_mm: float) -> np.ndarray:
    return (np.abs(heights_mm(points_mm, plane)) < tolerance_mm) & (normals @ plane[:3] > 0.9)


def _find_planes(view: DepthView, max_planes: int = 4, max_trials: int = 60) -> Iterator[np.ndarray]:
    """Find planes by RANSAC, the largest first."""
    points_mm, normals = _sample(view)
    for _ in range(max_planes):
        trials = np.column_stack([normals, -(normals * points_mm).sum(1)])[:max_trials]
        plane = max(trials, key=lambda trial: _is_on(trial, points_mm, normals, 4 * view.pixel_mm).sum())
        for tolerance_px in (4, 2, 1, 0.5):
            on = _is_on(plane, points_mm, normals, tolerance_px * view.pixel_mm)
            if on.sum() < _MIN_SHARE * _SAMPLES:
                return
            top = Shape.guess("plane", OrientedPoints(points_mm[on], normals[on]))
            plane = np.append(top.axis, -top.axis @ top.centre)
        yield plane
        rest = ~_is_on(plane, points_mm, normals, 2 * view.pixel_mm)
        points_mm, normals = points_mm[rest], normals[rest]
        if not len(points_mm):
            return
