"""A `LitSurface` says how each point of a depth map faces the two lenses, and what light it gets from the rest."""

from functools import cached_property

import cv2
import numpy as np

from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.image_formation.depth_map import estimate_normals
from nelu3d.reconstruction.image_formation.microfacets import glossy_shading
from nelu3d.reconstruction.image_formation.transport import FAR_BLURS_PX, DepthMap, Gathered, Gloss, gather
from nelu3d.reconstruction.observations.neighbourhoods import smooth_mean
from nelu3d.reconstruction.observations.view import View
from nelu3d.threads import parallel_map

_PILOT_STRIDE, _PILOT_SIDE = 5, 15  # to find the pixels that face any other
_MIN_MET = 0.015  # share of the pilot rays that must meet the surface
_RAY_BUDGET, _MIN_RAYS, _MAX_RAYS = 700_000, 4, 64
_MIN_COSINE = 1e-3  # keeps the shading's cosines positive


class LitSurface:
    def __init__(self, view: View, w: np.ndarray) -> None:
        light_rays, depth_mm = view.table.light_rays, view.table.light_rays.depth_mm(view.rays, w)
        self.view, self.w, self.depth_mm = view, w, depth_mm
        self.normals = estimate_normals(depth_mm, view.rays, view.pixel_angle)
        self.present = np.isfinite(self.normals[..., 0]) & (view.observations.signal > 0)
        points_mm = view.rays * depth_mm[..., None]
        middle_mm = points_mm[self.present].mean(0, dtype=float) if self.present.any() else np.eye(3)[2]
        to_projector = light_rays.projector_mm - points_mm
        self.to_projector, self.to_camera = unit(to_projector), -unit(view.rays)
        squared_throw = np.float32(np.square(light_rays.projector_mm - middle_mm).sum())
        self.falloff = squared_throw / dot(to_projector, to_projector)

    @cached_property
    def projected(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the field's colour at each point, and its change with w."""
        shape = self.view.observations.colour.shape
        colour, jacobian, _ = self.view.table.sample(self.view.lines.reshape(-1, 4), self.w.ravel())
        return colour.reshape(shape), jacobian.reshape(shape)

    def shading(self, roughness: float, normals: np.ndarray | None = None, at: tuple = (...,)) -> np.ndarray:
        """Return the flash's direct light at those pixels, for a reflectance of 1. A roughness of 0 means matte."""
        normals, lamp, eye = self.normals[at] if normals is None else normals, self.to_projector[at], self.to_camera[at]
        cos_in, cos_out = (np.maximum(dot(normals, towards), np.float32(_MIN_COSINE)) for towards in (lamp, eye))
        return self.falloff[at] * (glossy_shading(cos_in, cos_out, dot(lamp, eye), roughness) if roughness else cos_in)

    def gather(self, radiance: np.ndarray, beam: np.ndarray, gloss: Gloss, by_gloss: bool, averaged: int) -> Gathered:
        """Run `transport.gather`, and blur the result until each pixel is the mean of `averaged` rays."""
        count = int(np.clip(_RAY_BUDGET / (int(self.facing_others.sum()) + 1), _MIN_RAYS, _MAX_RAYS))
        radiances, beams = parallel_map(self._blur_levels, (radiance, beam))
        found = gather(self._depth_map, radiances, beams, gloss, by_gloss, self.facing_others, count)
        sigma_px = (averaged / (4 * np.pi * count)) ** 0.5
        return Gathered(*parallel_map(lambda part: smooth_mean(part, self.present, sigma_px), found))

    def gather_at(
        self, at: tuple, radiance: np.ndarray, beam: np.ndarray, roughness: float, head_on: float
    ) -> Gathered:
        """Gather roughly, at a few pixels only. A roughness of 0 means matte."""
        wanted = np.zeros_like(self.present)
        wanted[at] = True
        levels = 1 + len(FAR_BLURS_PX)
        lights = np.stack([radiance] * levels), np.stack([beam] * levels)
        found = gather(self._depth_map, *lights, Gloss(roughness or 1, head_on), bool(roughness), wanted, ray_count=16)
        return Gathered(*(part[at] for part in found))

    @cached_property
    def facing_others(self) -> np.ndarray:
        tried, met = np.zeros_like(self.present), np.zeros_like(self.w)
        tried[::_PILOT_STRIDE, ::_PILOT_STRIDE] = self.present[::_PILOT_STRIDE, ::_PILOT_STRIDE]
        white = np.ones_like(self.w)[..., None]
        found = self.gather_at((tried,), white, white, 0, 0)
        met[tried] = found.of_matte[:, 0] + found.unseen
        share = cv2.blur(met, (_PILOT_SIDE, _PILOT_SIDE)) * _PILOT_STRIDE**2
        return self.present & (share > _MIN_MET)

    def _blur_levels(self, light: np.ndarray) -> np.ndarray:
        """Stack the light with its blurred copies. Only the colour is blurred, since the flash has no stripes."""
        light = np.where(self.present[..., None], light, np.float32(0))
        flash = light[..., :1]
        colour = light / np.maximum(flash, np.float32(1e-6))
        return np.stack([light, *(flash * smooth_mean(colour, flash[..., 0], sigma) for sigma in FAR_BLURS_PX)])

    @cached_property
    def _depth_map(self) -> DepthMap:
        return DepthMap(1 / self.depth_mm, self.view.rays, self.normals, self.to_projector, self.view.pixel_angle)


def with_flash(colour: np.ndarray) -> np.ndarray:
    """Put the flash's colour, which is 1, before the patterns as channel 0."""
    return np.concatenate([np.ones_like(colour[..., :1]), colour], -1)
