"""Light that bounces from what a view could not measure: faces that only the projector sees, and the table.

A view's own solve traces the light between its own pixels. The rest takes the whole shape, and its shadows.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numba import float32

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.compute.threads import inlined, kernel
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.point_pairs import patch_numbers
from nelu3d.reconstruction.registration.transforms import moved, turned
from nelu3d.reconstruction.sdf.rays import Hits
from nelu3d.reconstruction.whole.solved_view import SolvedView

_PATCH_PX, _MOST_PATCHES = 6, 12_000
_VOXELS_PER_PATCH = 3
_STEP, _LIFT = 0.8, 1.8  # voxels
_MOST_SHIFT_W = 2.0
_TESTED_COUPLING = 3e-4  # a fainter source is not tested for anything in the way


@dataclass(frozen=True, eq=False)
class _Patches:
    points_mm: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    areas_mm2: np.ndarray  # (n,)
    values: np.ndarray  # (n, c), their means

    @classmethod
    def of(
        cls, points_mm: np.ndarray, normals: np.ndarray, areas_mm2: np.ndarray, values: np.ndarray, side_mm: float
    ) -> tuple["_Patches", np.ndarray]:
        """And each point's patch."""
        patch = patch_numbers(points_mm, normals, side_mm)
        total = np.bincount(patch, areas_mm2) + 1e-9
        means = [
            np.column_stack([np.bincount(patch, areas_mm2 * one) / total for one in part.T]).astype(np.float32)
            for part in (points_mm, normals, values)
        ]
        return cls(means[0], unit(means[1]), total.astype(np.float32), means[2]), patch

    def rows(self) -> np.ndarray:
        return np.column_stack([self.points_mm, self.normals, self.areas_mm2])


class HiddenLight:
    def __init__(
        self,
        solid: Solid,
        albedo: np.ndarray,
        empty: SolvedView | None,
        calibration: Calibration,
        projector_mm: np.ndarray,
    ) -> None:
        """`albedo` is the flash at each vertex if it faced the projector from 1 mm."""
        areas_mm2, self._calibration, self._projector_mm = solid.areas_mm2(), calibration, projector_mm
        side_mm = max(_PATCH_PX * solid.grid.cell_mm, float(np.sqrt(1.5 * areas_mm2.sum() / _MOST_PATCHES)))
        self._object, self._patch = _Patches.of(solid.vertices_mm, solid.normals, areas_mm2, albedo[:, None], side_mm)
        self._reflectance = albedo / np.float32(np.percentile(albedo[::7], 80))

        voxel_mm = np.float32(side_mm / _VOXELS_PER_PATCH)
        corner_mm = solid.vertices_mm.min(0) - 2 * voxel_mm
        voxels = ((solid.vertices_mm - corner_mm) / voxel_mm).astype(np.intp)
        self._shell = np.zeros(voxels.max(0) + 3, bool), corner_mm, voxel_mm
        self._shell[0][tuple(voxels.T)] = True

        self._table = None
        if empty is not None:
            depth, shown = empty.depth, empty.photographs
            areas_mm2 = depth.pixel_mm**2 / np.maximum(-dot(depth.normals, unit(depth.points_mm)), 0.1)
            light = shown.flash[:, None] * np.column_stack([np.ones(len(shown)), shown.colour.clip(0, 1)])
            self._table = _Patches.of(depth.points_mm, depth.normals, areas_mm2, light, 1.5 * side_mm)[0]

    def shifts_w(self, hits: Hits, pose: np.ndarray, pixel_areas_mm2: np.ndarray) -> np.ndarray:
        """By how much it moves each pixel's match, if the object's lighter parts reflect all light."""
        whole, calibration, patch = self._object, self._calibration, self._patch[hits.surfel]
        projector_mm = moved(self._projector_mm, pose)
        hidden = 1 - np.bincount(patch, pixel_areas_mm2, len(whole.areas_mm2)) / whole.areas_mm2
        hidden = np.clip(2 * hidden - 0.6, 0, 1)
        towards = projector_mm - whole.points_mm
        flash = whole.values[:, 0] * hidden * dot(whole.normals, unit(towards)) / dot(towards, towards)
        points_mm = moved(whole.points_mm[flash > 0], np.linalg.inv(pose))
        rays, light_rays = points_mm / points_mm[:, 2:], calibration.light_rays
        colour = calibration.table.sample(light_rays.lines(rays), light_rays.w_at(rays, points_mm[:, 2]))[0]
        sources = whole.rows()[flash > 0]
        light = flash[flash > 0, None] * np.column_stack([np.ones(len(colour)), colour])
        if self._table is not None:
            table = replace(
                self._table, points_mm=moved(self._table.points_mm, pose), normals=turned(self._table.normals, pose)
            )
            sources, light = np.vstack([sources, table.rows()]), np.vstack([light, table.values])

        seen, receiver = np.unique(patch, return_inverse=True)
        received = _gather(whole.rows()[seen], sources, light.astype(np.float32), projector_mm, *self._shell)[receiver]
        shown = hits.photographs
        # Grey light is no matter, since the view's own solve has allowed for any amount of it.
        stripes = _softened(shown.pixels, received[:, 1:] - received[:, :1] * calibration.table.mean)
        stripes *= (self._reflectance[hits.surfel] / shown.flash)[:, None]
        slope = calibration.table.sample(shown.lines, hits.w)[1]
        pull, steepness = (np.einsum("nk,nk->n", shown.precision * slope, part) for part in (stripes, slope))
        return (pull / (steepness + np.float32(1))).clip(-_MOST_SHIFT_W, _MOST_SHIFT_W)


def _softened(pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Without the steps between patches."""
    columns, rows = (pixels - pixels.min(0)).astype(np.intp).T
    image = np.zeros((rows.max() + 1, columns.max() + 1, values.shape[1] + 1), np.float32)
    image[rows, columns] = np.column_stack([values, np.ones(len(values), np.float32)])
    blurred = cv2.GaussianBlur(image, (0, 0), _PATCH_PX / 2)[rows, columns]
    return blurred[:, :-1] / blurred[:, -1:]


@inlined
def _lifted(patches: np.ndarray, n: int, corner: np.ndarray, voxel: float) -> tuple:
    """In voxels, clear of the patch's own."""
    return (
        (patches[n, 0] - corner[0]) / voxel + _LIFT * patches[n, 3],
        (patches[n, 1] - corner[1]) / voxel + _LIFT * patches[n, 4],
        (patches[n, 2] - corner[2]) / voxel + _LIFT * patches[n, 5],
    )


@inlined
def _clear(shell: np.ndarray, start: tuple, end: tuple) -> bool:
    """Whether nothing lies between two places, in voxels."""
    (wide, high, deep), x, y, z = shell.shape, end[0] - start[0], end[1] - start[1], end[2] - start[2]
    steps = np.sqrt(x * x + y * y + z * z) / _STEP
    for step in range(1, int(min(steps, 2 * max(shell.shape) / _STEP))):
        i, j, k = start[0] + x * step / steps, start[1] + y * step / steps, start[2] + z * step / steps
        if 0 <= i < wide and 0 <= j < high and 0 <= k < deep and shell[int(i), int(j), int(k)]:
            return False
    return True


@kernel
def _gather(
    receivers: np.ndarray,
    sources: np.ndarray,
    light: np.ndarray,
    lamp: np.ndarray,
    shell: np.ndarray,
    corner: np.ndarray,
    voxel: float,
) -> np.ndarray:
    received, lamp_at = np.zeros((len(receivers), light.shape[1]), np.float32), (lamp - corner) / np.float64(voxel)
    for q in range(len(sources)):
        source = _lifted(sources, q, corner, voxel)
        if not _clear(shell, source, (lamp_at[0], lamp_at[1], lamp_at[2])):
            continue
        for p in range(len(receivers)):
            x, y, z = sources[q, 0] - receivers[p, 0], sources[q, 1] - receivers[p, 1], sources[q, 2] - receivers[p, 2]
            towards = x * receivers[p, 3] + y * receivers[p, 4] + z * receivers[p, 5]
            back = -(x * sources[q, 3] + y * sources[q, 4] + z * sources[q, 5])
            if towards <= 0 or back <= 0:
                continue
            squared = x * x + y * y + z * z
            coupling = sources[q, 6] * towards * back / (squared * (float32(np.pi) * squared + sources[q, 6]))
            if coupling < _TESTED_COUPLING or _clear(shell, _lifted(receivers, p, corner, voxel), source):
                for channel in range(light.shape[1]):
                    received[p, channel] += coupling * light[q, channel]
    return received
