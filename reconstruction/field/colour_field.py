"""The colour field c(x): a hash grid with a small MLP, on light-ray coordinates."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from nelu3d.reconstruction.encoding.grid_shape import GridShape
from nelu3d.reconstruction.encoding.hash_grid import HashGrid
from torch import Tensor, nn

TERMS = 3  # along a light ray only the focus changes, and a parabola in w follows that
_FEATURES, _HIDDEN = 8, 32
_MOST_BYTES = (19e6, 46e6)  # the larger for many patterns that vary along both axes
_BAKED_KNOTS = 5
_BAKE_BATCH = 16_384


@dataclass(frozen=True)
class FieldShape:
    columns: int
    rows: int
    channels: int
    grids: int  # side by side, since one holds at most eight features

    @classmethod
    def fitting(cls, columns: int, rows: int, channels: int) -> "FieldShape":
        """About a feature for each number to be learnt, as far as the file's size allows."""
        grid_bytes = 2 * _FEATURES * int(cls(columns, rows, channels, 1).grid.level_rows[:, 2].sum())
        allowed = _MOST_BYTES[channels > _FEATURES and grid_bytes > _MOST_BYTES[0] / 4] // grid_bytes
        return cls(columns, rows, channels, max(min(round(TERMS * channels / _FEATURES), int(allowed)), 1))

    @property
    def grid(self) -> GridShape:
        """Dense levels, of which the finest has a node on every texel."""
        levels = 3
        base = math.ceil((max(self.columns, self.rows) + 2) / 2 ** (levels - 1))
        finest = base * 2 ** (levels - 1)
        return GridShape(2, levels, _FEATURES, base, math.ceil(2 * math.log2(finest)), (self.rows + 1) / (finest - 1))


def depth_terms(along: np.ndarray) -> np.ndarray:
    """Legendre polynomials, (..., TERMS), of a position that runs from -1 to 1 through the sweep."""
    return np.polynomial.legendre.legvander(along, TERMS - 1).astype(np.float32)


class ColourField(nn.Module):
    """For a light ray (u, v), the network gives the colour as a polynomial in w."""

    def __init__(self, shape: FieldShape) -> None:
        super().__init__()
        self.shape = shape
        self.grids = nn.ModuleList(HashGrid(shape.grid) for _ in range(shape.grids))
        width, outputs = shape.grids * shape.grid.width, TERMS * shape.channels
        self.direct = nn.Linear(width, outputs)
        self.mlp = nn.Sequential(nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, outputs, bias=False))

    def forward(self, texels: Tensor) -> Tensor:
        """Coefficients of `depth_terms`, (n, TERMS, k), at texel positions (n, 2)."""
        points = (texels + 0.5) / self.shape.grid.finest_scale
        features = torch.cat([grid(points) for grid in self.grids], 1)
        return (self.direct(features) + self.mlp(features)).unflatten(1, (TERMS, -1))

    def texels(self) -> Tensor:
        """Every texel's (u, v), row by row."""
        index = torch.arange(self.shape.rows * self.shape.columns, device=self.direct.bias.device)
        return torch.stack([index % self.shape.columns, index // self.shape.columns], 1).float()

    @torch.no_grad()
    def bake(self) -> np.ndarray:
        """The colour at every texel, at even steps through the sweep: (knots, rows, columns, k)."""
        terms = torch.from_numpy(depth_terms(np.linspace(-1, 1, _BAKED_KNOTS)))
        texels = self.texels()
        values = torch.empty(_BAKED_KNOTS, len(texels), self.shape.channels)
        for batch, baked in zip(texels.split(_BAKE_BATCH), values.split(_BAKE_BATCH, 1), strict=True):
            baked[:] = (terms @ self(batch).cpu().transpose(0, 1).flatten(1)).view(baked.shape)
        return values.unflatten(1, (self.shape.rows, self.shape.columns)).numpy()
