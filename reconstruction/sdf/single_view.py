"""A single scan through the same optimisation as a whole object: each pixel is a surfel with one ray."""

from dataclasses import replace

import numpy as np
import torch

from nelu3d.core.progress import Progress
from nelu3d.reconstruction.meshing.surface import facing_of, normals_of
from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.sdf.optimising import optimise
from nelu3d.reconstruction.sdf.photographs import Photographs
from nelu3d.reconstruction.sdf.rays import Hits
from nelu3d.reconstruction.sdf.surfels import Surfels
from nelu3d.reconstruction.settings import SdfSettings

_LEAST_FACING = 0.1
_SIGMA_PX, _MOST_SIGMA_W = 15, 0.1  # the first is the side over which the start's sigma is averaged
_LEAST_RAYS = 100


def optimise_view(
    start: Estimate, settings: SdfSettings, device: torch.device, progress: Progress
) -> tuple[Estimate, np.ndarray]:
    """The surface where the SDF's zero set crosses each ray, and the SDF's normals there."""
    view, depth_mm = start.view, start.depth_mm()
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    usable = (facing_of(normals, view.rays) > _LEAST_FACING) & (start.linearised().information > 0)
    at = np.nonzero(usable)
    if len(at[0]) < _LEAST_RAYS or not settings.steps:
        return start, normals
    rays, w = view.rays[at], start.w[at]
    descent_mm = facing_of(normals[at], rays) * view.table.light_rays.mm_per_w(rays, w)
    sigma_w = np.exp(local_mean(np.log(start.variance + 1e-9), usable, _SIGMA_PX)[at] / 2)
    pixel_mm = float(np.median(depth_mm[at])) * view.pixel_angle
    surfels = Surfels(
        rays * depth_mm[at][:, None], normals[at], np.minimum(sigma_w, _MOST_SIGMA_W) * descent_mm, pixel_mm
    )
    hits = Hits(
        Photographs.of(start, at), np.arange(len(w)), w, descent_mm, np.sqrt(start.variance[at]) * descent_mm, 0 * w
    )
    found = optimise(surfels, [hits], view.table, settings, device, progress)
    w = start.w.copy()
    w[at] -= found.offsets_mm / descent_mm
    normals[at] = found.normals
    return replace(start, w=w), normals
