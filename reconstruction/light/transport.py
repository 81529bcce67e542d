"""The light that small patches of a surface pass to each other.

Nothing is tested for standing in the way. Only near patches pass on stripes; what comes from afar is grey, and the
fitted ambient light corrects its amount.
"""

from typing import NamedTuple

import numpy as np
from numba import float32

from nelu3d.reconstruction.compute.threads import inlined, kernel, parallel_for


class Patches(NamedTuple):
    """The last axis runs over the patches."""

    points_mm: np.ndarray  # (3, n)
    normals: np.ndarray  # (3, n)
    to_projector: np.ndarray  # (3, n)
    area_mm2: np.ndarray  # (n,)


def gather(patches: Patches, flux: np.ndarray, roughness: float = 0) -> np.ndarray:
    """The radiance (n, channels) that each patch reflects to the camera, for a reflectance of 1.

    With no roughness the patches are matte, and `flux` (channels, n) is their own radiance times their area. Otherwise
    they are metal, and it is the projector's light times their area.
    """
    received = np.empty(flux.shape[::-1], np.float32)
    parallel_for(_gather, len(received), *patches, flux, float32(roughness**2), received)
    return received


def metal_shading(patches: Patches, roughness: float) -> np.ndarray:
    """The projector's light that a metal reflects straight to the camera."""
    to_camera = -patches.points_mm / np.linalg.norm(patches.points_mm, axis=0)
    pairs = (patches.normals, patches.to_projector), (patches.normals, to_camera), (patches.to_projector, to_camera)
    cos_in, cos_out, between = ((first * second).sum(0) for first, second in pairs)
    return _microfacets.py_func(cos_in, cos_out, between, roughness**2) * np.maximum(cos_in, 0)


@inlined
def _microfacets(cos_in: np.ndarray, cos_out: np.ndarray, between: np.ndarray, squared: float) -> np.ndarray:
    """The GGX reflectance, with Smith's shadowing in its linear approximation. `between` is the cosine of the two."""
    one, roughness = float32(1), np.sqrt(squared)
    half = np.minimum((cos_in + cos_out) ** 2 / (float32(2.001) + float32(2) * between), one)
    spread = half * (squared - one) + one
    masked = (np.abs(cos_in) * (float32(2) - roughness) + roughness) * (
        np.abs(cos_out) * (float32(2) - roughness) + roughness
    )
    return squared / (float32(np.pi) * spread * spread * masked)


@kernel
def _gather(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    to_projector: np.ndarray,
    area: np.ndarray,
    flux: np.ndarray,
    squared: float,
    received: np.ndarray,
) -> None:
    x, y, z, nx, ny, nz = points[0], points[1], points[2], normals[0], normals[1], normals[2]
    lx, ly, lz, zero, pi = to_projector[0], to_projector[1], to_projector[2], float32(0), float32(np.pi)
    coupling = np.empty(len(x), np.float32)
    for p in range(start, stop):
        px, py, pz, mx, my, mz = x[p], y[p], z[p], nx[p], ny[p], nz[p]
        for q in range(len(x)):
            dx, dy, dz = x[q] - px, y[q] - py, z[q] - pz
            distance2 = dx * dx + dy * dy + dz * dz + float32(1e-6)
            towards, back = max(dx * mx + dy * my + dz * mz, zero), max(-(dx * nx[q] + dy * ny[q] + dz * nz[q]), zero)
            coupling[q] = towards * back / (distance2 * (pi * distance2 + area[q]))
        scale = float32(-1) / np.sqrt(px * px + py * py + pz * pz)
        vx, vy, vz = px * scale, py * scale, pz * scale
        for q in range(len(x) if squared else 0):
            dx, dy, dz = x[q] - px, y[q] - py, z[q] - pz
            scale = float32(1) / np.sqrt(dx * dx + dy * dy + dz * dz + float32(1e-6))
            dx, dy, dz, lit = dx * scale, dy * scale, dz * scale, nx[q] * lx[q] + ny[q] * ly[q] + nz[q] * lz[q]
            there = _microfacets(
                lit, -(dx * nx[q] + dy * ny[q] + dz * nz[q]), -(dx * lx[q] + dy * ly[q] + dz * lz[q]), squared
            )
            here = _microfacets(
                dx * mx + dy * my + dz * mz, vx * mx + vy * my + vz * mz, dx * vx + dy * vy + dz * vz, squared
            )
            coupling[q] *= pi * there * max(lit, zero) * here
        for channel in range(len(flux)):
            total, given = zero, flux[channel]
            for q in range(len(x)):
                total += coupling[q] * given[q]
            received[p, channel] = total
