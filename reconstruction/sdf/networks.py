"""The SDF's network, and the one with which the paper's method learns the ambient light."""

import math

import torch
from torch import Tensor, nn

from nelu3d.reconstruction.field.hash_grid import HashGrid
from nelu3d.reconstruction.field.hash_kernels import GridShape


def _weights(outputs: int, inputs: int, seed: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs, generator=torch.Generator().manual_seed(seed)) / math.sqrt(inputs))


class DistanceNetwork(nn.Module):
    """What is added to a starting surface's signed distance. It is zero everywhere until it is trained."""

    def __init__(self, shape: GridShape, corner: Tensor, side: float, hidden: int) -> None:
        """The grid fills the cube of that corner and side. Distances come out in the same units."""
        super().__init__()
        self.grid, self.side = HashGrid(shape), side
        self.corner = nn.Buffer(corner)
        self.first, self.last = _weights(hidden, shape.width, 1), _weights(1, hidden, 2)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The distance (n,) and its gradient (n, 3), by the chain rule: the eikonal loss needs no second pass."""
        hidden = self.grid.with_slopes((points - self.corner) / self.side) @ self.first.T
        value, slopes = hidden.split([1, 3])
        active = torch.tanh(value[0])
        return active @ self.last[0], (slopes * ((1 - active**2) * self.last)).sum(2).T / self.side

    def distance(self, points: Tensor) -> Tensor:
        """Without the gradient, which costs three times as much."""
        return torch.tanh(self.grid((points - self.corner) / self.side) @ self.first.T) @ self.last[0]


class AmbientNetwork(nn.Module):
    """Logits for each pixel's ambient light: its share of the flash, then its colour. Zero until it is trained."""

    def __init__(self, shape: GridShape, channels: int, hidden: int) -> None:
        super().__init__()
        self.grid = HashGrid(shape)
        self.first, self.last = _weights(hidden, shape.width, 3), _weights(1 + channels, hidden, 4)

    def forward(self, pixels: Tensor) -> Tensor:
        """`pixels` is (n, 2), scaled into [0, 1]."""
        return torch.tanh(self.grid(pixels) @ self.first.T) @ self.last.T
