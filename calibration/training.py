"""Training the colour field on a sweep's evidence."""

import numpy as np
import torch

from calibration.evidence import Evidence
from core.progress import Progress
from reconstruction.colour_field import TERMS, ColourField, FieldShape

_BATCH = 16_384
_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 40, 200, 600
_FOCUS_CHANGE = 0.02  # the size expected of the terms in w, which decides them where few stops saw a light ray


def train_field(evidence: Evidence, shape: FieldShape, device: torch.device, progress: Progress) -> ColourField:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        field = ColourField(shape)
    seen = torch.from_numpy(np.flatnonzero(evidence.gram[:, 0, 0]))
    gram = torch.from_numpy(evidence.gram)[seen] + torch.diag(torch.tensor([0] + [_FOCUS_CHANGE**-2] * (TERMS - 1)))
    best = torch.linalg.solve(gram, torch.from_numpy(evidence.moments)[seen])
    gram /= gram[:, 0, 0].mean()
    _start_linear(field, seen, best)

    order = torch.randperm(len(seen), generator=torch.Generator().manual_seed(0))
    batches = list(
        zip(*(part[order].to(device).split(_BATCH) for part in (field.texels()[seen], gram, best)), strict=True)
    )
    field.to(device)
    steps = int(np.clip(_EPOCHS * len(batches), _LEAST_STEPS, _MOST_STEPS))
    weights = [*field.direct.parameters(), *field.mlp.parameters()]
    groups = [{"params": [field.grid.table], "lr": LR[0]}, {"params": weights, "lr": LR[1]}]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=True)
    rates = [group["lr"] for group in optimiser.param_groups]
    for step in progress.track("Training the colour field", range(steps)):
        texels, batch_gram, batch_best = batches[step % len(batches)]
        colour = field(texels)
        error = colour.detach() - batch_best
        optimiser.zero_grad()
        colour.backward((batch_gram[..., None] * error[:, None]).sum(2) / len(texels))
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min((step + 1) / 20, 1) * (1 - step / steps)
        optimiser.step()
        if DEBUG and (step % 100 == 0 or step == steps - 1):
            print(step, float(((batch_gram @ error) * error).sum(1).mean().sqrt()))
    field.requires_grad_(False).cpu()
    field.grid.table.copy_(field.grid.table.half())  # as the file will hold it
    return field


LR = [3e-3, 2e-3]
DEBUG = False


@torch.no_grad()
def _start_linear(field: ColourField, seen: torch.Tensor, best: torch.Tensor) -> None:
    """Put the evidence's principal components in the finest level, so that training starts close to its end."""
    flat, grid = best.flatten(1), field.grid.shape
    mean = flat.mean(0)
    sample = (flat[:: max(len(flat) // 50_000, 1)] - mean).double()
    basis = torch.linalg.eigh(sample.T @ sample)[1].flip(1)[:, : grid.features].float()
    _, resolution, _, offset, _ = grid.level_rows[-1].tolist()
    nodes = offset + (seen // field.shape.columns + 1) * resolution + seen % field.shape.columns + 1
    field.grid.table[nodes, : basis.shape[1]] = (flat - mean) @ basis
    field.direct.weight[:, -grid.features :] = 0
    field.direct.weight[:, -grid.features :][:, : basis.shape[1]] = basis
    field.direct.bias[:] = mean
    field.mlp[-1].get_parameter("weight").zero_()
