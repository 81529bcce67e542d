"""On a GPU, `TorchRays` stand in for `SurfaceRays`. They render as the kernel in `linearisation.py` does."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.torch_table import TorchTable
from nelu3d.reconstruction.image_formation.linearisation import (
    DAMPING,
    MAX_UNKNOWN,
    STUDENT_DOF,
    choose_freedom,
    form_columns,
)
from nelu3d.reconstruction.sdf.rays import NormalEquations, PixelSteps, SurfaceRays, build_equations


def move_to_device(views: Sequence[SurfaceRays], device: torch.device) -> list["TorchRays"]:
    """The views share their table there."""
    table_of = cache(partial(TorchTable, device=device))
    return [TorchRays(rays, table_of, device) for rays in views]


class TorchRays:
    """Pixels are kept in a list of those that have a surface, and become images only to be blurred."""

    def __init__(self, rays: SurfaceRays, table_of: Callable[[ColourTable], TorchTable], device: torch.device) -> None:
        def put(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else torch.int64, device=device)

        def at_surface(image: np.ndarray) -> Tensor:
            return put(image.reshape(start.w.size, -1)[surface])

        start = rays.start()
        view, ambient, lens, seen = start.view, start.ambient, start.view.lens, start.view.observations
        assert lens
        surface = np.flatnonzero(np.isfinite(start.w))
        lit = np.concatenate([surface, lens.margin])
        self._table, self._lines = table_of(view.table), put(view.lines.reshape(-1, 4)[lit].T)
        self._surface, self._lit, self._w = put(surface), put(lit), put(start.w.ravel()[surface])
        self._nearest, self._rise_w = put(np.searchsorted(surface, lens.nearest)), put(lens.rise_w)
        self._pixels, self._moved = put(rays.pixels), put(np.searchsorted(surface, rays.pixels))
        self._descent_mm, self._scale, self._reach = put(rays.descent_mm), start.noise_scale.pixel, view.binning
        self._gain, self._taps, self.variance_w = put(lens.gain), lens.taps.tolist(), put(lens.variance_w)
        free_gain, free_share, edge_sigma = map(float, choose_freedom(view))
        variances = seen.gain_variance + free_gain, ambient.share_sigma**2 + free_share, 0 * start.w + free_share
        self._priors = at_surface(1 / np.stack(variances, -1))
        model_variance = start.model_sigma**2 + ambient.model_sigma**2
        by_channel = map(put, (view.table.mean, ambient.gains, view.table.fineness))
        by_pixel = map(at_surface, (1 - ambient.share, ambient.tint, seen.colour, seen.precision, model_variance))
        self._given = *by_channel, *by_pixel, edge_sigma

    def compare(self, offsets_mm: Tensor) -> NormalEquations:
        w = self._w.index_add(0, self._moved, -offsets_mm / self._descent_mm)
        colour, slope, known = self._render(w)
        weight, *columns = form_columns(colour, slope, *self._given)
        design = torch.stack(columns, 1)
        gram = torch.stack([(design * (weight * column)[:, None]).sum(2) for column in columns], 1)
        for prior in self._priors.T:
            gram = gram[:, 1:, 1:] - gram[:, 1:, :1] * gram[:, :1, 1:] / (gram[:, :1, :1] + prior[:, None, None])
        pull, curvature = gram[:, 0, 1], gram[:, 0, 0].clamp(min=0) + DAMPING / self._reach**2
        limit = self._reach + 3 * curvature.rsqrt()
        step = (pull / curvature).clamp(-limit, limit)
        misfit = (gram[:, 1, 1] - step * (2 * pull - step * curvature)).clamp(min=0)
        robust_weight = ((STUDENT_DOF + colour.shape[1] - 1) / (STUDENT_DOF + misfit)).clamp(max=1)
        found = torch.stack([-step, curvature, misfit, robust_weight]).where(known, 0)
        steps = PixelSteps(self._scale, colour.shape[1], *self._place(found, self._surface))
        return build_equations(steps, self, _local_mean, self._pixels, self._descent_mm)

    def trace_back(self, values: Tensor) -> Tensor:
        return self._gain * _blur(values / _blur(self._gain, self._taps), self._taps)

    def _render(self, w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the direct colour and its slope as the lens blurs them, and where enough of that light is known."""
        continued = torch.cat([w, w[self._nearest] + self._rise_w])
        colour, slope, known = self._table.sample(self._lines, continued)
        light = self._place(torch.column_stack([colour, slope, known]).T, self._lit)
        light = _blur(self._gain * torch.cat([light, 1 - light[-1:]]), self._taps, "replicate")
        light = light.flatten(1)[:, self._surface]
        colour, slope = (light[:-2] / light[-2]).T.chunk(2, 1)
        return colour, slope, light[-1] < MAX_UNKNOWN * light[-2]

    def _place(self, values: Tensor, pixels: Tensor) -> Tensor:
        """Make images (m, height, width) that have the values (m, n) at those pixels, and 0 elsewhere."""
        images = values.new_zeros(len(values), self._gain.numel()).index_copy(1, pixels, values)
        return images.unflatten(1, self._gain.shape)


def _local_mean(values: Tensor, present: Tensor, side: int) -> Tensor:
    total, count = _blur(torch.stack([values.where(present, 0), present]), [1 / side] * side)
    return total / count.clamp(min=1e-6)


def _blur(images: Tensor, taps: list[float], border: str = "reflect") -> Tensor:
    """Sum shifted copies, since a convolution on a GPU may keep only three digits."""
    height, width = images.shape[-2:]
    padded = pad(images[None], (len(taps) // 2,) * 4, border)[0]
    rows = torch.stack([tap * padded[..., shift : shift + height, :] for shift, tap in enumerate(taps)]).sum(0)
    return torch.stack([tap * rows[..., shift : shift + width] for shift, tap in enumerate(taps)]).sum(0)
