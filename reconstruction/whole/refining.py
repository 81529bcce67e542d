"""The fused surface and the poses, optimised together against all the photographs."""

from dataclasses import replace

import numpy as np
import torch
from nelu3d.reconstruction.compute.threads import read_ahead
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.transforms import moved, screw, turned
from nelu3d.reconstruction.sdf.fusion import Fused
from nelu3d.reconstruction.sdf.optimising import optimise
from nelu3d.reconstruction.sdf.rays import Hits
from nelu3d.reconstruction.sdf.surfels import Shading, Surfels
from nelu3d.reconstruction.settings import SdfSettings
from nelu3d.reconstruction.whole.assembly import Assembly
from nelu3d.reconstruction.whole.solved_view import SolvedView

from nelu3d.core.progress import Progress
from nelu3d.core.vectors import dot, unit

_LEAST_FACING, _LEAST_AGREEMENT = 0.2, 0.8  # cosines of the surface's normal with a ray, and with the view's own normal
_MOST_GAP_PX, _MOST_SIGMA_PX = 1.0, 0.15
_GRAZING = 0.15  # the cosine at which a vertex lies on a view's silhouette
_MOST_RAYS = 1_500_000


def refined(
    assembly: Assembly,
    fused: Fused,
    solid: Solid,
    shading: Shading | None,
    calibration: Calibration,
    settings: SdfSettings,
    device: torch.device,
    progress: Progress,
) -> tuple[Assembly, Solid]:
    stride = sum(len(view.photographs) for view in assembly.views) // _MOST_RAYS + 1
    posed = zip(assembly.views, assembly.poses, strict=True)
    views = list(read_ahead(lambda pair: _hits(*pair, stride, fused, solid, calibration), posed))
    pixel_mm = assembly.pixel_mm
    sigma_mm = np.exp(
        solid.smoothed(np.log(np.minimum(assembly.sigma_mm(solid.support), _MOST_SIGMA_PX * pixel_mm)), 6)
    )
    surfels = Surfels(solid.vertices_mm, solid.normals, sigma_mm, pixel_mm, shading, *_misses(assembly, solid))
    found = optimise(surfels, views, calibration.table, settings, device, progress)

    offsets_mm = found.offsets_mm * np.clip(2 * solid.smoothed(solid.measured, 2) - 1, 0, 1)
    poses = np.array([screw(twist, surfels.middle_mm.astype(float)) for twist in found.twists]) @ assembly.poses
    first_from_object = np.linalg.inv(poses[0])
    vertices_mm = moved(solid.vertices_mm + offsets_mm[:, None] * solid.normals, first_from_object)
    return replace(assembly, poses=first_from_object @ poses), solid.with_vertices(vertices_mm)


def _hits(
    view: SolvedView,
    pose: np.ndarray,
    stride: int,
    fused: Fused,
    solid: Solid,
    calibration: Calibration,
) -> Hits:
    """Only pixels whose own solve found this surface. The others see something else, or lie in its shadow."""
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
    parts = vertex, shown.w + gap_mm / mm_per_w, facing * mm_per_w, view.depth.sigma_mm[::stride]
    return Hits(shown[kept], *(part[kept] for part in parts))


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
