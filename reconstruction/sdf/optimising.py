"""One SDF for one view or many: f(x) = the distance to a starting surface + network(x), rendered from every view.

The band that is rendered is thinner than a cell of the network's grid, so across it f is a straight line, and the
network is evaluated once for all the rays that meet a surfel.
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
from nelu3d.reconstruction.sdf.batches import Batch, batches_of, mosaic_px
from nelu3d.reconstruction.sdf.losses import image_loss, shape_loss
from nelu3d.reconstruction.sdf.networks import AmbientNetwork, DistanceNetwork
from nelu3d.reconstruction.sdf.rays import SECTION_ENDS, SHARPNESS, USUAL_REFLECTANCE, Hits
from nelu3d.reconstruction.sdf.rendering import bounded_ambient, composite, section_weights
from nelu3d.reconstruction.sdf.surfels import Surfels
from nelu3d.reconstruction.settings import SdfSettings

_TASK = "Optimising the SDF"
_HIDDEN, _LEVELS = 6, 4
_AMBIENT_CELL_PX = 8
_SURFACE_RATE, _AMBIENT_RATE, _WEIGHT_RATE, _POSE_RATE = 0.07, 0.01, 0.002, 0.004
_REFLECTANCE_RATE = 0.02
_PER_SIGMA = 0.2  # of error; the paper's L1 + 10 L2 is then about half a squared sigma
_REACH_PX = 3.0  # over which the start's error is the same
_SHADING = 0.1  # its errors, unlike noise, are shared by neighbours
_AMBIENT_STIFFNESS = 0.5  # squared sigmas for each ray, for a change of 1 in a logit
_POSE_STIFFNESS = 2.0  # likewise, for a move of one pixel's width
_SILHOUETTE_SHARPNESS = 6.0  # for each pixel's width
_MOST_SIGMAS = 6  # by which the surface may move


@dataclass(frozen=True, eq=False)
class Optimised:
    offsets_mm: np.ndarray  # (n,), from each surfel to the zero set, along its normal
    normals: np.ndarray  # (n, 3), the SDF's gradient
    twists: np.ndarray  # (views, 6), by which each view moves about the surfels' middle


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
    model = _Model(surfels, views, settings, device)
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
        twists = model.twists().cpu().numpy()
    require_finite("the surface", offsets_mm, normals, twists)
    limit_mm = _MOST_SIGMAS * surfels.sigma_mm
    return Optimised(offsets_mm.clip(-limit_mm, limit_mm), normals, twists.astype(float))


class _Model:
    def __init__(self, surfels: Surfels, views: Sequence[Hits], settings: SdfSettings, device: torch.device) -> None:
        self._pixel_mm, cell_mm = surfels.pixel_mm, settings.cell_px * surfels.pixel_mm
        self._radius_mm = float(np.abs(surfels.points_mm - surfels.middle_mm).max()) + cell_mm
        log2_entries = max(math.ceil(math.log2(6 * len(surfels.normals) / settings.cell_px**2)), 10)
        base = max(math.ceil(2 * self._radius_mm / cell_mm / 2 ** (_LEVELS - 1)), 2)
        corner, shape = torch.full((3,), -self._radius_mm), GridShape(3, _LEVELS, 1, base, log2_entries)
        self._surface = DistanceNetwork(shape, corner, 2 * self._radius_mm, _HIDDEN).with_even_gains().to(device)
        shape = GridShape(2, 2, 4, max(math.ceil(mosaic_px(views) / _AMBIENT_CELL_PX / 2), 2), 24)
        self._ambient = AmbientNetwork(shape, views[0].photographs.colour.shape[1], _HIDDEN).to(device)
        self._anchor = settings.anchor
        # In pixel widths. A lone view defines the frame.
        self._moves = torch.zeros(len(views), 6, device=device, requires_grad=len(views) > 1)
        self._reflectance = torch.tensor(USUAL_REFLECTANCE, device=device, requires_grad=len(views) > 1)
        self._twist_units = torch.tensor([self._pixel_mm / self._radius_mm] * 3 + [self._pixel_mm] * 3, device=device)
        self._ends = torch.from_numpy(SECTION_ENDS).to(device)[:, None]

    def rates(self) -> list[tuple[list[Tensor], float]]:
        surface, ambient = self._surface, self._ambient
        return [
            ([surface.grid.table], _SURFACE_RATE / math.sqrt(self._anchor)),
            ([ambient.grid.table], _AMBIENT_RATE),
            ([surface.first, surface.last, ambient.first, ambient.last], _WEIGHT_RATE),
            ([self._moves], _POSE_RATE),
            ([self._reflectance], _REFLECTANCE_RATE),
        ]

    def twists(self) -> Tensor:
        return self._moves * self._twist_units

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
        if self._moves.requires_grad:
            by_twist = torch.cat([torch.linalg.cross(batch.points_mm, batch.normals.T), batch.normals.T], 1)
            moves = by_twist.index_select(0, rays.surfel) * self.twists().index_select(0, rays.view)
            at_rays_mm = at_rays_mm + moves.sum(1)
            squared_sigmas = squared_sigmas + _POSE_STIFFNESS * len(rays.view) * self._moves.square().sum(1).mean()

        crossing_w = at_rays_mm / rays.descent_mm + self._reflectance * rays.hidden_w
        sections = section_weights(crossing_w - self._ends, SHARPNESS)
        logits, white = self._ambient(rays.places.T).T, torch.ones_like(at_rays_mm)[None]
        under_flash, under_patterns = bounded_ambient(rays.ambient_logits + logits, white)
        squared_sigmas = squared_sigmas + _AMBIENT_STIFFNESS * logits.square().sum()
        images = composite(sections, rays.colours), rays.photograph, white - under_flash, under_patterns
        loss = image_loss(*images, _PER_SIGMA * rays.weight) + squared_sigmas / (2 * rays.weight.numel())

        nearest_px = (distance_mm.index_select(0, batch.missed) + batch.clearance_mm) / self._pixel_mm
        opacity = torch.cat([sections.sum(0), torch.sigmoid(-_SILHOUETTE_SHARPNESS * nearest_px)])
        on_object = torch.cat([white[0], torch.zeros_like(batch.clearance_mm)])
        in_the_band = (distance_mm.abs() + self._pixel_mm) / self._radius_mm
        return loss + shape_loss(opacity, on_object, gradient.T, in_the_band)
