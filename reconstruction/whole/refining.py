"""The fused surface and the views' poses are optimised together against all the photographs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.geometry.rigid import rotate_vectors, transform_points
from nelu3d.geometry.vectors import dot
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.depth_map import MIN_FACING
from nelu3d.reconstruction.meshing.fusion import Fused
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.patches import Patches, Sight
from nelu3d.reconstruction.sdf.optimising import optimise
from nelu3d.reconstruction.sdf.photographs import Photographs
from nelu3d.reconstruction.sdf.rays import SurfaceRays
from nelu3d.reconstruction.settings import SdfSettings
from nelu3d.reconstruction.whole.assembly import Assembly
from nelu3d.threads import parallel_map

_MAX_GAP_PX = 1.0  # pixel widths between a view's own surface and the fused one
_MIN_EVENNESS = 0.99  # the length of the mean normal around a vertex that may move the poses
_MAX_RAYS = 3_000_000  # of all the views
_TILE_PX = 16  # the side of the tiles in which they are chosen


def refine_surface(
    assembly: Assembly,
    fused: Fused,
    solid: Solid,
    calibration: Calibration,
    settings: SdfSettings,
    device: str,
    progress: Progress,
) -> tuple[Assembly, Solid]:
    share = _MAX_RAYS / sum(len(view.photographs.w) for view in assembly.views)
    cast = partial(_cast_rays, fused, solid, calibration, _MAX_GAP_PX * assembly.pixel_mm, share)
    shown = zip(assembly.views, assembly.poses, strict=True)
    views = parallel_map(lambda pair: cast(pair[0].photographs, pair[1]), shown)
    poses, pixel_mm = FreePoses(assembly, solid, views), max(assembly.pixel_mm, solid.grid.cell_mm)
    move_poses = poses.step if settings.free_poses else None
    found = optimise(views, pixel_mm, settings, device, progress, solid.vertices_mm, move_poses)
    offsets_mm = found.offsets_mm[-len(solid.normals) :] * np.clip(2 * solid.smoothed(solid.measured, 2) - 1, 0, 1)
    vertices_mm = solid.vertices_mm + (offsets_mm + poses.carried_mm)[:, None] * solid.normals
    return replace(assembly, adjusted=poses.adjusted), solid.with_vertices(vertices_mm)


def _choose_tiles(shown: Photographs, share: float) -> np.ndarray:
    """Choose random tiles that hold about this share of a view's pixels, and other tiles for each view."""
    rows, columns = np.divmod(shown.pixels, shown.lens.gain.shape[1])
    chances = np.random.default_rng(len(shown.pixels)).random([side // _TILE_PX + 1 for side in shown.lens.gain.shape])
    return chances[rows // _TILE_PX, columns // _TILE_PX] < share


def _cast_rays(
    fused: Fused,
    solid: Solid,
    calibration: Calibration,
    max_gap_mm: float,
    share: float,
    shown: Photographs,
    pose: np.ndarray,
) -> SurfaceRays:
    """Cast the rays of the pixels whose own solve found this surface. The other pixels keep their own depth."""
    rays, light_rays = shown.rays(calibration), shown.light_rays
    points_mm = transform_points(rays * light_rays.depth_mm(rays, shown.w - shown.bias_w)[:, None], pose)
    directions, gap_mm = rotate_vectors(rays, pose), np.zeros(len(rays), np.float32)
    for _ in range(2):
        distance_mm, gradient = map(np.nan_to_num, fused.sample(points_mm + gap_mm[:, None] * directions))
        gap_mm += distance_mm / np.maximum(-dot(gradient, directions), MIN_FACING)
    points_mm += gap_mm[:, None] * directions
    vertex = solid.vertex_near(points_mm)
    facing, mm_per_w = -dot(solid.normals.take(vertex, 0), directions), light_rays.mm_per_w(rays, shown.w)
    kept = (vertex >= 0) & solid.measured[vertex] & (facing > MIN_FACING) & (np.abs(gap_mm) * facing < max_gap_mm)
    start = partial(shown.unpack, calibration, shown.w + kept * gap_mm / mm_per_w)
    kept = kept & _choose_tiles(shown, share)
    return SurfaceRays(start, shown.pixels[kept], points_mm[kept], (facing * mm_per_w)[kept], *shown.start[:, kept])


class FreePoses:
    def __init__(self, assembly: Assembly, solid: Solid, views: Sequence[SurfaceRays]) -> None:
        self.adjusted, self._adjustment = assembly.adjusted, assembly.adjustment
        self.carried_mm = np.zeros(len(solid.normals), np.float32)  # outwards, with the views that show each vertex
        self._solid, self._views = solid, views
        self._ends = np.cumsum([len(rays.pixels) for rays in views])[:-1]
        self._vertex = np.concatenate([solid.vertex_near(rays.points_mm) for rays in views])
        self._patches, patch = Patches.of(solid.vertices_mm, solid.normals, self._adjustment.patch_mm)
        # Each view rounds an edge in its own way, alike all along it. On a table, the poses are surer without edges.
        around = solid.smoothed(solid.normals, 4)
        usable = (dot(around, around) > _MIN_EVENNESS**2) | (self.adjusted.axis is None)
        self._patch = np.where(usable, patch, -1)[self._vertex]

    def step(self, residual_mm: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Move the poses, as a `PoseStep`. The start was fused from these views, so it moves with their mean."""
        solid, before = self._solid, self.adjusted.poses
        sights = map(Sight, *(np.split(part, self._ends) for part in (self._patch, residual_mm, precision)))
        self.adjusted = self._adjustment.step(before, self._patches, list(sights))
        motions = self.adjusted.poses @ np.linalg.inv(before) - np.eye(4)
        moves_mm = [transform_points(rays.points_mm, motion) for rays, motion in zip(self._views, motions, strict=True)]
        rise_mm = dot(np.concatenate(moves_mm), solid.normals.take(self._vertex, 0))
        sums = [np.bincount(self._vertex, part, len(solid.normals)) for part in (precision * rise_mm, precision)]
        total, weight = solid.smoothed(np.column_stack(sums), rounds=4).T
        mean_mm = total / (weight + np.float32(1e-9))
        self.carried_mm += mean_mm
        return rise_mm - mean_mm[self._vertex]
