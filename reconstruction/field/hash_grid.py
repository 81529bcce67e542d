"""The multiresolution hash encoding runs on our kernels on a CPU, and on tiny-cuda-nn or plain torch on a GPU."""

import functools
import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nelu3d.reconstruction.field import tiny_cuda
from nelu3d.reconstruction.field.hash_kernels import PRIMES, GridShape, gather, scatter
from nelu3d.threads import parallel_for


class HashGrid(nn.Module):
    def __init__(self, shape: GridShape) -> None:
        super().__init__()
        self.shape = shape
        self.table = nn.Parameter(torch.zeros(int(shape.level_rows[:, 2].sum()), shape.features))

    def forward(self, points: Tensor) -> Tensor:
        """Encode points as features (points, width). Gradients flow to the table, and on a GPU to the points too."""
        return self._encode(points, 1)[0]

    def with_slopes(self, points: Tensor) -> Tensor:
        """Return the features and their derivatives along each axis, (1 + axes, points, width)."""
        return self._encode(points, 1 + self.shape.axes)

    def runs_on_tiny_cuda(self) -> bool:
        return self.table.device.type == "cuda" and tiny_cuda_suits(self.shape, self.table.device)

    def _encode(self, points: Tensor, rows: int) -> Tensor:
        points = points.clamp(0, 1).contiguous()
        if points.device.type == "cpu":
            return _Kernels.apply(self.table, points.detach(), self.shape, rows)
        if rows == 1 and self.runs_on_tiny_cuda():  # it offers no slopes of single features
            return tiny_cuda.encode(self.table, points, self.shape)[None]
        return encode_in_torch(self.table, points, self.shape, rows)


@functools.lru_cache(maxsize=8)
def tiny_cuda_suits(shape: GridShape, device: torch.device) -> bool:
    """Say whether tiny-cuda-nn is installed, has room for this grid, and matches our features on this card."""
    if not (tiny_cuda.library() and tiny_cuda.holds(shape)):
        return False
    chance = torch.Generator().manual_seed(0)
    table = torch.rand(int(shape.level_rows[:, 2].sum()), shape.features, generator=chance).to(device)
    points = (torch.rand(256, shape.axes, generator=chance) * shape.reach).to(device)
    try:
        theirs = tiny_cuda.encode(table, points, shape)
        return torch.allclose(theirs, encode_in_torch(table, points, shape, 1)[0], atol=0.01)
    except RuntimeError:
        return False


def encode_in_torch(table: Tensor, points: Tensor, shape: GridShape, rows: int) -> Tensor:
    """Encode with plain torch operations, which run on any device."""
    corners = torch.tensor(list(itertools.product((0, 1), repeat=shape.axes)), device=points.device)
    encoded = []
    for scale, resolution, entries, offset, hashed in shape.level_rows.tolist():
        position = points[:, None] * scale + 0.5
        node = position.floor().long() + corners
        entry = torch.zeros_like(node[..., 0])
        for axis in range(shape.axes):
            entry = entry ^ node[..., axis] * PRIMES[axis] if hashed else entry + node[..., axis] * resolution**axis
        along = torch.where(corners > 0, position.frac(), 1 - position.frac())
        weights = [along.prod(-1)]
        for axis in range(rows - 1):
            others = [other for other in range(shape.axes) if other != axis]
            weights.append(along[..., others].prod(-1) * (2 * corners[:, axis] - 1) * scale)
        encoded.append((torch.stack(weights)[..., None] * table[offset + entry % entries]).sum(2))
    return torch.cat(encoded, -1)


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, points: Tensor, shape: GridShape, rows: int) -> Tensor:
        lengths = (0,) * shape.axes, (0,) * shape.features, (0,) * rows
        context.inputs = points.numpy(), table.shape, shape, lengths
        encoded = np.zeros((rows, len(points), shape.width), np.float32)
        arguments = points.numpy(), table.detach().numpy(), shape.level_rows, encoded, *lengths
        parallel_for(gather, len(points), *arguments, pieces_per_core=1)
        return torch.from_numpy(encoded)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple:
        points, size, shape, lengths = context.inputs
        table_gradient = np.zeros(size, np.float32)
        encoded_gradient = gradients[0].contiguous().numpy()
        parallel_for(scatter, shape.levels, points, table_gradient, shape.level_rows, encoded_gradient, *lengths)
        return torch.from_numpy(table_gradient), None, None, None
