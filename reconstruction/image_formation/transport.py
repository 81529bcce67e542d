"""The light that a depth map throws on itself is found by following rays across the image until they meet it."""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.image_formation.microfacets import (
    dot3,
    fresnel,
    glossy_shading,
    mix3,
    sample_direction,
    smith_masking,
    unit3,
)
from nelu3d.threads import parallel_for

_FIRST_STEP, _STEP_GROWTH = float32(0.8), float32(0.12)  # a ray's step in pixels, and its growth per pixel gone
_LIFT = float32(0.1)  # pixel widths by which a ray starts above the surface
_JUMP = float32(4.5)  # pixel widths of depth for each pixel; a steeper surface is a jump that has been blurred
# Far stripes are seen blurred, which lowers the rays' noise. Each blur starts where the reflected cone is that wide.
FAR_BLURS_PX, _CONES_PX = (1.0, 4.0), (4.0, 11.0)
_MATTE_CONE = float32(0.4)  # pixels by which a matte reflection's cone widens per pixel gone
_STRIPED_PX = float32(10)  # light from much further away is grey


class DepthMap(NamedTuple):
    """Each map is (height, width, ...), and NaN where there is no surface."""

    nearness: np.ndarray  # 1 / z, which is linear along the image of a ray
    rays: np.ndarray
    normals: np.ndarray
    to_projector: np.ndarray
    pixel_angle: float


class Gloss(NamedTuple):
    roughness: float
    head_on: float  # the share of the light that it reflects


class Gathered(NamedTuple):
    """This is what each pixel reflects to the camera, split by how that light left the point before."""

    of_matte: np.ndarray  # (height, width, channels)
    of_gloss: np.ndarray
    unseen: np.ndarray  # (height, width), the share of its rays that ended close by, out of the camera's sight


def gather(
    surface: DepthMap,
    radiance: np.ndarray,
    beam: np.ndarray,
    gloss: Gloss,
    by_gloss: bool,
    wanted: np.ndarray,
    ray_count: int,
) -> Gathered:
    """Each point gives off `radiance` in all directions, and reflects the projector's `beam` by its gloss.

    Both come sharp and then at each of FAR_BLURS_PX. The `wanted` pixels pass that light on by their gloss
    or, if not `by_gloss`, as a white matte surface does.
    """
    found = Gathered(np.zeros_like(beam[0]), np.zeros_like(beam[0]), np.zeros_like(surface.nearness))
    light = radiance, beam, float32(gloss.roughness), float32(gloss.head_on)
    nearest = float32(np.fmax.reduce(surface.nearness, None))
    maps = *surface[:4], float32(surface.pixel_angle), nearest
    parallel_for(_gather, len(wanted) - 1, maps, light, by_gloss, wanted, ray_count, *found, pieces_per_core=8)
    return found


@inlined
def _nearest_vector(image: np.ndarray, y: float, x: float) -> tuple:
    row, column = uint64(y + float32(0.5)), uint64(x + float32(0.5))
    return image[row, column, 0], image[row, column, 1], image[row, column, 2]


@inlined
def _bilinear(image: np.ndarray, y: float, x: float) -> float:
    row, column, one = uint64(y), uint64(x), uint64(1)
    down, across = y - float32(row), x - float32(column)
    top = image[row, column] + across * (image[row, column + one] - image[row, column])
    bottom = image[row + one, column] + across * (image[row + one, column + one] - image[row + one, column])
    return top + down * (bottom - top)


@inlined
def _cast(maps: tuple, y: float, x: float, direction: tuple) -> tuple:
    """March a ray over the depth map. Returns the row and column at which it lands, and the pixels that it crossed.

    Those are infinite if it escapes, and negative if it passes behind a nearer surface.
    """
    nearness, rays, _, _, pixel_angle, nearest = maps
    ray, start = _nearest_vector(rays, y, x), nearness[int(y + 0.5), int(x + 0.5)]
    across, down = direction[0] - ray[0] * direction[2], direction[1] - ray[1] * direction[2]
    scale, pixel = float32(1) / np.sqrt(across * across + down * down + float32(1e-12)), start * pixel_angle
    across, down, rise = across * scale, down * scale, -direction[2] * pixel * scale
    between = _bilinear(nearness, y, x)
    start = between if between == between else start
    gone, last_gap = float32(0), _LIFT * pixel
    while start + rise * gone <= nearest:
        step = _FIRST_STEP + _STEP_GROWTH * gone
        gone += step
        row, column = y + down * gone, x + across * gone
        if not (0 <= row < nearness.shape[0] - 1 and 0 <= column < nearness.shape[1] - 1):
            break
        gap = start + _LIFT * pixel + rise * gone - _bilinear(nearness, row, column)
        if gap < 0:
            if not last_gap - gap < (_JUMP * pixel + abs(rise)) * step:
                return row, column, -gone
            gone -= step * gap / (gap - last_gap)
            return y + down * gone, x + across * gone, gone
        last_gap = gap
    return y, x, float32(np.inf)


@kernel
def _gather(
    start: int,
    stop: int,
    maps: tuple,
    light: tuple,
    by_gloss: bool,
    wanted: np.ndarray,
    ray_count: int,
    of_matte: np.ndarray,
    of_gloss: np.ndarray,
    unseen: np.ndarray,
) -> None:
    radiance, beam, roughness, head_on = light
    rays, normals, to_projector, zero, one = maps[1], maps[2], maps[3], float32(0), float32(1)
    bounces = 2 if by_gloss and head_on > 0.2 else 1  # a third reflection counts only on metal
    for y in range(start, stop):
        for x in range(wanted.shape[1] - 1):
            for n in range(ray_count if wanted[y, x] else 0):
                # A golden spiral, turned from pixel to pixel so that neighbours fill each other's gaps.
                turn = float32((n * 0.61803399 + x * 0.75487767 + y * 0.56984029) % 1)
                height = float32((n + (x * 0.41421356 + y * 0.73205081) % 1) / ray_count)
                row, column, cone, carried = float32(y), float32(x), zero, one / float32(ray_count)
                normal, towards = _nearest_vector(normals, row, column), _nearest_vector(rays, row, column)
                towards = unit3(mix3(towards, -one, towards, zero))
                for _ in range(bounces):
                    onwards = sample_direction(normal, towards, roughness if by_gloss else zero, turn, height)
                    if not min(dot3(normal, onwards), dot3(normal, towards)) > 0:
                        break
                    if by_gloss:
                        carried *= fresnel(dot3(onwards, towards), head_on)
                        carried *= smith_masking(dot3(normal, onwards), roughness * roughness)
                    row, column, gone = _cast(maps, row, column, onwards)
                    if gone == np.inf:
                        break
                    normal, towards = _nearest_vector(normals, row, column), mix3(onwards, -one, onwards, zero)
                    if gone < 0 or not dot3(normal, towards) > 0:
                        unseen[y, x] += carried / (one + (gone / _STRIPED_PX) ** 2)
                        break
                    lamp, shine = _nearest_vector(to_projector, row, column), zero
                    if dot3(normal, lamp) > 0:
                        shine = glossy_shading(
                            dot3(normal, lamp), dot3(normal, towards), dot3(lamp, towards), roughness
                        )
                        shine *= fresnel(dot3(lamp, towards), head_on)
                    j, i = uint64(row + float32(0.5)), uint64(column + float32(0.5))
                    cone += gone * (roughness if by_gloss else _MATTE_CONE)
                    level = uint64(int(cone > _CONES_PX[0]) + int(cone > _CONES_PX[1]))
                    for channel in range(uint64(beam.shape[3])):
                        of_matte[y, x, channel] += carried * radiance[level, j, i, channel]
                        of_gloss[y, x, channel] += carried * shine * beam[level, j, i, channel]
                    turn, height = (turn * float32(17.3)) % one, (height * float32(29.7) + turn) % one
