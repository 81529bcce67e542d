"""This follows camera rays into the scene, and from there to the projector."""

from dataclasses import dataclass, fields

import numpy as np

from nelu3d.drivers.virtual.optics import ProjectorLens
from nelu3d.drivers.virtual.shapes import BENCH, column, dot, unit
from nelu3d.drivers.virtual.surfaces import Surface

_RAYS_AT_ONCE = 1 << 16  # keeps the temporaries in cache, and memory flat on a large sensor


@dataclass(frozen=True, eq=False)
class Samples:
    """These hold what each ray sees. The last axis of every array runs over the rays."""

    surface: np.ndarray  # index into the surfaces
    points: np.ndarray  # (3, n)
    normals: np.ndarray  # (3, n)
    albedo: np.ndarray
    cos_view: np.ndarray
    cos_light: np.ndarray
    unshadowed: np.ndarray  # share of the projector's lens in sight
    pixels: np.ndarray  # (2, n) on the projector's panel
    variance_px: np.ndarray  # of the blur there
    irradiance: np.ndarray  # under a white image, about 1 in the middle of the volume
    matt: np.ndarray  # brightness under it
    highlight: np.ndarray
    ambient: np.ndarray  # brightness under unit room light


def trace(rays: np.ndarray, pitch: np.ndarray, surfaces: list[Surface], lens: ProjectorLens) -> Samples:
    batches = [slice(start, start + _RAYS_AT_ONCE) for start in range(0, max(rays.shape[1], 1), _RAYS_AT_ONCE)]
    parts = [_trace_batch(rays[:, batch], pitch[:, batch], surfaces, lens) for batch in batches]
    return Samples(*(np.concatenate([getattr(part, field.name) for part in parts], -1) for field in fields(Samples)))


def _trace_batch(rays: np.ndarray, pitch: np.ndarray, surfaces: list[Surface], lens: ProjectorLens) -> Samples:
    count = rays.shape[1]
    depth, nearest = np.full(count, 1e5, np.float32), np.zeros(count, np.uint8)
    for index, surface in enumerate(surfaces):
        own_depth = surface.depth(rays)
        nearest[own_depth < depth] = index
        depth = np.minimum(depth, own_depth)

    points = rays * depth
    to_camera, to_light = -unit(rays), lens.towards(points)
    normals = np.empty_like(points)
    albedo, highlight = np.empty(count, np.float32), np.zeros(count, np.float32)
    for index, surface in enumerate(surfaces):
        mine = np.flatnonzero(nearest == index)
        own_points = points.take(mine, 1)
        normals[:, mine] = own_normals = surface.normals(own_points)
        albedo[mine], gloss = surface.paint(own_points, pitch.take(mine, 1))
        if np.any(gloss):
            lobe = surface.finish.lobe(own_normals, to_light.take(mine, 1), to_camera.take(mine, 1))
            highlight[mine] = gloss * lobe

    cos_view, cos_light = np.maximum(dot(normals, to_camera), 0), np.maximum(dot(normals, to_light), 0)
    clearance = np.ones(count, np.float32)
    for surface in surfaces:
        clearance = np.minimum(clearance, surface.clearance(points, to_light))
    # The half shadow lies wholly outside the outline, since depth inside a thin wall says nothing about its cover.
    unshadowed = 0.5 - 0.5 * np.cos(np.pi * np.clip(clearance / lens.angle, 0, 1))

    beam = lens.beam(points, depth * pitch[0] * cos_light / np.maximum(cos_view, 0.2))
    irradiance = beam.strength * unshadowed * cos_light
    sky = 0.75 + 0.25 * dot(normals, BENCH.rotation @ column(-0.3, -0.8, -0.5))
    return Samples(
        nearest,
        points,
        normals,
        albedo,
        cos_view,
        cos_light,
        unshadowed,
        beam.pixels,
        beam.variance_px,
        irradiance,
        albedo * irradiance,
        highlight * irradiance,
        albedo * sky,
    )
