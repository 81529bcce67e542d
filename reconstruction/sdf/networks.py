"""The published method learns these two networks: the SDF's, and the ambient light's."""

import math

import torch
from torch import Tensor, nn

from nelu3d.reconstruction.field.hash_grid import HashGrid
from nelu3d.reconstruction.field.hash_kernels import GridShape


def _weights(outputs: int, inputs: int, seed: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs, generator=torch.Generator().manual_seed(seed)) / math.sqrt(inputs))


class DistanceNetwork(nn.Module):
    """This network adds to a starting surface's signed distance. It is zero everywhere until it is trained."""

    def __init__(self, shape: GridShape, corner: Tensor, side: float, hidden: int) -> None:
        """The grid fills the cube of that corner and side. Distances come out in the same units."""
        super().__init__()
        self.grid, self.side = HashGrid(shape), side
        self.corner = nn.Buffer(corner)
        self.first, self.last = _weights(hidden, shape.width, 1), _weights(1, hidden, 2)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distance (n,) and its gradient (n, 3) by the chain rule, which saves a second pass."""
        if self.grid.runs_on_tiny_cuda():
            return self.differentiate(points)
        hidden = self.grid.with_slopes((points - self.corner) / self.side) @ self.first.T
        value, slopes = hidden.split([1, 3])
        active = torch.tanh(value[0])
        return active @ self.last[0], (slopes * ((1 - active**2) * self.last)).sum(2).T / self.side

    def differentiate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the same by a backward pass, which is how tiny-cuda-nn gives slopes."""
        training, points = torch.is_grad_enabled(), points.detach().requires_grad_()
        with torch.enable_grad():
            distance = self.distance(points)
            (gradient,) = torch.autograd.grad(distance.sum(), points, create_graph=training)
        return distance if training else distance.detach(), gradient

    def distance(self, points: Tensor) -> Tensor:
        """Return the distance without its gradient, which costs three times as much."""
        return torch.tanh(self.grid((points - self.corner) / self.side) @ self.first.T) @ self.last[0]


class AmbientNetwork(nn.Module):
    """This network gives logits for a pixel's ambient share of the flash, and then its colour. They start at zero."""

    def __init__(self, shape: GridShape, channels: int, hidden: int) -> None:
        super().__init__()
        self.grid = HashGrid(shape)
        self.first, self.last = _weights(hidden, shape.width, 3), _weights(1 + channels, hidden, 4)

    def forward(self, pixels: Tensor) -> Tensor:
        """`pixels` is (n, 2), scaled into [0, 1]."""
        return torch.tanh(self.grid(pixels) @ self.first.T) @ self.last.T
