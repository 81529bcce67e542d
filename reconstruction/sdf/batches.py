"""Surfels and their rays, dealt into batches that stay on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nelu3d.reconstruction.compute.threads import read_ahead
from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.sdf.rays import Hits, ray_arrays
from nelu3d.reconstruction.sdf.surfels import Surfels


@dataclass(frozen=True, eq=False)
class Rays:
    """The last axis runs over the rays."""

    surfel: Tensor  # (n,)
    descent_mm: Tensor  # (n,)
    hidden_w: Tensor  # (n,)
    colours: Tensor  # (sections, k, n), from the frozen field
    photograph: Tensor  # (k, n), over the flash
    weight: Tensor  # (k, n), 1 / sigma
    ambient_share: Tensor  # (n,), of the flash
    ambient_colour: Tensor  # (k, n)


@dataclass(frozen=True, eq=False)
class Batch:
    """Every so many surfels, so that it covers the whole surface and reads the grids in order."""

    points_mm: Tensor  # (n, 3), from the surfels' middle
    normals: Tensor  # (3, n)
    sigma_mm: Tensor  # (n,)
    shading_axes: Tensor  # (2, 3, n), or (0, 3, n)
    shading_targets: Tensor  # (2, n), or (0, n)
    rays: Rays
    missed: Tensor  # (m,)
    clearance_mm: Tensor  # (m,)


def batches_of(
    surfels: Surfels, views: Sequence[Hits], table: ColourTable, count: int, device: torch.device
) -> list[Batch]:
    def rays_of(batch: int, hits: Hits) -> tuple[np.ndarray, ...]:
        hits = hits[np.flatnonzero(hits.surfel % count == batch)]
        return hits.surfel // count, hits.descent_mm, hits.hidden_w, *ray_arrays(hits, table)

    def dealt(batch: int) -> list[tuple[np.ndarray, ...]]:
        """One batch at a time, since making the rays takes several times the memory that keeping them does."""
        return [rays_of(batch, hits) for hits in views]

    def moved(array: np.ndarray) -> Tensor:
        kind = np.int64 if array.dtype.kind == "i" else np.float32
        return torch.from_numpy(np.ascontiguousarray(array, kind)).to(device)

    batches, shading, middle_mm = [], surfels.shading, surfels.middle_mm
    for batch, each_view in enumerate(read_ahead(dealt, range(count))):
        own, missing = slice(batch, None, count), surfels.missed % count == batch
        normals = surfels.normals[own].T
        axes = np.zeros((0, *normals.shape)) if shading is None else shading.axes[own].transpose(1, 2, 0)
        targets = axes[:, 0] if shading is None else shading.targets[own].T
        batches.append(
            Batch(
                moved(surfels.points_mm[own] - middle_mm),
                moved(normals),
                moved(surfels.sigma_mm[own]),
                moved(axes),
                moved(targets),
                Rays(*(moved(np.concatenate(parts, -1)) for parts in zip(*each_view, strict=True))),
                moved(surfels.missed[missing] // count),
                moved(surfels.clearance_mm[missing]),
            )
        )
    return batches
