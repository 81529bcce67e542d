"""The small change to a surface that best explains the flash photograph's shading.

log(flash) = log(albedo) + log(n . l). The albedo is free at a sharp edge, and otherwise smooth. The surface may change
by about its own expected error, over about the width that was averaged to find it.
"""

import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.light.shading_equations import Terms, minimise, steps_of
from nelu3d.reconstruction.meshing.surface import facing_of, links, normals_of
from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.settings import LightSettings

_ROUNDS = 2
_FREEDOM = 0.5  # of the surface's expected squared error
_REACH, _REACH_LIMITS_PX = 0.6, (1.5, 16)  # of the side of the square that was averaged
_LEAST_COSINE = 0.15
_TEXTURE_VARIANCE_FACTOR, _OWN_ROUGHNESS = 2.0, 2.0
# How far log(albedo) may step from one pixel to the next: anywhere, near a highlight, and for each step in shade.
_ALBEDO_STEP, _HIGHLIGHT_STEP, _SHADE_STEP = 0.004, 0.07, 0.5
_HIGHLIGHT_WIDTH = 0.06  # in the cosine between the normal and the half-way vector


def shape_from_shading(
    surface: Estimate, information: np.ndarray, projector_mm: np.ndarray, settings: LightSettings
) -> np.ndarray:
    """The change in w. `information` is each pixel's own, on its w."""
    view, observations, depth_mm = surface.view, surface.view.observations, surface.depth_mm()
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    present = np.isfinite(normals[..., 0]) & (observations.signal > 0)
    present[[0, -1]] = False
    depth_mm[~present] = np.nan
    joined = np.zeros((2, *present.shape), np.float32)  # to the right, and below
    joined[0, :, :-1], joined[1, :-1] = links(depth_mm, view.pixel_angle)

    cosine, tilt, highlight = _lighting(surface, depth_mm, normals, projector_mm)
    direct = observations.signal * (1 - surface.ambient.bounced.clip(0, 0.8))
    shade, brightness = np.log(np.maximum(cosine, _LEAST_COSINE)), np.log(direct + 1e-3)
    shade, albedo = _finite(shade), _finite(brightness - shade)
    albedo_steps = np.abs(steps_of(albedo))

    variance = np.where(present, surface.variance, 1)
    averaged = np.exp(-0.5 * local_mean(np.log(variance * local_mean(information, present, 9) + 1e-6), present, 7))
    reach2 = np.clip(_REACH * averaged, *_REACH_LIMITS_PX) ** 2
    hold = present / (4 * np.pi * _FREEDOM * variance * reach2)

    noise = np.maximum(observations.signal_to_noise, 1) ** -2
    own = local_mean((tilt**2).sum(0) * variance / reach2**2, present, 13)
    rough = 1.57 * local_mean(np.minimum(albedo_steps * joined, 0.1).mean(0), present, 13) ** 2
    texture = np.maximum(rough - 2 * noise - _OWN_ROUGHNESS * own, 0)
    whole = (joined[0] * joined[1] * np.roll(joined[0], 1, 1) * np.roll(joined[1], 1, 0)) > 0
    usable = whole & (cosine > _LEAST_COSINE) & ~observations.white_clipped()
    error = noise + settings.shading_sigma**2 + _TEXTURE_VARIANCE_FACTOR * texture

    step2 = _ALBEDO_STEP**2 + (_HIGHLIGHT_STEP * highlight) ** 2 + (_SHADE_STEP * steps_of(shade)) ** 2
    edge = np.maximum(np.minimum(albedo_steps, np.abs(steps_of(brightness))) - 2 * np.sqrt(2 * noise), 0)
    found = np.zeros_like(joined)  # the change in w, and that in log(albedo)
    for _ in range(_ROUNDS):
        misfit = found[1] + sum(tilt[axis] * np.gradient(found[0], axis=1 - axis) for axis in (0, 1))
        weight, even = usable / (error + misfit**2 / 9), joined / (step2 * (1 + edge**2 / (4 * step2)) ** 2)
        found = minimise(Terms(hold, reach2, weight, tilt / 2, joined, even), albedo, found)
        edge = np.abs(steps_of(albedo + found[1]))
    return found[0]


def _lighting(
    surface: Estimate, depth_mm: np.ndarray, normals: np.ndarray, projector_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """n . l; the change in its logarithm for each of w's two slopes; and how near a highlight is, from 0 to 1."""
    view = surface.view
    light = unit(projector_mm - view.rays * depth_mm[..., None])
    cosine = dot(normals, light)
    mm_per_w = view.table.light_rays.mm_per_w(view.rays, surface.w)
    rise = facing_of(normals, view.rays) * mm_per_w / (np.maximum(cosine, _LEAST_COSINE) * depth_mm * view.pixel_angle)
    along = light - cosine[..., None] * normals
    tilt = np.stack([rise * (along[..., axis] - view.rays[..., axis] * along[..., 2]) for axis in (0, 1)])
    highlight = np.exp((dot(normals, unit(light - unit(view.rays))) - 1) / _HIGHLIGHT_WIDTH)
    return cosine, _finite(tilt), _finite(highlight)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)
