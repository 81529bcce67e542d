"""Training the colour field on a sweep's evidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from nelu3d.reconstruction.compute.adam import Adam
from nelu3d.reconstruction.encoding.hash_grid import HashGrid
from nelu3d.reconstruction.field.colour_field import TERMS, ColourField, FieldShape
from torch import Tensor

from nelu3d.core.progress import Progress

AnyField = TypeVar("AnyField", bound=torch.nn.Module)

_BATCH = 16_384
_LEAST_STEPS, _MOST_STEPS = 30, 700
_STEPS_PER_ERROR = 100  # for each multiple of the evidence's own noise by which the start is off
_GRID_RATE, _WEIGHT_RATE = 0.03, 0.03  # for each unit of the start's error


def train_field(coefficients: np.ndarray, gram: np.ndarray, device: torch.device, progress: Progress) -> ColourField:
    """`coefficients`, (rows, columns, TERMS, k), are the best for each texel, and `gram` says how sure each is."""
    rows, columns, _, channels = coefficients.shape
    with seeded():
        field = ColourField(FieldShape.fitting(columns, rows, channels))
    seen = torch.from_numpy(np.random.default_rng(0).permutation(np.flatnonzero(gram[:, 0, 0])))
    best, sureness = torch.from_numpy(coefficients).flatten(0, 1), torch.from_numpy(gram)
    _start_linear(field, seen, best)
    typical = float(sureness[seen[:_BATCH], 0, 0].mean())
    texels = field.texels()
    field.to(device)
    batches = [part.sort()[0] for part in seen.tensor_split(-(-len(seen) // _BATCH))]

    def loss(batch: Tensor) -> Tensor:
        """The mean squared error in colour over the sweep's pixels, less what no field could remove."""
        error = field(texels[batch].to(device)) - best[batch].to(device)
        weighted = (sureness[batch].to(device)[..., None] * error.detach()[:, None]).sum(2)
        return (weighted * error).sum() / (typical * len(batch) * channels)

    start_error = float(loss(batches[0]).detach().sqrt())
    noise = (TERMS / typical) ** 0.5
    steps = int(np.clip(_STEPS_PER_ERROR * start_error / noise, _LEAST_STEPS, _MOST_STEPS))
    weights = [*field.direct.parameters(), *field.mlp.parameters()]
    rates = (field.grids.parameters(), _GRID_RATE * start_error), (weights, _WEIGHT_RATE * start_error)
    optimiser = Adam(rates, steps, warm_up=10)
    for step in progress.track("Training the colour field", range(steps)):
        loss(batches[step % len(batches)]).backward()
        optimiser.step()
    return freeze(field)


@contextmanager
def seeded() -> Iterator[None]:
    """The same sweep gives the same field, and the caller's random numbers are left as they were."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


def freeze(field: AnyField) -> AnyField:
    """Round the grids as the file will, so that the field that is checked is the one that is stored."""
    field.requires_grad_(False).cpu()
    for grid in field.modules():
        if isinstance(grid, HashGrid):
            grid.table.copy_(grid.table.half())
    return field


@torch.no_grad()
def _start_linear(field: ColourField, seen: Tensor, best: Tensor) -> None:
    """Put the evidence's principal components in the finest levels, so that training starts close to its end."""
    flat, shape = best.flatten(1), field.shape.grid
    sample = flat[seen[:50_000]]
    mean = sample.mean(0)
    basis = torch.linalg.eigh((sample - mean).double().T @ (sample - mean).double())[1].flip(1).float()
    _, resolution, _, offset, _ = shape.level_rows[-1].tolist()
    rows, columns = field.shape.rows, field.shape.columns
    finest = field.direct.weight.unflatten(1, (len(field.grids), shape.levels, -1))[:, :, -1]
    finest.zero_()
    for index, (table, part) in enumerate(zip(field.grids.parameters(), basis.split(shape.features, 1), strict=False)):
        nodes = table[offset:].unflatten(0, (-1, resolution))[1 : rows + 1, 1 : columns + 1]
        nodes[..., : part.shape[1]] = (flat @ part - mean @ part).unflatten(0, (rows, columns))
        finest[:, index, : part.shape[1]] = part
    field.direct.bias[:] = mean
    field.mlp[-1].get_parameter("weight").zero_()
