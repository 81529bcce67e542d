"""Optimising the SDF from a good start: f(x) = distance to the starting surface + network(x)."""

import math
from dataclasses import replace

import numpy as np
import torch
from nelu3d.reconstruction.compute.adam import Adam
from nelu3d.reconstruction.encoding.grid_shape import GridShape
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.surface import normals_of
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.sdf.band import SECTION_ENDS, SHARPNESS, Band
from nelu3d.reconstruction.sdf.losses import image_loss, require_finite, shape_loss
from nelu3d.reconstruction.sdf.networks import AmbientNetwork, DistanceNetwork
from nelu3d.reconstruction.sdf.rendering import bounded_ambient, composite, section_weights
from torch import Tensor

from nelu3d.core.progress import Progress

_STEPS, _BATCHES = 26, 13
_HIDDEN = 8
_SURFACE_CELL_PX, _AMBIENT_CELL_PX = 8, 6
_SURFACE_RATE, _AMBIENT_RATE, _WEIGHT_RATE = 0.01, 0.02, 0.002
_ANCHOR = 12.0


def optimise_sdf(
    start: Estimate, calibration: Calibration, device: torch.device, progress: Progress
) -> tuple[Estimate, np.ndarray]:
    """The surface where the optimised SDF crosses each ray, and the SDF's normals there."""
    pixel_mm, size_mm = calibration.summary.pixel_mm, float(np.ptp(calibration.volume.corners_mm, axis=0).max())
    view, depth_mm = start.view, start.depth_mm()
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    at = np.nonzero(np.isfinite(normals[..., 0]) & (start.linearised().information > 0))  # where the light is known
    band = Band.around(start, at, depth_mm, normals, pixel_mm)
    corner = band.points.amin(1) - _SURFACE_CELL_PX
    side = float((band.points.amax(1) - corner).max()) + _SURFACE_CELL_PX
    entries = max(math.ceil(math.log2(8 * len(at[0]) / _SURFACE_CELL_PX**2)), 10)
    surface = DistanceNetwork(_grid(3, side / _SURFACE_CELL_PX, entries), corner, side, _HIDDEN).to(device)
    ambient_grid = _grid(2, max(depth_mm.shape) / _AMBIENT_CELL_PX, 24)
    ambient = AmbientNetwork(ambient_grid, len(band.photograph), _HIDDEN).to(device)
    weights = [surface.first, surface.last, ambient.first, ambient.last]
    rates = ([surface.grid.table], _SURFACE_RATE), ([ambient.grid.table], _AMBIENT_RATE), (weights, _WEIGHT_RATE)
    optimiser, batches = Adam(rates, _STEPS, warm_up=5), band.batches(_BATCHES, device)
    ends = torch.from_numpy(SECTION_ENDS).to(device)[:, None]

    for step in progress.track("Optimising the SDF", range(_STEPS)):
        rays = batches[step * 5 % _BATCHES]
        distance, gradient, descent = _on_the_start(surface, rays)
        # The band is thinner than a cell of the grid, so across it the SDF is a straight line.
        distances = distance - ends * descent
        sections = section_weights(distances, SHARPNESS / descent.detach())
        under_flash, under_patterns = bounded_ambient(rays.ambient_logits + ambient(rays.pixels.T).T, rays.white)
        colour, opacity = composite(sections, rays.colours), sections.sum(0)
        loss = image_loss(colour, rays.photograph, rays.white - under_flash, under_patterns, rays.weight)
        loss = loss + shape_loss(opacity, torch.ones_like(opacity), gradient, distances * (2 * pixel_mm / size_mm))
        loss = loss + _ANCHOR * (rays.stiffness * (distance / descent.detach()) ** 2).mean()
        loss.backward()
        optimiser.step()
    require_finite(loss)

    w = start.w.copy()
    with torch.no_grad():
        for first, rays in enumerate(batches):
            distance, gradient, descent = _on_the_start(surface, rays)
            part = at[0][first::_BATCHES], at[1][first::_BATCHES]
            w[part] += (distance / descent).clamp(-1, 1).cpu().numpy()
            normals[part] = torch.nn.functional.normalize(gradient).cpu().numpy()
    return replace(start, w=w), normals


def _grid(axes: int, cells: float, log2_entries: int) -> GridShape:
    return GridShape(axes, levels=3, features=2, base=max(math.ceil(cells / 4), 2), log2_entries=log2_entries)


def _on_the_start(surface: DistanceNetwork, rays: Band) -> tuple[Tensor, Tensor, Tensor]:
    """The SDF where each ray meets the starting surface, its gradient (n, 3), and its fall for one unit of w."""
    distance, change = surface(rays.points.T)
    gradient = rays.normals + rays.freedom * change.T
    least = 0.1 * rays.steps[2]
    return rays.freedom * distance, gradient.T, torch.maximum(-(gradient * rays.steps).sum(0), least)
