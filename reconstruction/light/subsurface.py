"""The depth by which the light of a translucent object misleads."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.light.scattering_length import ring_equations, scattering_length_px
from nelu3d.reconstruction.light.translucency import Medium
from nelu3d.reconstruction.meshing.surface import facing_of, normals_of
from nelu3d.reconstruction.observations.contrast import smooth_mean
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, SubsurfaceBias
from nelu3d.reconstruction.settings import LightSettings

_SAMPLED_COLOURS, _LEAST_PIXELS = 12_000, 500
_LEAST_COSINE, _MOST_BOUNCED = 0.35, 0.1  # the second above the median
_GLOSS_DEGREES, _LEAST_GLOSS_PIXELS = ((0, 3), (0, 12), (20, 40)), 10  # between the normal and the halfway vector
_GLOSSES = 0.02, 0.045  # by which a highlight outshines the body: none, and the faintest that a plastic has
_LEAST_EXPLAINED, _CONVINCING = 0.012, (0.02, 0.04)  # of the misfit
_OF_THE_BIAS, _OF_THE_REST = 0.45, 1.5  # since the albedo and the refractive index are only roughly known


def with_subsurface_bias(estimate: Estimate, settings: LightSettings) -> Estimate:
    """The same estimate if the object is opaque. One material is assumed."""
    view, depth_mm, channels = estimate.view, estimate.depth_mm(), len(estimate.ambient.gains)
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    rows, columns = np.nonzero(np.isfinite(normals[..., 0]) & ~view.observations.white_clipped())
    if len(rows) < _LEAST_PIXELS or channels < 3 or not view.table.open_ended:
        return estimate
    stride = len(rows) // max(_SAMPLED_COLOURS // channels, 3 * _LEAST_PIXELS) + 1
    at = rows[::stride], columns[::stride]
    points_mm, bounced = view.rays[at] * depth_mm[at][:, None], estimate.ambient.bounced[at]
    projector_mm = view.table.light_rays.source_mm(points_mm.mean(0, dtype=float))[0].astype(np.float32)
    cosines = np.stack([dot(normals[at], unit(lens_mm - points_mm)) for lens_mm in (0, projector_mm)])
    plain = (cosines.min(0) > _LEAST_COSINE) & (bounced < np.median(bounced) + _MOST_BOUNCED)
    if np.count_nonzero(plain) < _LEAST_PIXELS:
        return estimate
    medium, at = Medium(settings.refractive_index, settings.scattering_albedo), (at[0][plain], at[1][plain])
    pixel_mm = float(points_mm[:, 2].mean()) * view.pixel_angle
    normal = ring_equations(estimate, at, points_mm[plain], normals[at], pixel_mm)
    usual_cosines = cosines[:, plain].mean(1)
    explained = scattering_length_px(normal, medium, usual_cosines)[1]
    if explained < _LEAST_EXPLAINED:
        return estimate

    normals = unit(cv2.blur(np.nan_to_num(normals), (5, 5)) - np.float32(1e-3) * view.rays)
    points_mm = view.rays * depth_mm[..., None]
    to_camera, to_projector = -unit(view.rays), unit(projector_mm - points_mm)
    medium = _by_its_gloss(medium, estimate, normals, to_camera, to_projector)
    length_px = scattering_length_px(normal, medium, usual_cosines)[0]
    length_mm, present = pixel_mm * length_px, np.isfinite(depth_mm)
    offset_mm = length_mm * medium.entry_offset(normals, to_camera, to_projector)
    # On a curved surface, the points from which light has spread lie below the tangent plane.
    spread_px = length_px * medium.spread(length_px / view.radian_w, *usual_cosines)
    middle_mm = points_mm[present].mean(0)
    sag_mm = dot(smooth_mean(points_mm - middle_mm, present, spread_px) + middle_mm - points_mm, normals)
    offset_mm += normals * (sag_mm * facing_of(normals, view.rays)).clip(-length_mm, length_mm)[..., None]
    to_field = view.table.light_rays.field_from_camera
    left, entered = (
        (dot(point, to_field[0, :3]) + to_field[0, 3]) / (dot(point, to_field[3, :3]) + to_field[3, 3])
        for point in (points_mm, points_mm + offset_mm)
    )
    bias_w = np.nan_to_num((entered - left) / view.lines[..., 2]).astype(np.float32)
    # Faint evidence earns only part of the correction, and the rest is doubt.
    trust = float(np.interp(explained, _CONVINCING, (0, 1)))
    sigma = np.abs(bias_w) * max(_OF_THE_BIAS, _OF_THE_REST * (1 - trust))
    return replace(estimate, subsurface=SubsurfaceBias(trust * bias_w, sigma, length_mm if trust else 0.0))


def _by_its_gloss(
    medium: Medium, estimate: Estimate, normals: np.ndarray, to_camera: np.ndarray, to_projector: np.ndarray
) -> Medium:
    """A surface that refracts also reflects. One that lacks its highlight, as a powder does, does neither."""
    porous, signal = replace(medium, refractive_index=1.0), estimate.view.observations.signal
    cosines, halfway = (dot(normals, to_camera), dot(normals, to_projector)), unit(to_camera + to_projector)
    usable = np.isfinite(estimate.w) & (np.minimum(*cosines) > _LEAST_COSINE)
    albedo = (signal * (1 - estimate.ambient.bounced))[usable] / porous.shading(*(part[usable] for part in cosines))
    degrees = np.degrees(np.arccos(dot(normals, halfway)[usable].clip(-1, 1)))
    sharp, broad, body = (albedo[(low <= degrees) & (degrees < high)] for low, high in _GLOSS_DEGREES)
    if min(len(sharp), len(broad), len(body)) < _LEAST_GLOSS_PIXELS:
        return medium
    gloss = max(sharp.mean(), np.median(broad)) / np.median(body) - 1
    return replace(medium, refractive_index=float(np.interp(gloss, _GLOSSES, (1, medium.refractive_index))))
