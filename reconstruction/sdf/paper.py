"""In the method as published, an SDF that knows nothing of the surface is optimised for 10,000 steps."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.adam import Adam
from nelu3d.reconstruction.compute.numerics import refusing_breakdown, require_finite
from nelu3d.reconstruction.field.hash_kernels import GridShape
from nelu3d.reconstruction.field.torch_table import TorchTable
from nelu3d.reconstruction.observations.neighbourhoods import dilate
from nelu3d.reconstruction.observations.scene import Scene, bounds
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.observations.view import View, enlarge
from nelu3d.reconstruction.sdf.losses import image_loss, shape_loss
from nelu3d.reconstruction.sdf.networks import AmbientNetwork, DistanceNetwork
from nelu3d.reconstruction.sdf.volume_rendering import (
    RayBatch,
    bounded_ambient,
    composite,
    resample,
    section_weights,
    stratify,
)

_SEARCHING_SAMPLES, _RENDERED_SAMPLES = 20, 16
_LEVELS = 4  # of the SDF's grid
_SURFACE_CELL, _AMBIENT_CELL = 3, 24  # at their finest, in binned pixels of the search
_GRID_RATE, _WEIGHT_RATE = 0.01, 0.002  # Adam's learning rates
_FIRST_SHARPNESS = 5.0  # over the depth of the volume, which makes the start a fog that fills it
_LAST_SHARPNESS = 1.5  # over a binned pixel's width
_FOGGY_SHARE, _SHARPENING_SHARE = 0.1, 0.6  # of the steps
_FIRST_AMBIENT_LOGIT = -3.0
_MARGIN = 0.1  # of the volume's depth, at each end of a ray
_CHUNK = 2048  # rays


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's."""

    steps: int = 10_000
    rays: int = 128  # in each step

    @property
    def samples_a_step(self) -> int:
        return self.rays * (_SEARCHING_SAMPLES + _RENDERED_SAMPLES)


PUBLISHED = Schedule()


@dataclass(frozen=True, eq=False)
class ColdSurface:
    """The maps hold where the SDF first crosses each of the mask's rays, unscreened, and NaN elsewhere."""

    view: View
    w: np.ndarray
    normals: np.ndarray


@refusing_breakdown("Optimising the SDF")
def train_from_cold(scene: Scene, device: torch.device, progress: Progress, schedule: Schedule) -> ColdSurface:
    """Train an SDF from a flat plane. The scene's status is the mask."""
    binning, window = scene.binning, bounds(scene.status == PixelStatus.measured)
    view = scene.view(window, 1)
    mask = enlarge(scene.status[window], binning, cv2.INTER_NEAREST) == PixelStatus.measured
    # The rays just outside the mask carve the silhouette.
    rays = RayBatch.of(view, dilate(mask, 2 * binning), mask)
    model, rays = Model(scene, view, rays, device), rays.to(device)
    optimiser = Adam(model.rates(), schedule.steps, warm_up=max(schedule.steps // 20, 1))
    chance = torch.Generator(device).manual_seed(0)
    for step in progress.track("Optimising the SDF from a cold start", range(schedule.steps)):
        batch = rays[torch.randint(len(rays), (schedule.rays,), generator=chance, device=device)]
        offsets = torch.rand(2, schedule.rays, generator=chance, device=device)
        loss = model.loss(batch, offsets, model.sharpness(step / schedule.steps))
        loss.backward()
        optimiser.step()
    require_finite("its loss", loss.detach().cpu().numpy())  # a NaN in any step stays in the weights

    rays = RayBatch.of(view, mask, mask).to(device)
    chunks = progress.track("Finding where the SDF crosses each ray", range(0, len(rays), _CHUNK))
    found = torch.cat([model.crossings(rays[first : first + _CHUNK]) for first in chunks])
    maps = np.full((*mask.shape, 4), np.nan, np.float32)
    maps[mask] = found.cpu().numpy()
    return ColdSurface(view, maps[..., 0], maps[..., 1:])


def _weights_from_outside(distances: Tensor, sharpness: float) -> Tensor:
    """Weigh the sections as if each ray started in the air, or an SDF that is negative everywhere could render."""
    return section_weights(torch.cat([torch.full_like(distances[:1], 100), distances[1:]]), sharpness)


class Model:
    """f(x) = distance to a plane across the middle of the volume + network(x), in units of half the volume's depth."""

    def __init__(self, scene: Scene, view: View, rays: RayBatch, device: torch.device, hidden: int = 16) -> None:
        """`rays` are still on the CPU."""
        calibration, self._table, corners_mm = scene.calibration, view.table, scene.volume.corners_mm
        self._table_on_gpu = None if device.type == "cpu" else TorchTable(view.table, device)
        ends_mm = corners_mm.reshape(2, 4, 3).mean(1)
        near, far = calibration.light_rays.w_at(ends_mm / ends_mm[:, 2:], ends_mm[:, 2]).tolist()
        self._near, self._span = near - _MARGIN * (far - near), (1 + 2 * _MARGIN) * (far - near)
        facing = np.cross(corners_mm[1] - corners_mm[0], corners_mm[3] - corners_mm[0])
        facing /= np.linalg.norm(facing) * np.sign(facing @ (ends_mm[0] - ends_mm[1]))
        self._unit_mm = float(facing @ (ends_mm[0] - ends_mm[1])) / 2
        self._facing, self._middle_mm = torch.tensor(np.array([facing, ends_mm.mean(0)], np.float32))
        self._binned_pixel = calibration.summary.pixel_mm * calibration.binning / self._unit_mm

        ends = torch.tensor([[self._near], [self._near + self._span]])
        low, high = self._points(rays, ends).aminmax(dim=0)
        self._facing, self._middle_mm = self._facing.to(device), self._middle_mm.to(device)
        side = float((high - low).max())
        base = max(math.ceil(side / self._binned_pixel / _SURFACE_CELL / 2 ** (_LEVELS - 1)), 2)
        shape = GridShape(axes=3, levels=_LEVELS, features=2, base=base, log2_entries=15)
        self._surface = DistanceNetwork(shape, low, side, hidden).to(device)
        base = max(math.ceil(max(view.rays.shape) / calibration.binning / _AMBIENT_CELL / 2), 2)
        shape = GridShape(axes=2, levels=2, features=2, base=base, log2_entries=16)
        self._ambient = AmbientNetwork(shape, len(rays.photograph), hidden).to(device)

    def rates(self) -> list[tuple[list[Tensor], float]]:
        surface, ambient = self._surface, self._ambient
        weights: list[Tensor] = [surface.first, surface.last, ambient.first, ambient.last]
        return [([surface.grid.table, ambient.grid.table], _GRID_RATE), (weights, _WEIGHT_RATE)]

    def sharpness(self, done: float) -> float:
        first, last = _FIRST_SHARPNESS / 2, _LAST_SHARPNESS / self._binned_pixel
        return first * (last / first) ** min(max((done - _FOGGY_SHARE) / _SHARPENING_SHARE, 0), 1)

    def loss(self, rays: RayBatch, offsets: Tensor, sharpness: float) -> Tensor:
        """Render a batch and score it. `offsets` (2, n), from 0 to 1, shift each ray's two sets of samples."""
        w = self._near + self._span * stratify(_SEARCHING_SAMPLES, offsets[0])
        seen = _weights_from_outside(self._distances(rays, w), sharpness)
        w = resample(w, seen, stratify(_RENDERED_SAMPLES, offsets[1]))
        distances, gradients = self._sdf(self._points(rays, w))
        sections = _weights_from_outside(distances.view(w.shape), sharpness)
        colour = composite(sections, self._colours(rays, (w[1:] + w[:-1]) / 2))

        logits = self._ambient(rays.pixels.T).T
        logits = torch.cat([logits[:1] + _FIRST_AMBIENT_LOGIT, logits[1:]])
        under_flash, under_patterns = bounded_ambient(logits, rays.white)
        images = colour, rays.photograph, rays.white - under_flash, under_patterns, rays.weight
        return image_loss(*images) + shape_loss(sections.sum(0), rays.on_object, gradients, distances)

    @torch.no_grad()
    def crossings(self, rays: RayBatch) -> Tensor:
        """Return w and the normal, (n, 4), where the SDF first turns negative."""
        low, step, found = torch.full_like(rays.on_object, self._near), self._span, rays.on_object > 0
        for count in (48, 8, 8):
            step /= count
            w = low + step * torch.arange(count + 1, device=low.device)[:, None]
            outside = self._distances(rays, w) > 0
            enters, section = (outside[:-1] & ~outside[1:]).max(0)
            low, found = low + step * section, found & enters
        distances, gradients = self._sdf(self._points(rays, torch.stack([low, low + step])))
        before, after = distances.chunk(2)
        w = low + step * (before / (before - after)).clamp(0, 1)
        normals = torch.nn.functional.normalize(gradients[: len(rays)])
        return torch.where(found[:, None], torch.column_stack([w, normals]), math.nan)

    def _points(self, rays: RayBatch, w: Tensor) -> Tensor:
        return ((rays.points_mm(w) - self._middle_mm) / self._unit_mm).flatten(0, 1)

    def _sdf(self, points: Tensor) -> tuple[Tensor, Tensor]:
        distances, gradients = self._surface(points)
        return distances + points @ self._facing, gradients + self._facing

    @torch.no_grad()
    def _distances(self, rays: RayBatch, w: Tensor) -> Tensor:
        points = self._points(rays, w)
        return (self._surface.distance(points) + points @ self._facing).view(w.shape)

    def _colours(self, rays: RayBatch, w: Tensor) -> Tensor:
        """Look up the frozen field's colours, (samples, k, n)."""
        lines = rays.lines.repeat(1, len(w))
        if self._table_on_gpu:
            colours = self._table_on_gpu.sample(lines, w.flatten())[0]
        else:
            colours = torch.from_numpy(self._table.sample(lines.T.contiguous().numpy(), w.flatten().numpy())[0])
        return colours.view(*w.shape, -1).transpose(1, 2)
