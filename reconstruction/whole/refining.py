"""The fused surface, optimised against all the photographs."""

from dataclasses import replace

import numpy as np
import torch

from nelu3d.core.progress import Progress
from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.compute.threads import read_ahead
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.transforms import moved, turned
from nelu3d.reconstruction.sdf.fusion import Fused
from nelu3d.reconstruction.sdf.optimising import optimise
from nelu3d.reconstruction.sdf.rays import USUAL_REFLECTANCE, Hits
from nelu3d.reconstruction.sdf.surfels import Shading, Surfels
from nelu3d.reconstruction.settings import SdfSettings
from nelu3d.reconstruction.whole.assembly import Assembly
from nelu3d.reconstruction.whole.hidden_light import HiddenLight
from nelu3d.reconstruction.whole.solved_view import SolvedView

_LEAST_FACING, _LEAST_AGREEMENT = 0.2, 0.8  # cosines of the surface's normal with a ray, and with the view's own normal
_MOST_GAP_PX, _MOST_SIGMA_PX = 1.0, 0.15
_LEAN_ROUNDS, _LEAN_VERTICES, _REGION_ROUNDS = 3, 22, 20  # of smoothing; the first averages about so many vertices
_OF_LEAN, _OF_USUAL = 1.5, 0.3
_GRAZING = 0.15  # the cosine at which a vertex lies on a view's silhouette
_MOST_RAYS = 1_500_000


def refined(
    assembly: Assembly,
    fused: Fused,
    solid: Solid,
    shading: Shading | None,
    hidden_light: HiddenLight,
    calibration: Calibration,
    settings: SdfSettings,
    device: torch.device,
    progress: Progress,
) -> Solid:
    stride = sum(len(view.photographs) for view in assembly.views) // _MOST_RAYS + 1
    posed = zip(assembly.views, assembly.poses, strict=True)
    views = list(read_ahead(lambda pair: _hits(*pair, stride, fused, solid, hidden_light, calibration), posed))
    pixel_mm = assembly.pixel_mm
    surfels = Surfels(
        solid.vertices_mm,
        solid.normals,
        _freedom_mm(assembly, solid, views),
        pixel_mm,
        shading,
        *_misses(assembly, solid),
    )
    found = optimise(surfels, views, calibration.table, settings, device, progress)

    offsets_mm = found.offsets_mm * np.clip(2 * solid.smoothed(solid.measured, 2) - 1, 0, 1)
    return solid.with_vertices(solid.vertices_mm + offsets_mm[:, None] * solid.normals)


def _freedom_mm(assembly: Assembly, solid: Solid, views: list[Hits]) -> np.ndarray:
    """By how much the start may be wrong: chiefly, by how much more than noise the pixels around lean one way."""
    sums = np.zeros((len(solid.normals), 2))
    for hits in views:
        step_mm = hits.descent_mm * (hits.step_w - USUAL_REFLECTANCE * hits.hidden_w)
        weight = 1 / (hits.variance_w() * hits.descent_mm**2)
        sums += np.column_stack([np.bincount(hits.surfel, part, len(sums)) for part in (weight * step_mm, weight)])
    pull, weight = solid.smoothed(sums + np.array([0, 1e-6]), _LEAN_ROUNDS).T
    excess, weight = solid.smoothed(np.column_stack([pull**2 / weight - 1 / _LEAN_VERTICES, weight]), _REGION_ROUNDS).T
    usual_mm = assembly.sigma_mm(solid.smoothed(solid.support, _LEAN_ROUNDS))
    variance = _OF_LEAN**2 * np.maximum(excess, 0) / weight + (_OF_USUAL * usual_mm) ** 2
    return np.minimum(np.sqrt(variance), _MOST_SIGMA_PX * assembly.pixel_mm)


def _hits(
    view: SolvedView,
    pose: np.ndarray,
    stride: int,
    fused: Fused,
    solid: Solid,
    hidden_light: HiddenLight,
    calibration: Calibration,
) -> Hits:
    """Only pixels whose own solve found this surface. The others see something else."""
    own_mm, shown = view.depth.points_mm[::stride], view.photographs[::stride]
    rays, points_mm = own_mm / own_mm[:, 2:], moved(own_mm, pose)
    directions, gap_mm = turned(rays, pose), np.zeros(len(rays), np.float32)
    for _ in range(2):
        distance_mm, gradient = map(np.nan_to_num, fused.sample(points_mm + gap_mm[:, None] * directions))
        gap_mm += distance_mm / np.maximum(-dot(gradient, directions), _LEAST_FACING)
    vertex = solid.vertex_near(points_mm + gap_mm[:, None] * directions)
    normals = solid.normals.take(vertex, 0)
    facing, mm_per_w = -dot(normals, directions), calibration.light_rays.mm_per_w(rays, shown.w)
    kept = (
        (vertex >= 0)
        & solid.measured[vertex]
        & (facing > _LEAST_FACING)
        & (np.abs(gap_mm) * facing < _MOST_GAP_PX * view.depth.pixel_mm)
    )
    kept &= dot(normals, turned(view.depth.normals[::stride], pose)) > _LEAST_AGREEMENT
    parts = vertex, shown.w + gap_mm / mm_per_w, facing * mm_per_w, view.depth.sigma_mm[::stride], 0 * facing
    hits = Hits(shown[kept], *(part[kept] for part in parts))
    areas_mm2 = stride * view.depth.pixel_mm**2 / facing[kept]
    return replace(hits, hidden_w=hidden_light.shifts_w(hits, pose, areas_mm2)) if kept.any() else hits


def _misses(assembly: Assembly, solid: Solid) -> tuple[np.ndarray, np.ndarray]:
    """Rays that graze a vertex, or pass a pixel's width from it, and are known to go on to something beyond."""
    missed, clearances_mm = [], []
    for view, pose in zip(*assembly.carvers(), strict=True):
        rim = np.flatnonzero(np.abs(dot(solid.normals, unit(solid.vertices_mm - np.float32(pose[:3, 3])))) < _GRAZING)
        for clearance_mm in (0, assembly.pixel_mm):
            points_mm = solid.vertices_mm[rim] + np.float32(clearance_mm) * solid.normals[rim]
            missed.append(rim[view.saw_through(points_mm, pose, assembly.tolerance_mm)])
            clearances_mm.append(np.full(len(missed[-1]), clearance_mm))
    return np.concatenate(missed), np.concatenate(clearances_mm)
