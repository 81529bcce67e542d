"""Finding the scattering length of a translucent object, and the depth by which its light misleads.

Fine stripes lose more contrast than coarse ones. A lens does that too, but it blurs across the image where a body blurs
along its surface, and a body blurs nearly all of the light where flare takes only a little. So both are tried.
"""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.light.nuisances import normal_equations, robust_weights, taken_up
from nelu3d.reconstruction.light.translucency import Medium
from nelu3d.reconstruction.meshing.surface import facing_of, normals_of
from nelu3d.reconstruction.observations.contrast import smooth_mean
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, SubsurfaceBias
from nelu3d.reconstruction.settings import LightSettings

_SAMPLED_COLOURS, _LEAST_PIXELS = 12_000, 500
_RADII_PX, _SPOKES = np.array([1, 2, 3.2, 5, 7.5, 11, 16]), 10
_FREQUENCIES = np.geomspace(0.05, 1.6, 60)  # radians a pixel, over which the rings stand in for a blur
_LENGTHS_PX = np.geomspace(0.1, 8, 60)
_LEAST_COSINE, _MOST_BOUNCED = 0.35, 0.1  # the second above the median
_MODEL_SIGMA, _SHARE_SIGMA, _DEPTH_SIGMA = 0.004, 0.1, 1.0
_BODY_SHARE = 0.95  # of the light; the rest is the surface's own gloss
_GLOSS_DEGREES, _LEAST_GLOSS_PIXELS = ((0, 3), (0, 12), (20, 40)), 10  # between the normal and the halfway vector
_GLOSSES = 0.02, 0.045  # by which a highlight outshines the body: none, and the faintest that a plastic has
_LEAST_EXPLAINED, _CONVINCING = 0.012, (0.02, 0.04)  # of the misfit
_OF_THE_LENS = 0.95  # of what the best lens would explain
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
    normal = _ring_equations(estimate, at, points_mm[plain], normals[at], pixel_mm)
    usual_cosines = cosines[:, plain].mean(1)
    explained = _scattering_length_px(normal, medium, usual_cosines)[1]
    if explained < _LEAST_EXPLAINED:
        return estimate

    normals = unit(cv2.blur(np.nan_to_num(normals), (5, 5)) - np.float32(1e-3) * view.rays)
    points_mm = view.rays * depth_mm[..., None]
    to_camera, to_projector = -unit(view.rays), unit(projector_mm - points_mm)
    medium = _by_its_gloss(medium, estimate, normals, to_camera, to_projector)
    length_px = _scattering_length_px(normal, medium, usual_cosines)[0]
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


def _rings(view: View, points_mm: np.ndarray, axes_mm: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The field's mean colour on circles about each point, less its own, (n, k, radii); and where that is known."""
    light_rays, count = view.table.light_rays, len(points_mm)
    angles = np.float32(np.arange(_SPOKES)[:, None, None] * 2 * np.pi / _SPOKES + np.arange(count)[:, None])
    spokes = np.cos(angles) * axes_mm[0] + np.sin(angles) * axes_mm[1]
    around = (points_mm + np.r_[0, _RADII_PX].astype(np.float32)[:, None, None, None] * spokes).reshape(-1, 3)
    rays = around / around[:, 2:]
    colour, _, known = view.table.sample(light_rays.lines(rays), light_rays.w_at(rays, around[:, 2]))
    means = colour.reshape(-1, _SPOKES, count, colour.shape[1]).mean(1)
    return np.moveaxis(means[1:] - means[0], 0, -1), np.logical_and.reduce(known.reshape(-1, count))


def _ring_equations(
    estimate: Estimate, at: tuple[np.ndarray, np.ndarray], points_mm: np.ndarray, normals: np.ndarray, pixel_mm: float
) -> np.ndarray:
    """Normal equations for the weights of rings on the surface, then of rings in the image; the residual comes last."""
    view, observations, rays = estimate.view, estimate.view.observations, estimate.view.rays[at]
    in_image = [
        axis - rays * (dot(normals, axis) / dot(normals, rays))[:, None] for axis in np.eye(3, dtype=np.float32)[:2]
    ]
    on_surface = unit(in_image[0]), np.cross(normals, unit(in_image[0]))
    rings, known = zip(
        *(_rings(view, points_mm, tuple(pixel_mm * axis for axis in axes)) for axes in (on_surface, in_image)),
        strict=True,
    )
    direct, jacobian, _ = view.table.sample(view.lines[at], estimate.w[at])
    root = np.sqrt(with_added_variance(observations.precision[at], _MODEL_SIGMA**2) * np.all(known, 0)[:, None])
    to_grey = view.table.mean - direct
    flicker = np.eye(direct.shape[1], dtype=np.float32) * direct[..., None]
    shared = np.concatenate([flicker, np.stack([to_grey, to_grey * estimate.ambient.bounced[at][:, None]], -1)], -1)
    design = np.concatenate([shared, *rings, (observations.colour[at] - direct)[..., None]], -1) * root[..., None]
    own = direct * np.sqrt(observations.gain_variance[at])[:, None], _SHARE_SIGMA * to_grey, _DEPTH_SIGMA * jacobian
    free = taken_up(design, *(part * root for part in own))
    return normal_equations(design, free, robust_weights(design, free), shared.shape[2])


def _scattering_length_px(normal: np.ndarray, medium: Medium, cosines: np.ndarray) -> tuple[float, float]:
    """The best length, and the share of the misfit that such a body explains: 0 if a lens explains more."""
    turns = np.cos(np.linspace(0, np.pi, 32, endpoint=False))
    ring_losses = 1 - np.cos(_FREQUENCIES[:, None, None] * _RADII_PX[:, None] * turns).mean(2)

    def explained(contrasts: np.ndarray, rings: slice, shares: tuple[float, float]) -> np.ndarray:
        """For each length, with its best share of the light between those limits."""
        weights = np.linalg.lstsq(ring_losses / _FREQUENCIES[:, None], (1 - contrasts) / _FREQUENCIES[:, None], 1e-2)[0]
        information, agreement = (
            np.einsum("il,ij,jl->l", weights, normal[rings, rings], weights),
            normal[-1, rings] @ weights,
        )
        share = np.clip(agreement / information, *shares)
        return share * (2 * agreement - share * information) / normal[-1, -1]

    scaled, count = _FREQUENCIES[:, None] * _LENGTHS_PX, len(_RADII_PX)
    body = explained(medium.contrast(scaled, *cosines), slice(0, count), (_BODY_SHARE, _BODY_SHARE))
    lens = explained(np.exp(-(scaled**2) / 2), slice(count, 2 * count), (-1, 1))
    return float(_LENGTHS_PX[body.argmax()]), float(body.max() * (body.max() > _OF_THE_LENS * lens.max()))
