"""Fine relief from the flashes. Each view lights a point from another side, which tells its normal from its albedo.

flash r^2 = albedo (n . l + m), where m is smooth in each picture: bounced light, gloss and the projector's fall-off.
Every point has an albedo of its own, so a print cannot become relief.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.compute.threads import kernel, read_ahead
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.reconstruction.registration.depth_view import pixel_of, transformed
from nelu3d.reconstruction.sdf.surfels import Shading
from nelu3d.reconstruction.whole.assembly import Assembly
from nelu3d.reconstruction.whole.solved_view import SolvedView

_LEAST_COSINE = 0.25  # to the camera, and to the projector
_SMOOTH_PX = 2.5  # the sigma of m
_ROUNDS = 3
_TILT_SIGMA = 0.3  # by which the start's normal may be wrong
# The model's error in n . l: anywhere, for each unit of bounced light, and for each unit of log albedo across a cell.
_MODEL_SIGMA, _PER_BOUNCED, _PER_PRINT = 0.004, 0.04, 0.3
_TAIL = 4.0  # degrees of freedom of the misfits' Student distribution
_LEAST_CONTRAST, _FULL_CONTRAST = 0.45, 0.7


@dataclass(frozen=True, eq=False)
class _Sightings:
    """Of vertices, by one view."""

    vertex: np.ndarray
    block: np.ndarray  # of two pixels a side, in the flattened `blocks`
    blocks: tuple[int, int]
    light: np.ndarray  # (n, 3), towards the projector
    cosine: np.ndarray
    flash: np.ndarray  # without the fall-off with distance
    direct: np.ndarray  # its share
    noise: np.ndarray  # relative variance
    error: np.ndarray  # the model's variance
    weight: np.ndarray  # a slanted view has fewer pixels than there are vertices

    def smooth_part(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        total, weight = (
            cv2.GaussianBlur(
                np.bincount(self.block, part, np.prod(self.blocks)).reshape(self.blocks), (0, 0), _SMOOTH_PX / 2
            )
            for part in (values * weights, weights)
        )
        return np.float32(total / (weight + 1e-9)).take(self.block)


def shading_of(assembly: Assembly, solid: Solid, projector_mm: np.ndarray) -> Shading | None:
    count, pixels = len(solid.normals), solid.areas_mm2() / np.float32(assembly.pixel_mm**2)
    across = unit(np.cross(solid.normals, np.eye(3, dtype=np.float32)[np.abs(solid.normals).argmin(1)]))
    frames = np.stack([solid.normals, across, np.cross(solid.normals, across)], 1)
    posed = zip(assembly.views, assembly.poses, strict=True)
    views = list(read_ahead(lambda pair: _sightings(*pair, solid, pixels, projector_mm), posed))
    lit, shade = np.zeros((2, count), np.float32)
    for seen in views:
        lit[seen.vertex] += seen.weight * seen.flash * seen.direct
        shade[seen.vertex] += seen.weight * seen.cosine
    if not (known := lit > 0).any():  # every flash is clipped
        return None
    albedo = lit / (shade + np.float32(1e-12))
    albedo[~known] = usual = np.median(albedo[known])

    tilt, doubt = np.zeros((count, 2), np.float32), np.ones(count, np.float32)
    for done in range(_ROUNDS):
        logarithm = np.log(albedo / usual)
        mean, square = solid.smoothed(np.column_stack([logarithm, logarithm**2])).T
        printed = _PER_PRINT**2 * np.maximum(square - mean**2, 0)
        sums = np.zeros((count, 11), np.float32)
        for seen in views:
            at, light = seen.vertex, np.einsum("nij,nj->ni", frames.take(seen.vertex, 0), seen.light)
            shown, tilted = seen.flash / albedo[at], tilt[at, 0] * light[:, 1] + tilt[at, 1] * light[:, 2]
            variance = shown**2 * (seen.noise + printed[at]) + seen.error
            left = shown - seen.cosine - tilted
            smooth = seen.smooth_part(left, seen.weight / (variance * doubt[at]))
            weight = seen.weight / variance / (1 + (left - smooth) ** 2 / (_TAIL * variance) * (done > 0))
            _add(sums, at, weight, seen.cosine + smooth + tilted, light, left - smooth + tilted, seen.weight)
        gain, tilt, information, pull, misfit, freedom = _solved(sums, doubt)
        albedo = albedo * np.clip(1 + gain, 0.5, 2)
        misfit, freedom = solid.smoothed(np.column_stack([misfit, freedom]), 4).T
        doubt = np.maximum((misfit + 0.1) / (freedom + 0.1), 1)
    weight = _trust(solid, frames, information, pull) / doubt
    return Shading.of(frames[:, 1:], information * weight[:, None, None], pull * weight[:, None])


def _trust(solid: Solid, frames: np.ndarray, information: np.ndarray, pull: np.ndarray) -> float:
    """Relief that the patterns found should show in the flashes too. In wax or bare metal it does not."""
    relief = solid.smoothed(solid.normals, 2) - solid.smoothed(solid.normals, 14)
    relief = np.einsum("nij,nj->ni", frames[:, 1:], relief)
    contrast = 1 + (relief * pull).sum() / (np.einsum("ni,nij,nj->", relief, information, relief) + 1e-9)
    return float(np.clip((contrast - _LEAST_CONTRAST) / (_FULL_CONTRAST - _LEAST_CONTRAST), 0, 1))


def _solved(sums: np.ndarray, doubt: np.ndarray) -> tuple[np.ndarray, ...]:
    """The albedo's gain and the tilt; the tilt's normal equations; and the misfit with its degrees of freedom."""
    gg, gx, gy, xx, xy, yy, gr, xr, yr, rr, share = sums.T
    gg = gg + 1e-6
    xx, xy, yy, xr, yr = xx - gx * gx / gg, xy - gx * gy / gg, yy - gy * gy / gg, xr - gx * gr / gg, yr - gy * gr / gg
    a, c = (np.maximum(part, 0) + doubt / _TILT_SIGMA**2 for part in (xx, yy))
    x, y = (c * xr - xy * yr) / (a * c - xy * xy), (a * yr - xy * xr) / (a * c - xy * xy)
    misfit = np.maximum(rr - gr * gr / gg - x * xr - y * yr, 0)
    information = np.stack([xx, xy, xy, yy], 1).reshape(-1, 2, 2)
    gain = (gr - gx * x - gy * y) / gg
    return gain, np.column_stack([x, y]), information, np.column_stack([xr, yr]), misfit, share / 2


def _sightings(
    view: SolvedView, pose: np.ndarray, solid: Solid, pixels: np.ndarray, projector_mm: np.ndarray
) -> _Sightings:
    depth, shown = view.depth, view.photographs
    places = (shown.pixels - shown.pixels.min(0) + 1).astype(np.int32)
    width, height = places.max(0) + 2
    point_at = np.full((height, width), -1, np.int32)
    point_at[places[:, 1], places[:, 0]] = np.where(shown.flash_variance < 1, np.arange(len(shown)), -1)
    towards = projector_mm - depth.points_mm
    flash = shown.flash * dot(towards, towards)
    camera = np.linalg.inv(pose).astype(np.float32), depth.pinhole, depth.point_at
    vertex, point, flash = _sight(solid.vertices_mm, solid.normals, *camera, depth.points_mm, places, point_at, flash)

    points_mm, normals = solid.vertices_mm.take(vertex, 0), solid.normals.take(vertex, 0)
    light = unit(np.float32(pose[:3, :3] @ projector_mm + pose[:3, 3]) - points_mm)
    cosine, facing = dot(light, normals), dot(unit(np.float32(pose[:3, 3]) - points_mm), normals)
    kept = (cosine > _LEAST_COSINE) & solid.measured[vertex]
    vertex, point, blocks = vertex[kept], point[kept], (height // 2 + 1, width // 2 + 1)
    return _Sightings(
        vertex,
        (places[:, 1] // 2 * blocks[1] + places[:, 0] // 2)[point],
        blocks,
        light[kept],
        cosine[kept],
        flash[kept],
        1 - shown.ambient_share[point].clip(0, 0.9),
        shown.flash_variance[point],
        _MODEL_SIGMA**2 + (_PER_BOUNCED * shown.bounced[point]) ** 2,
        np.minimum(facing[kept] * pixels[vertex], 1),
    )


@kernel
def _sight(
    vertices: np.ndarray,
    normals: np.ndarray,
    view_from_object: np.ndarray,
    pinhole: np.ndarray,
    nearest: np.ndarray,
    points: np.ndarray,
    places: np.ndarray,
    point_at: np.ndarray,
    flash: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices that lie between four measured pixels, the nearest pixel of each, and the flash between them."""
    found, shown, count = np.empty((2, len(vertices)), np.int32), np.empty(len(vertices), np.float32), 0
    (rows, columns), flat = nearest.shape, nearest.ravel()
    for n in range(len(vertices)):
        x, y, z = transformed(view_from_object, vertices[n, 0], vertices[n, 1], vertices[n, 2], np.float32(1))
        a, b, c = transformed(view_from_object, normals[n, 0], normals[n, 1], normals[n, 2], np.float32(0))
        pixel = pixel_of(pinhole, rows, columns, x, y, z)
        point = flat[pixel]
        if a * x + b * y + c * z > -_LEAST_COSINE * z or pixel < 0 or point < 0:
            continue
        # Over so short a way the lens does not distort.
        u = places[point, 0] + pinhole[0] * (x / z - points[point, 0] / points[point, 2])
        v = places[point, 1] + pinhole[0] * (y / z - points[point, 1] / points[point, 2])
        if not (0 <= u < point_at.shape[1] - 1 and 0 <= v < point_at.shape[0] - 1):
            continue
        total, across, down = 0.0, u - int(u), v - int(v)
        for corner in range(4):
            other = point_at[int(v) + (corner >> 1), int(u) + (corner & 1)]
            off = a * (points[other, 0] - x) + b * (points[other, 1] - y) + c * (points[other, 2] - z)
            share = (across if corner & 1 else 1 - across) * (down if corner >> 1 else 1 - down)
            total += share * flash[other] if other >= 0 and abs(off) * pinhole[0] < 1.5 * z else np.nan
        if total > 0:
            found[0, count], found[1, count], shown[count] = n, point, total
            count += 1
    return found[0, :count].copy(), found[1, :count].copy(), shown[:count].copy()


@kernel
def _add(
    sums: np.ndarray,
    vertex: np.ndarray,
    weight: np.ndarray,
    by_gain: np.ndarray,
    light: np.ndarray,
    residual: np.ndarray,
    share: np.ndarray,
) -> None:
    for n in range(len(vertex)):
        g, x, y, r = by_gain[n], light[n, 1], light[n, 2], residual[n]
        for slot, product in enumerate((g * g, g * x, g * y, x * x, x * y, y * y, g * r, x * r, y * r, r * r)):
            sums[vertex[n], slot] += weight[n] * product
        sums[vertex[n], 10] += share[n]
