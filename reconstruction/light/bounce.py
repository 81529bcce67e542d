"""One bounce of light between the parts of a known surface.

The photographs show how much light each part gives off under each pattern, so no projector need be modelled. Hidden
parts and anything that stands in the way are left to the fitted ambient light.
"""

import math

import cv2
import numpy as np
from nelu3d.reconstruction.compute.threads import kernel, parallel_for
from nelu3d.reconstruction.light.ambient import Source
from nelu3d.reconstruction.meshing.surface import facing_of, normals_of
from nelu3d.reconstruction.observations.view import View, enlarge
from numba import float32

_MOST_PATCHES = 12_000
_MOST_SLANT = 8.0  # a binned pixel's area over that of one that faces the camera
_SOFTENING = 1.2  # patches; deep in a crease the surface is too uncertain for its light to be placed exactly
_FAINTEST = 0.01  # share of the light below which its colour is unknown
_ALBEDO_SIGMA = 0.1


def trace_bounce(view: View, depth_mm: np.ndarray) -> Source:
    """The light that the surface throws on itself. Its amount is the surface's albedo."""
    observations, (height, width) = view.observations, depth_mm.shape
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    present = np.isfinite(normals[..., 0])
    side = max(math.ceil(math.sqrt(np.count_nonzero(present) / _MOST_PATCHES)), 2)
    rows, columns = -(-height // side), -(-width // side)

    facing = np.maximum(facing_of(normals, view.rays), 1 / _MOST_SLANT)
    signal = observations.signal[..., None]
    parts = (
        np.ones_like(signal),
        view.rays * depth_mm[..., None],
        normals,
        signal,
        signal * observations.colour.clip(-1, 2),
    )
    by_area = np.concatenate(parts, 2) * ((depth_mm * view.pixel_angle * side) ** 2 / facing)[..., None]
    by_area[~present] = 0
    by_area = np.pad(by_area, ((0, rows * side - height), (0, columns * side - width), (0, 0)))
    pooled = cv2.resize(by_area, (columns, rows), interpolation=cv2.INTER_AREA)
    filled = pooled[..., 0] > 0
    area, position, normal, flux = np.split(np.ascontiguousarray(pooled[filled].T), [1, 4, 7])
    patches = np.concatenate([position / area, normal / np.linalg.norm(normal, axis=0), area])
    received = np.ones((flux.shape[1], len(flux) + 1), np.float32)  # the last column counts patches, for the rim
    parallel_for(_gather, len(received), patches, flux, received)

    light = np.zeros((rows, columns, received.shape[1]), np.float32)
    light[filled] = received
    light = enlarge(cv2.GaussianBlur(light, (0, 0), _SOFTENING), side)[:height, :width]
    light = light[..., :-1] / ((light[..., -1:] + 1e-6) * (signal + 1e-3))
    colour = (light[..., 1:] + _FAINTEST * view.table.mean) / (light[..., :1] + _FAINTEST)
    return Source(np.minimum(light[..., 0], 1.5), colour, _ALBEDO_SIGMA)


@kernel
def _gather(start: int, stop: int, patches: np.ndarray, flux: np.ndarray, received: np.ndarray) -> None:
    x, y, z, nx, ny, nz, area = patches[0], patches[1], patches[2], patches[3], patches[4], patches[5], patches[6]
    coupling = np.empty(len(x), np.float32)
    for p in range(start, stop):
        px, py, pz, mx, my, mz = x[p], y[p], z[p], nx[p], ny[p], nz[p]
        for q in range(len(x)):
            dx, dy, dz = x[q] - px, y[q] - py, z[q] - pz
            squared = dx * dx + dy * dy + dz * dz + float32(1e-6)
            towards = max(dx * mx + dy * my + dz * mz, float32(0))
            back = max(-(dx * nx[q] + dy * ny[q] + dz * nz[q]), float32(0))
            coupling[q] = towards * back / (squared * (float32(np.pi) * squared + area[q]))
        for channel in range(len(flux)):
            total, given = float32(0), flux[channel]
            for q in range(len(x)):
                total += coupling[q] * given[q]
            received[p, channel] = total
