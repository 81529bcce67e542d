"""One SDF for one view or many: f(x) = the distance to a starting surface + network(x), rendered from every view.

The band that is rendered is thinner than a cell of the network's grid, so across it f is a straight line, and the
network is evaluated once for all the rays that meet a surfel. The poses stay as they were registered, and the ambient
light as each view's own solve found it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.adam import Adam
from nelu3d.reconstruction.compute.arithmetic import refusing_breakdown, require_finite
from nelu3d.reconstruction.encoding.grid_shape import GridShape
from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.sdf.batches import Batch, batches_of
from nelu3d.reconstruction.sdf.losses import image_loss, shape_loss
from nelu3d.reconstruction.sdf.networks import DistanceNetwork
from nelu3d.reconstruction.sdf.rays import SECTION_ENDS, SHARPNESS, USUAL_REFLECTANCE, Hits
from nelu3d.reconstruction.sdf.rendering import composite, section_weights
from nelu3d.reconstruction.sdf.surfels import Surfels
from nelu3d.reconstruction.settings import SdfSettings

_TASK = "Optimising the SDF"
_HIDDEN, _LEVELS = 6, 4
_SURFACE_RATE, _WEIGHT_RATE, _REFLECTANCE_RATE = 0.07, 0.002, 0.02
_PER_SIGMA = 0.2  # of error; the paper's L1 + 10 L2 is then about half a squared sigma
_REACH_PX = 3.0  # over which the start's error is the same
_SHADING = 0.1  # its errors, unlike noise, are shared by neighbours
_SILHOUETTE_SHARPNESS = 6.0  # for each pixel's width
_MOST_SIGMAS = 6  # by which the surface may move


@dataclass(frozen=True, eq=False)
class Optimised:
    offsets_mm: np.ndarray  # (n,), from each surfel to the zero set, along its normal
    normals: np.ndarray  # (n, 3), the SDF's gradient


@refusing_breakdown(_TASK)
def optimise(
    surfels: Surfels,
    views: Sequence[Hits],
    table: ColourTable,
    settings: SdfSettings,
    device: torch.device,
    progress: Progress,
) -> Optimised:
    batches = batches_of(surfels, views, table, settings.batches, device)
    model = _Model(surfels, settings, device)
    optimiser = Adam(model.rates(), settings.steps, warm_up=4)
    for step in progress.track(_TASK, range(settings.steps)):
        model.loss(batches[step % len(batches)]).backward()
        optimiser.step()

    offsets_mm, normals = np.empty_like(surfels.sigma_mm), np.empty_like(surfels.normals)
    with torch.no_grad():
        for first, batch in enumerate(batches):
            distance_mm, gradient, _ = model.sdf(batch)
            offsets_mm[first :: len(batches)] = -distance_mm.cpu().numpy()
            normals[first :: len(batches)] = torch.nn.functional.normalize(gradient, dim=0).T.cpu().numpy()
    require_finite("the surface", offsets_mm, normals)
    limit_mm = _MOST_SIGMAS * surfels.sigma_mm
    return Optimised(offsets_mm.clip(-limit_mm, limit_mm), normals)


class _Model:
    def __init__(self, surfels: Surfels, settings: SdfSettings, device: torch.device) -> None:
        self._pixel_mm, cell_mm = surfels.pixel_mm, settings.cell_px * surfels.pixel_mm
        self._radius_mm = float(np.abs(surfels.points_mm - surfels.middle_mm).max()) + cell_mm
        log2_entries = max(math.ceil(math.log2(6 * len(surfels.normals) / settings.cell_px**2)), 10)
        base = max(math.ceil(2 * self._radius_mm / cell_mm / 2 ** (_LEVELS - 1)), 2)
        corner, shape = torch.full((3,), -self._radius_mm), GridShape(3, _LEVELS, 1, base, log2_entries)
        self._surface = DistanceNetwork(shape, corner, 2 * self._radius_mm, _HIDDEN).with_even_gains().to(device)
        self._anchor = settings.anchor
        self._reflectance = torch.tensor(USUAL_REFLECTANCE, device=device, requires_grad=True)
        self._ends = torch.from_numpy(SECTION_ENDS).to(device)[:, None]

    def rates(self) -> list[tuple[list[Tensor], float]]:
        surface = self._surface
        return [
            ([surface.grid.table], _SURFACE_RATE / math.sqrt(self._anchor)),
            ([surface.first, surface.last], _WEIGHT_RATE),
            ([self._reflectance], _REFLECTANCE_RATE),
        ]

    def sdf(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """At the surfels: the distance to the zero set, the gradient (3, n), and the change in the normal (3, n).

        The network counts in the start's sigmas, so that its jitter cannot roughen a surface that is well known.
        """
        value, slope = self._surface(batch.points_mm)
        change = batch.sigma_mm * slope.T
        along = (change * batch.normals).sum(0)
        length = (1 + along).clamp(min=0.5)
        return batch.sigma_mm * value / length, batch.normals + change, (change - along * batch.normals) / length

    def loss(self, batch: Batch) -> Tensor:
        rays, (distance_mm, gradient, tilt) = batch.rays, self.sdf(batch)
        at_rays_mm = distance_mm.index_select(0, rays.surfel)
        strain = (distance_mm / batch.sigma_mm).square().sum()
        strain = strain + (tilt * (_REACH_PX * self._pixel_mm / batch.sigma_mm)).square().sum()
        squared_sigmas = self._anchor * strain / (4 * math.pi * _REACH_PX**2)
        squared_sigmas = (
            squared_sigmas + _SHADING * ((batch.shading_axes * tilt).sum(1) - batch.shading_targets).square().sum()
        )

        crossing_w = at_rays_mm / rays.descent_mm + self._reflectance * rays.hidden_w
        sections = section_weights(crossing_w - self._ends, SHARPNESS)
        images = composite(sections, rays.colours), rays.photograph, 1 - rays.ambient_share, rays.ambient_colour
        loss = image_loss(*images, _PER_SIGMA * rays.weight) + squared_sigmas / (2 * rays.weight.numel())

        nearest_px = (distance_mm.index_select(0, batch.missed) + batch.clearance_mm) / self._pixel_mm
        opacity = torch.cat([sections.sum(0), torch.sigmoid(-_SILHOUETTE_SHARPNESS * nearest_px)])
        on_object = torch.cat([torch.ones_like(at_rays_mm), torch.zeros_like(batch.clearance_mm)])
        in_the_band = (distance_mm.abs() + self._pixel_mm) / self._radius_mm
        return loss + shape_loss(opacity, on_object, gradient.T, in_the_band)
