"""The small change to a surface that best explains the flash photograph's shading.

log(flash) = log(albedo) + log(n . l). The albedo is free at a sharp edge, and otherwise smooth. The surface may change
by about its own expected error, over about the width that was averaged to find it.
"""

import numpy as np
from numba import uint64

from reconstruction.conjugate_gradients import conjugate_gradients
from reconstruction.polishing import Estimate
from reconstruction.screening import local_mean
from reconstruction.surface import dot, facing_of, links, normals_of, unit
from reconstruction.threads import kernel

_ROUNDS, _STEPS = 2, 40
_FREEDOM = 0.5  # of the surface's expected squared error
_REACH, _REACH_LIMITS_PX = 0.6, (1.5, 16)  # of the side of the square that was averaged
_LEAST_COSINE = 0.15
_SHADING_ERROR, _TEXTURE_DOUBT, _OWN_ROUGHNESS = 0.003, 2.0, 2.0
# How far log(albedo) may step from one pixel to the next: anywhere, near a highlight, and for each step in shade.
_ALBEDO_STEP, _HIGHLIGHT_STEP, _SHADE_STEP = 0.004, 0.07, 0.5
_HIGHLIGHT_WIDTH = 0.06  # in the cosine between the normal and the half-way vector


def relief(surface: Estimate, information: np.ndarray, lamp_mm: np.ndarray) -> np.ndarray:
    """The change in w. `information` is each pixel's own, on its w."""
    view, readings, depth_mm = surface.view, surface.view.readings, surface.depth_mm()
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    present = np.isfinite(normals[..., 0]) & (readings.signal > 0)
    present[[0, -1]] = False
    depth_mm[~present] = np.nan
    joined = np.zeros((2, *present.shape), np.float32)  # to the right, and below
    joined[0, :, :-1], joined[1, :-1] = links(depth_mm, view.pixel_angle)

    direct = readings.signal * (1 - surface.ambient.bounced.clip(0, 0.8))
    light = unit(lamp_mm - view.rays * depth_mm[..., None])
    cosine = dot(normals, light)
    shade, brightness = np.log(np.maximum(cosine, _LEAST_COSINE)), np.log(direct + 1e-3)
    mm_per_w = view.table.light_rays.mm_per_w(view.rays, surface.w)
    rise = facing_of(normals, view.rays) * mm_per_w / (np.maximum(cosine, _LEAST_COSINE) * depth_mm * view.pixel_angle)
    along = light - cosine[..., None] * normals
    tilt = _finite(np.stack([rise * (along[..., axis] - view.rays[..., axis] * along[..., 2]) for axis in (0, 1)]))
    highlight = _finite(np.exp((dot(normals, unit(light - unit(view.rays))) - 1) / _HIGHLIGHT_WIDTH))
    shade, albedo = _finite(shade), _finite(brightness - shade)

    variance = np.where(present, surface.variance, 1)
    averaged = np.exp(-0.5 * local_mean(np.log(variance * local_mean(information, present, 9) + 1e-6), present, 7))
    reach2 = np.clip(_REACH * averaged, *_REACH_LIMITS_PX) ** 2
    hold = present / (4 * np.pi * _FREEDOM * variance * reach2)

    noise = np.maximum(readings.signal_to_noise, 1) ** -2
    own = local_mean((tilt**2).sum(0) * variance / reach2**2, present, 13)
    rough = 1.57 * local_mean(np.minimum(np.abs(_steps(albedo)) * joined, 0.1).mean(0), present, 13) ** 2
    texture = np.maximum(rough - 2 * noise - _OWN_ROUGHNESS * own, 0)
    whole = (joined[0] * joined[1] * np.roll(joined[0], 1, 1) * np.roll(joined[1], 1, 0)) > 0
    usable = whole & (cosine > _LEAST_COSINE) & ~readings.white_clipped()
    error = noise + _SHADING_ERROR**2 + _TEXTURE_DOUBT * texture

    step2 = _ALBEDO_STEP**2 + (_HIGHLIGHT_STEP * highlight) ** 2 + (_SHADE_STEP * _steps(shade)) ** 2
    edge = np.maximum(np.minimum(np.abs(_steps(albedo)), np.abs(_steps(brightness))) - 2 * np.sqrt(2 * noise), 0)
    found = np.zeros_like(joined)  # the change in w, and that in log(albedo)
    for _ in range(_ROUNDS):
        misfit = found[1] + sum(tilt[axis] * np.gradient(found[0], axis=1 - axis) for axis in (0, 1))
        weight, even = usable / (error + misfit**2 / 9), joined / (step2 * (1 + edge**2 / (4 * step2)) ** 2)
        terms = hold, reach2, weight, tilt / 2, joined, even
        found = _solved(found, albedo, *(part.astype(np.float32, copy=False) for part in terms))
        edge = np.abs(_steps(albedo + found[1]))
    return found[0]


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


def _steps(image: np.ndarray) -> np.ndarray:
    """To the next pixel on the right, and to the next below."""
    return np.stack([np.roll(image, -1, axis) - image for axis in (1, 0)])


def _gathered(values: np.ndarray) -> np.ndarray:
    """For each pixel, the sum of a value on the link to its left and one on the link above."""
    return np.roll(values[0], 1, 1) + np.roll(values[1], 1, 0)


def _solved(
    start: np.ndarray,
    albedo: np.ndarray,
    hold: np.ndarray,
    reach2: np.ndarray,
    weight: np.ndarray,
    tilt: np.ndarray,
    joined: np.ndarray,
    even: np.ndarray,
) -> np.ndarray:
    """Minimise hold (w - reach2 Laplacian w)^2 + weight (tilt . grad w + change)^2 + even (grad(albedo + change))^2."""
    pull, degree, sloped = even * _steps(albedo), joined.sum(0) + _gathered(joined), weight * tilt**2
    target = np.stack([np.zeros_like(albedo), pull.sum(0) - _gathered(pull)])
    by_depth = hold * (1 + reach2 * degree) ** 2
    for part, axis in zip(sloped + hold * reach2**2, (1, 0), strict=True):
        by_depth += np.roll(part, 1, axis) + np.roll(part, -1, axis)
    scale = 1 / (np.stack([by_depth, weight + even.sum(0) + _gathered(even)]) + 1e-3)
    out, descent, scratch = np.zeros_like(start), np.empty_like(start), np.zeros((5, albedo.size), np.float32)
    flat = [part.reshape(-1, albedo.size) for part in (tilt, joined, even)]

    def multiply(x: np.ndarray) -> np.ndarray:
        terms = hold.ravel(), reach2.ravel(), weight.ravel(), *flat
        _multiply(x.reshape(2, -1), *terms, uint64(albedo.shape[1]), scratch, out.reshape(2, -1))
        return out

    return conjugate_gradients(multiply, lambda x: np.multiply(x, scale, descent), target, start, _STEPS)


@kernel
def _laplacian(x: np.ndarray, ties: np.ndarray, row: int, out: np.ndarray) -> None:
    """Its negative, on an image laid out flat. The first and last rows are left alone."""
    one, right, below = uint64(1), ties[0], ties[1]
    for n in range(row, uint64(len(x)) - row):
        out[n] = right[n] * (x[n] - x[n + one]) + right[n - one] * (x[n] - x[n - one])
        out[n] += below[n] * (x[n] - x[n + row]) + below[n - row] * (x[n] - x[n - row])


@kernel
def _multiply(
    x: np.ndarray,
    hold: np.ndarray,
    reach2: np.ndarray,
    weight: np.ndarray,
    tilt: np.ndarray,
    joined: np.ndarray,
    even: np.ndarray,
    row: int,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    one, last = uint64(1), uint64(len(hold)) - row
    w, change, by_w, by_change, tilt_x, tilt_y = x[0], x[1], out[0], out[1], tilt[0], tilt[1]
    held, bent, misfit, across, down = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    _laplacian(w, joined, row, bent)
    for n in range(row, last):
        held[n] = hold[n] * (w[n] + reach2[n] * bent[n])
        bent[n] = reach2[n] * held[n]
    for n in range(row, last):
        misfit[n] = weight[n] * (
            change[n] + tilt_x[n] * (w[n + one] - w[n - one]) + tilt_y[n] * (w[n + row] - w[n - row])
        )
    for n in range(row, last):
        across[n], down[n] = tilt_x[n] * misfit[n], tilt_y[n] * misfit[n]
    _laplacian(bent, joined, row, by_w)
    _laplacian(change, even, row, by_change)
    for n in range(row, last):
        by_w[n] += held[n] + across[n - one] - across[n + one] + down[n - row] - down[n + row]
    for n in range(row, last):
        by_change[n] += misfit[n]
