"""A translucent object seems to lie too deep. That bias is estimated here, region by region."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.image_formation.depth_map import estimate_normals, facing_cosines
from nelu3d.reconstruction.image_formation.estimate import Estimate, SubsurfaceBias
from nelu3d.reconstruction.image_formation.fading import Fading
from nelu3d.reconstruction.image_formation.translucency import Medium
from nelu3d.reconstruction.observations.neighbourhoods import mean_and_variance, smooth_mean
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.settings import LightSettings
from nelu3d.reconstruction.stereo.spreading import BlurFit, Spectrum, StripeGeometry, measure_geometry

_REGION_PX, _REGION_RADIANS = 3.0, 2.0  # the sigma of the bell over which the fade is averaged: whichever is more
_MIN_FADE, _FADE_SIGMAS = 0.01, 2.0  # a faded pixel has lost this share of its contrast, by this many sigmas
_MIN_WIDTH_PX = 21  # a narrower band of fade is a corner that mirrors its stripes
_MAX_REGIONS = 4
_MIN_PIXELS, _SAMPLED_PIXELS = 500, 2500  # of a region
_MIN_COSINE = 0.35  # of a sampled pixel's normal, with the ways to the camera and the projector
_THOROUGH_SCALE = 2  # times as much must be explained under fine waves, which show mirrored light more clearly too
# Trust in a body grows from 0 to 1 over these ranges of what it explains, divided by what its rival does.
_LEAD_ON_LENS, _LEAD_ON_FLARE = (1.05, 1.1), (1.0, 1.04)
_MIN_EXTENT = 0.5  # of the surface. Three patterns cannot tell a smaller body from light that a hollow mirrors
_GLOSS_DEGREES = (0, 3), (0, 12), (20, 40)  # from the halfway vector: a sharp highlight, a broad one, and the body
_MIN_GLOSS_PIXELS = 10  # in each of those bands
_GLOSSES = 0.02, 0.09  # by which a highlight outshines the body: none, and too much for the spreading to feign
_MIN_EXPLAINED = 0.035  # share of the misfit that a body must explain to count at all
_CONVINCING = 0.11, 0.17  # the shares over which trust grows, since a concave part's mirrored light explains less
_OPAQUE_TO_TRANSLUCENT = 0.2, 0.5  # a pixel's fade, over what its region's body would give it
# Sigma is these shares of the bias, as the albedo and index are only roughly known, and of its uncorrected part.
_BIAS_SIGMA_SCALE, _UNCORRECTED_SIGMA_SCALE = 0.45, 1.5


class Spread(NamedTuple):
    """The stripes may have been blurred below the surface, or by lost focus."""

    subsurface: SubsurfaceBias
    defocus_variance_px: float  # by which the two lenses blur more than they did in the calibration


def find_spread(estimate: Estimate, fading: Fading, coarse: View | None, settings: LightSettings) -> Spread:
    """Explain each faded region. `coarse` has the usual patterns, if the estimate has only the fine waves."""
    view, depth_mm = estimate.view, estimate.depth_mm()
    views = [(view, estimate.ambient.gains), *([(coarse, np.ones(1, np.float32))] if coarse else [])]
    normals = np.nan_to_num(estimate_normals(depth_mm, view.rays, view.pixel_angle))
    normals = unit(cv2.blur(normals, (5, 5)) - np.float32(1e-3) * view.rays)
    glossy = Medium(settings.refractive_index, settings.scattering_albedo)
    fade, regions = _find_faded_regions(view, fading)
    (bias_w, sigma_w, explained_fade), lengths_mm, defocus = np.zeros((3, *fade.shape), np.float32), [], 0.0
    for faded, nearest in regions:
        at = np.nonzero(nearest & np.isfinite(depth_mm))
        geometry = measure_geometry(view, at, estimate.gradient[at], view.rays[at] * depth_mm[at][:, None], normals[at])
        facing = geometry.cosines.min(0) > _MIN_COSINE
        plain = np.flatnonzero((faded & ~view.observations.white_clipped())[at] & facing)
        if len(plain) < _MIN_PIXELS:
            continue
        plain = plain[:: len(plain) // _SAMPLED_PIXELS + 1]
        sampled = at[0][plain], at[1][plain]
        spectrum = Spectrum.of(
            views, sampled, estimate.w[sampled], StripeGeometry(*(part[..., plain] for part in geometry))
        )
        medium = _fit_refractive_index(glossy, estimate, at, geometry, normals)
        body, lens, flare = spectrum.fit(medium)
        extent = np.count_nonzero(faded) / np.count_nonzero(fading.precision)
        if body.explained < max(_MIN_EXPLAINED, lens.explained, flare.explained):
            if extent > 0.5 and lens.explained > max(_CONVINCING[0], flare.explained):
                defocus = lens.length_px**2
            continue
        frequency = body.length_px * geometry.surface_rate * np.sqrt(np.mean(view.table.frequencies**2))
        expected = medium.fade(frequency, *geometry.cosines)
        # A fixture that touches the part shows no fade of its own.
        share = np.interp(fade[at] / (expected + 1e-6), _OPAQUE_TO_TRANSLUCENT, (0, 1))
        bias = _bias_w(view, depth_mm, normals, at, medium, body.length_px, frequency, geometry)
        # Faint evidence earns only part of the correction, and the rest goes into sigma.
        trust = share * _trust_in_body(body, lens, flare, view.table.phase_stepped, extent)
        bias_w[at], explained_fade[at] = trust * bias, share * expected
        if trust.any():
            lengths_mm.append(body.length_px * float(np.median(depth_mm[sampled])) * view.pixel_angle)
        uncorrected = _UNCORRECTED_SIGMA_SCALE * np.sqrt(share) * (1 - trust)
        sigma_w[at] = np.abs(bias) * np.maximum(_BIAS_SIGMA_SCALE * share, uncorrected)
    return Spread(SubsurfaceBias(bias_w, sigma_w, explained_fade, lengths_mm[0] if lengths_mm else 0.0), defocus)


def _trust_in_body(body: BlurFit, lens: BlurFit, flare: BlurFit, thorough: bool, extent: float) -> float:
    if not thorough and extent < _MIN_EXTENT:
        return 0.0
    scores = (
        body.explained / (_THOROUGH_SCALE if thorough else 1),
        *(body.explained / max(rival.explained, 1e-6) for rival in (lens, flare)),
    )
    ramps = _CONVINCING, _LEAD_ON_LENS, _LEAD_ON_FLARE
    return math.prod(float(np.interp(value, ramp, (0, 1))) for value, ramp in zip(scores, ramps, strict=True))


def _find_faded_regions(view: View, fading: Fading) -> tuple[np.ndarray, Sequence[tuple[np.ndarray, np.ndarray]]]:
    """Return the relative fade, and for each region, the largest first, its pixels and all that are nearest to it."""
    sigma_px, present = max(_REGION_PX, _REGION_RADIANS * view.radian_w), fading.precision > 0
    mean, variance = mean_and_variance(fading.fade, fading.precision, sigma_px)
    fade = mean / fading.mean_contrast(sigma_px)
    faded = (fade > _MIN_FADE) & (mean**2 > _FADE_SIGMAS**2 * variance)
    box = np.ones((_MIN_WIDTH_PX, _MIN_WIDTH_PX), np.uint8)
    faded = cv2.dilate(cv2.erode((faded | ~present).view(np.uint8), box) & present, box) & present
    _, labels, stats, _ = cv2.connectedComponentsWithStats(faded)
    largest = [
        label
        for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:_MAX_REGIONS]
        if stats[label, cv2.CC_STAT_AREA] > _MIN_PIXELS
    ]
    if not largest or len(view.table.mean) < 3 or not view.table.open_ended:
        return fade, []
    distances = np.array([cv2.distanceTransform((labels != label).view(np.uint8), cv2.DIST_L2, 3) for label in largest])
    return fade, [(labels == label, distances.argmin(0) == place) for place, label in enumerate(largest)]


def _bias_w(
    view: View,
    depth_mm: np.ndarray,
    normals: np.ndarray,
    at: tuple,
    medium: Medium,
    length_px: float,
    frequency: np.ndarray,
    geometry: StripeGeometry,
) -> np.ndarray:
    """Return the bias at those pixels. `frequency` is that of their stripes, in radians per scattering length."""
    present, every_mm = np.isfinite(depth_mm), view.rays * depth_mm[..., None]
    points_mm, normals, middle_mm = every_mm[at], normals[at], every_mm[at].mean(0)
    length_mm = length_px * view.pixel_angle * middle_mm[2]
    projector_mm = view.table.light_rays.projector_mm
    offset_mm = length_mm * medium.entry_offset(frequency, normals, -unit(points_mm), unit(projector_mm - points_mm))
    # On a curved surface, the points from which light has spread lie below the tangent plane.
    usual = float(np.median(frequency))
    spread_px = length_px * np.sqrt(2 * medium.fade(usual, *np.median(geometry.cosines, 1))) / usual
    sag_mm = dot(smooth_mean(every_mm - middle_mm, present, spread_px)[at] + middle_mm - points_mm, normals)
    offset_mm += normals * (sag_mm * facing_cosines(normals, view.rays[at])).clip(-length_mm, length_mm)[:, None]
    to_field = view.table.light_rays.field_from_camera
    left, entered = (
        (dot(point, to_field[0, :3]) + to_field[0, 3]) / (dot(point, to_field[3, :3]) + to_field[3, 3])
        for point in (points_mm, points_mm + offset_mm)
    )
    return np.nan_to_num((entered - left) / view.lines[at][:, 2])


def _fit_refractive_index(
    medium: Medium, estimate: Estimate, at: tuple, geometry: StripeGeometry, normals: np.ndarray
) -> Medium:
    """Lower the refractive index towards 1 if the surface lacks its highlight, as a powder does."""
    view, porous, usable = estimate.view, replace(medium, refractive_index=1.0), geometry.cosines.min(0) > _MIN_COSINE
    points_mm = view.rays[at] * estimate.depth_mm()[at][:, None]
    projector_mm = view.table.light_rays.projector_mm
    halfway = unit(unit(projector_mm - points_mm) - unit(points_mm))
    direct = view.observations.signal * (1 if view.table.phase_stepped else 1 - estimate.ambient.bounced)
    albedo = direct[at][usable] / porous.shading(*geometry.cosines[:, usable])
    degrees = np.degrees(np.arccos(dot(normals[at], halfway)[usable].clip(-1, 1)))
    sharp, broad, body = (albedo[(low <= degrees) & (degrees < high)] for low, high in _GLOSS_DEGREES)
    if min(len(sharp), len(broad), len(body)) < _MIN_GLOSS_PIXELS:
        return medium
    gloss = max(sharp.mean(), np.median(broad)) / np.median(body) - 1
    return replace(medium, refractive_index=float(np.interp(gloss, _GLOSSES, (1, medium.refractive_index))))
