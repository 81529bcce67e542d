"""The light that a known surface throws on itself.

The photographs show how much light each matte part gives off under each pattern, after every bounce, so one gathering
of it is exact. A metal gives off different light in each direction and mirrors the stripes, so its first bounce is
worked out from the field. What hidden parts add is left to the fitted ambient light.
"""

import math

import cv2
import numpy as np

from nelu3d.reconstruction.light.ambient import Bounce, Source
from nelu3d.reconstruction.light.transport import Patches, gather, metal_shading
from nelu3d.reconstruction.meshing.surface import facing_of, normals_of
from nelu3d.reconstruction.observations.view import View, enlarge

_MOST_PATCHES = 12_000
_MOST_SLANT = 8.0  # a binned pixel's area over that of one that faces the camera
_SOFTENING = 1.2  # patches; deep in a crease the surface is too uncertain for its light to be placed exactly
_ROUGHNESSES = (0.12, 0.2, 0.32, 0.5)
_METAL_MARGIN = 0.9  # of the matte model's misfit, which a metal must beat
_USUAL_REFLECTANCE = 0.8
_FAINTEST = 0.01  # share of the light below which its colour is unknown
_MOST_SHARE = 1.5
_AMOUNT_SIGMA = 0.1


def trace_bounce(view: View, w: np.ndarray, bounced: np.ndarray) -> Bounce | None:
    """`bounced` is the share of indirect light that the patterns' contrast has shown so far."""
    grid = _Grid(view, view.table.light_rays.depth_mm(view.rays, w))
    if not grid.filled.any():
        return None
    observations, grey, patches = view.observations, view.table.mean, grid.patches
    flash = observations.signal[..., None]
    radiance = grid.means(flash * _with_flash(observations.colour.clip(-1, 2)))
    signal, bounced = radiance[0], grid.means(bounced[..., None])[0]
    cosine = np.maximum((patches.normals * patches.to_projector).sum(0), 0)
    matte = gather(patches, radiance * patches.area_mm2)
    matte *= _own_albedo(signal, cosine, matte[:, 0])[:, None]

    def source(light: np.ndarray) -> Source:
        light = grid.spread(light) / (flash + 1e-3)
        colour = (light[..., 1:] + _FAINTEST * grey) / (light[..., :1] + _FAINTEST)
        return Source(np.minimum(light[..., 0], _MOST_SHARE), colour, _AMOUNT_SIGMA)

    # A metal is told by the flash's shading and by where the contrast is lost. The first is cheap, so it goes first.
    def misfits(shading: np.ndarray, light: np.ndarray) -> float:
        return _log_spread(signal * (1 - bounced), shading) * _line_misfit(
            np.minimum(light[:, 0] / signal, _MOST_SHARE), bounced
        )

    found, least = Bounce(source(matte)), _METAL_MARGIN * misfits(cosine, matte)
    shadings = {roughness: metal_shading(patches, roughness) for roughness in _ROUGHNESSES}
    if min(_log_spread(signal * (1 - bounced), shading) for shading in shadings.values()) > _log_spread(
        signal * (1 - bounced), cosine
    ):
        return found
    direct = view.table.sample(view.lines.reshape(-1, 4), w.ravel())[0].reshape(observations.colour.shape)
    flux = grid.means(_with_flash(direct)) * patches.area_mm2
    for roughness, shading in shadings.items():
        light = gather(patches, flux, roughness)
        light *= signal.sum() / ((shading + _USUAL_REFLECTANCE * light[:, 0]).sum() + 1e-6)
        if (misfit := misfits(shading, light)) < least:
            reflectance = np.clip(bounced.sum() / (np.minimum(light[:, 0] / signal, _MOST_SHARE).sum() + 1e-6), 0, 1)
            metal, least = source(reflectance * light), misfit
            found = Bounce(found.matte, metal.share[..., None] * (metal.colour - grey), roughness)
    return found


class _Grid:
    """A view's surface, pooled into square patches."""

    def __init__(self, view: View, depth_mm: np.ndarray) -> None:
        normals = normals_of(depth_mm, view.rays, view.pixel_angle)
        self._present = np.isfinite(normals[..., 0]) & (view.observations.signal > 0)
        self._side = max(math.ceil(math.sqrt(np.count_nonzero(self._present) / _MOST_PATCHES)), 2)
        facing = np.maximum(facing_of(normals, view.rays), 1 / _MOST_SLANT)
        self._area_mm2 = ((depth_mm * view.pixel_angle * self._side) ** 2 / facing)[..., None]
        area_mm2 = self._pooled(self._area_mm2)[..., 0]
        self.filled = area_mm2 > 0
        self._patch_mm2 = area_mm2[self.filled]
        points_mm, normals = self.means(view.rays * depth_mm[..., None]), self.means(normals)
        middle_mm = points_mm.sum(1, dtype=float) / max(points_mm.shape[1], 1)
        to_projector = view.table.light_rays.source_mm(middle_mm)[0].astype(np.float32)[:, None] - points_mm
        normals, to_projector = (part / (np.linalg.norm(part, axis=0) + 1e-9) for part in (normals, to_projector))
        self.patches = Patches(points_mm, normals, to_projector, self._patch_mm2)

    def means(self, image: np.ndarray) -> np.ndarray:
        """(channels, patches), each weighted by area."""
        return np.ascontiguousarray(self._pooled(image * self._area_mm2)[self.filled].T) / self._patch_mm2

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From (patches, channels) back to an image."""
        image = np.zeros((*self.filled.shape, 1 + values.shape[1]), np.float32)
        image[self.filled] = _with_flash(values)
        height, width = self._present.shape
        image = enlarge(cv2.GaussianBlur(image, (0, 0), _SOFTENING), self._side)[:height, :width]
        return image[..., 1:] * (self._present[..., None] / (image[..., :1] + 1e-6))

    def _pooled(self, image: np.ndarray) -> np.ndarray:
        padding = [(0, -size % self._side) for size in image.shape[:2]]
        image = np.pad(np.where(self._present[..., None], image, np.float32(0)), [*padding, (0, 0)])
        size = image.shape[1] // self._side, image.shape[0] // self._side
        return np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def _own_albedo(signal: np.ndarray, cosine: np.ndarray, gathered: np.ndarray) -> np.ndarray:
    """A matte patch shows its albedo times all the light that reaches it. The brighter ones give the beam."""
    facing = cosine > 0.2
    beam = np.percentile((signal / _USUAL_REFLECTANCE - gathered)[facing] / cosine[facing], 75) if facing.any() else 0
    return signal / (np.maximum(beam * cosine + gathered, signal) + 1e-3)


def _with_flash(colour: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones_like(colour[..., :1]), colour], -1)


def _log_spread(seen: np.ndarray, expected: np.ndarray) -> float:
    ratios = np.log(np.maximum(seen, 1) / np.maximum(expected, 1e-3))
    return float(np.abs(ratios - np.median(ratios)).mean())


def _line_misfit(expected: np.ndarray, seen: np.ndarray) -> float:
    expected, seen = expected - expected.mean(), seen - seen.mean()
    return float(np.abs(seen - expected * (expected @ seen) / (expected @ expected + 1e-9)).mean())
