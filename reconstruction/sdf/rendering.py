"""NeuS volume rendering, and the bounded ambient light. Rays run along the last axis, so that the maths vectorises."""

import torch
from torch import Tensor


def section_weights(distances: Tensor, sharpness: Tensor | float) -> Tensor:
    """How much each section of a ray shows, (sections, rays), from the SDF at their ends, (sections + 1, rays)."""
    outside = torch.sigmoid(distances * sharpness) + 1e-6
    passed = (outside[1:] / outside[:-1]).clamp(max=1)
    reaching = torch.log(passed).cumsum(0).exp()
    return reaching / passed - reaching


def composite(weights: Tensor, colours: Tensor) -> Tensor:
    """C, (k, rays), from the field's colour in each section, (sections, k, rays)."""
    return (weights[:, None] * colours).sum(0)


def bounded_ambient(logits: Tensor, white: Tensor) -> tuple[Tensor, Tensor]:
    """Ambient light under the flash, (1, rays), and under each pattern, (k, rays), from logits (1 + k, rays).

    Neither can exceed the one above it, so white - ambient stays positive.
    """
    share, colour = torch.sigmoid(logits).split([1, len(logits) - 1])
    return share * white, share * white * colour
