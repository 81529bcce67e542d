"""These are the paper's losses. Images are (k, rays), in units in which the flash is about 1."""

import torch
from torch import Tensor

LOOKUP_SHARE = 0.1
MASK_WEIGHT, EIKONAL_WEIGHT, SPARSITY_WEIGHT = 0.1, 0.1, 0.01
SQUARE_WEIGHT = 10


def _penalty(error: Tensor, weight: Tensor) -> Tensor:
    error = weight * error
    return torch.addcmul(error.abs(), error, error, value=SQUARE_WEIGHT).mean()


def pattern_loss(colour: Tensor, photograph: Tensor, direct: Tensor, ambient: Tensor, weight: Tensor) -> Tensor:
    """`direct` is white less its ambient light. `weight` scales each error; it is 0 for a clipped or unlit pixel."""
    return _penalty(direct * colour + ambient - photograph, weight)


def lookup_loss(colour: Tensor, photograph: Tensor, direct: Tensor, ambient: Tensor, weight: Tensor) -> Tensor:
    return _penalty(colour - (photograph - ambient) / (direct + 1e-6), weight)


def image_loss(*images: Tensor) -> Tensor:
    return (1 - LOOKUP_SHARE) * pattern_loss(*images) + LOOKUP_SHARE * lookup_loss(*images)


def mask_loss(opacity: Tensor, on_object: Tensor) -> Tensor:
    """Return the binary cross-entropy. Torch's own raises on NaN, which is better refused at the end."""
    return -torch.log(torch.lerp(1 - opacity, opacity, on_object).clamp(1e-3, 1 - 1e-3)).mean()


def eikonal_loss(gradients: Tensor) -> Tensor:
    """Penalise gradients (n, 3) whose length is not 1."""
    return ((gradients.square().sum(1).sqrt() - 1) ** 2).mean()


def sparsity_loss(distances: Tensor) -> Tensor:
    """`distances` are in units of half the volume's size, as the paper's are."""
    return torch.exp(-distances.abs()).mean()


def shape_loss(opacity: Tensor, on_object: Tensor, gradients: Tensor, distances: Tensor) -> Tensor:
    return (
        MASK_WEIGHT * mask_loss(opacity, on_object)
        + EIKONAL_WEIGHT * eikonal_loss(gradients)
        + SPARSITY_WEIGHT * sparsity_loss(distances)
    )
