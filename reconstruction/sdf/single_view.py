"""A single view goes through the SDF's optimisation with one ray for each pixel."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.depth_map import MIN_FACING
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.observations.view import take_pixels
from nelu3d.reconstruction.sdf.optimising import optimise
from nelu3d.reconstruction.sdf.rays import SurfaceRays, describe_start
from nelu3d.reconstruction.settings import SdfSettings
from nelu3d.threads import run_together

_MOVE_SIGMA_SCALE = 0.3  # share of a point's move that stays as its sigma, since such a feature is as fine as the blur


def optimise_view(
    start: Estimate, calibration: Calibration, settings: SdfSettings, device: str, progress: Progress
) -> Estimate:
    """Move the surface to where the SDF's zero set crosses each ray. `calibration` is that of the start's patterns."""
    pixels = np.flatnonzero(np.isfinite(start.w) & ~start.view.observations.near_clipping())
    if not (settings.steps and len(pixels)):
        return start
    at = partial(take_pixels, pixels=pixels)
    seen, described = run_together(partial(start.through_lens, calibration), partial(describe_start, start))
    directions, w, light_rays = at(start.view.rays), at(seen.w), calibration.light_rays
    depth_mm, mm_per_w = light_rays.depth_mm(directions, w), light_rays.mm_per_w(directions, w)
    pixel_mm = float(np.median(depth_mm[::7])) * start.view.pixel_angle
    slope = np.hypot(*at(start.gradient).T) * mm_per_w / np.float32(pixel_mm)
    descent_mm = np.maximum(1 / np.hypot(1, slope), MIN_FACING) * mm_per_w
    quiet = seen.with_sensor_noise_only()
    rays = SurfaceRays(lambda: quiet, pixels, directions * depth_mm[:, None], descent_mm, *map(at, described))
    found = optimise([rays], pixel_mm, settings, device, progress)
    w = rays.move(found.offsets_mm).w
    variance = start.variance + cv2.dilate(np.nan_to_num(np.float32(_MOVE_SIGMA_SCALE) * (w - seen.w)) ** 2, None)
    variance.ravel()[pixels] += found.variance_mm2 / descent_mm**2
    return replace(seen, w=w, variance=variance)
