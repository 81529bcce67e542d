"""The search's cost volume and semi-global aggregation in plain torch. The compiled kernels are held to it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from nelu3d.reconstruction.field.light_rays import texel_at
from nelu3d.reconstruction.stereo.match_kernels import (
    AMBIENT_SIGMA,
    COST_PER_SIGMA,
    DIRECTIONS,
    JUMP_PENALTY,
    MAX_AMBIENT,
    MAX_COST,
    SLOPE_PENALTIES,
    UNKNOWN_COST,
    Search,
)

_VALUES_AT_ONCE = 40_000_000


def score(search: Search) -> Tensor:
    colour, precision, lost, lines, planes, scattered, depths, cost_bias = (
        torch.from_numpy(getattr(search, name))
        for name in ("colour", "precision", "lost_contrast", "lines", "planes", "scattered", "depths", "cost_bias")
    )
    knots, (rows, columns) = torch.from_numpy(search.knots.astype(np.int64)), search.size
    unit, costs = COST_PER_SIGMA / max(len(planes) / 3, 1) ** 0.5, []
    batch = max(_VALUES_AT_ONCE // (len(depths) * len(planes)), 1)
    for seen, weight, free, line in zip(
        *(part.split(batch) for part in (colour, precision, lost[:, None], lines)), strict=True
    ):
        u, v = texel_at(line.T[..., None], depths)
        u, v = (u + 0.5).clamp(0, columns - 1).long(), (v + 0.5).clamp(0, rows - 1).long()
        expected = planes[:, knots + v * columns + u]  # (k, pixels, depths)
        beside = pad(expected, (1, 1), mode="replicate")
        widened = weight.T[..., None] / (1 + weight.T[..., None] * (beside[..., 2:] - beside[..., :-2]) ** 2 / 48)
        error, towards = seen.T[..., None] - expected, scattered[:, None, None] - expected
        mixed, reach = (widened * error * towards).sum(0), (widened * towards**2).sum(0) + 1e-3
        share = torch.minimum(mixed / reach, (mixed + free / AMBIENT_SIGMA**2) / (reach + AMBIENT_SIGMA**-2))
        share = torch.minimum(share.clamp(min=0), free + MAX_AMBIENT * (1 - free))
        doubt = ((share - free).clamp(min=0) / AMBIENT_SIGMA) ** 2
        sigmas = (
            ((widened * error**2).sum(0) - share * (2 * mixed - share * reach) + doubt).abs().sqrt() * unit
        ).floor()
        above = (sigmas - sigmas.nan_to_num(torch.inf).amin(1, keepdim=True)).clamp(max=MAX_COST) + cost_bias
        costs.append(above.nan_to_num(UNKNOWN_COST).to(torch.uint8))
    return torch.cat(costs)


def aggregate(costs: Tensor, slot: np.ndarray) -> Tensor:
    """`slot` is an image of each pixel's row in `costs`, or -1, which reads and writes a spare row."""
    costs, slots = pad(costs, (0, 0, 0, 1)), torch.from_numpy(slot).long()
    totals = torch.zeros_like(costs, dtype=torch.int16)
    for down, across in DIRECTIONS:
        lines, sideways = (slots, across) if down else (slots.T, 0)
        for ordered, step in ((lines, sideways), (lines.flip(0), -sideways)):
            before = totals.new_zeros(ordered.shape[1], costs.shape[1])
            for line in ordered:
                before = pad(before, (0, 0, step, -step))
                before = (_cheapest_arrival(before) + costs[line]) * (line >= 0)[:, None]
                totals[line] += before
    return totals[:-1]


def _cheapest_arrival(before: Tensor) -> Tensor:
    before = before - before.amin(1, keepdim=True)
    best = before.clamp(max=JUMP_PENALTY)
    for step, penalty in enumerate(SLOPE_PENALTIES, 1):
        best[:, step:] = torch.minimum(best[:, step:], before[:, :-step] + penalty)
        best[:, :-step] = torch.minimum(best[:, :-step], before[:, step:] + penalty)
    return best
