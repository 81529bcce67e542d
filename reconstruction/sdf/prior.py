"""How far each node of the SDF may move the surface. No shape is preferred: the prior is centred on the start.

A node is as free as the start is uncertain around it, and freer where the pixels there lean one way beyond their noise.
"""

import torch
from torch import Tensor

from nelu3d.reconstruction.sdf.surface_grid import SurfaceGrid

_SIGNIFICANCE = 3.3  # times the energy of noise, over the nodes around, before a lean is taken for relief
_OF_EXCESS = 30.0  # a small feature takes up only a few of the nodes that are pooled
_OF_NESTING = 0.8  # a coarser node's squared weights, over those that the finer nodes' sums suggest
_CORRELATED_LEVELS = 3  # by which the noise that neighbours share has its whole effect


def choose_prior(
    grid: SurfaceGrid,
    residual_mm: Tensor,
    precision: Tensor,
    own_share: Tensor,
    ambient_variance: Tensor,
    correlation: float,
    freedom: float,
) -> tuple[Tensor, Tensor]:
    """For every node: its prior variance, and the precision with which the rays alone would place it.

    The first four tensors have a value for each ray. `correlation` is that of `NoiseScale`.
    """
    sums = (grid.gather(part) for part in (precision * residual_mm, precision, own_share, precision * ambient_variance))
    variances, precisions, below = [], [], precision
    for level, (pull, weight, share, ambient) in enumerate(zip(*map(grid.split, sums), strict=True)):
        noise = grid.squared_weights(level, below) * (_OF_NESTING if level else 1)
        chance = _SIGNIFICANCE * noise * correlation ** min((level + 1) / _CORRELATED_LEVELS, 1)
        excess = grid.pool(level, pull**2 - ambient * weight - chance).clamp(min=0)
        relief = _OF_EXCESS / correlation * excess / (grid.pool(level, weight**2) + 1e-9)
        variances.append(freedom * share / (weight + 1e-6) + relief)
        precisions.append(noise)
        below = weight
    return torch.cat(variances), torch.cat(precisions)
