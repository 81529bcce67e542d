"""This is the paper's colour field, a hash grid over plain x, y and z. It needs a dense sweep."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from nelu3d.reconstruction.field.colour_field import FieldShape
from nelu3d.reconstruction.field.hash_grid import HashGrid
from nelu3d.reconstruction.field.hash_kernels import GridShape

_LEVELS = 8
_BAKE_BATCH = 32_768


@dataclass(frozen=True)
class PlainShape(FieldShape):
    knots: int  # steps through the sweep

    @property
    def grid(self) -> GridShape:
        base = math.ceil((max(self.columns, self.rows, self.knots) + 2) / 2 ** (_LEVELS - 1))
        finest = base * 2 ** (_LEVELS - 1)
        return GridShape(3, _LEVELS, features=2, base=base, log2_entries=19, reach=(self.knots + 1) / (finest - 1))


class PlainField(nn.Module):
    open_ended = False

    def __init__(self, shape: PlainShape, hidden: int = 64) -> None:
        super().__init__()
        self.shape, self.grid = shape, HashGrid(shape.grid)
        self.mlp = nn.Sequential(nn.Linear(shape.grid.width, hidden), nn.ReLU(), nn.Linear(hidden, shape.channels))

    def forward(self, texels: Tensor, along: Tensor) -> Tensor:
        """Return the colour (n, k) at flat texel indices (n,) and at places (n,) from -1 to 1 through the sweep."""
        shape = self.shape
        place = torch.stack([texels % shape.columns, texels // shape.columns, (along + 1) / 2 * (shape.knots - 1)], 1)
        return self.mlp(self.grid((place + 0.5) / self.grid.shape.finest_scale))

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        return arrays | {"grid.table": arrays["grid.table"].astype(np.float16)}

    @classmethod
    def from_arrays(cls, shape: PlainShape, arrays: dict[str, np.ndarray]) -> "PlainField":
        field = cls(shape).requires_grad_(False)
        field.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return field

    @torch.no_grad()
    def bake(self) -> np.ndarray:
        shape = self.shape
        texels = torch.arange(shape.rows * shape.columns, device=self.grid.table.device)
        values = torch.empty(shape.knots, len(texels), shape.channels)
        for plane, along in zip(values, np.linspace(-1, 1, shape.knots), strict=True):
            for batch, baked in zip(texels.split(_BAKE_BATCH), plane.split(_BAKE_BATCH), strict=True):
                baked[:] = self(batch, torch.full(batch.shape, along, device=batch.device)).cpu()
        return values.unflatten(1, (shape.rows, shape.columns)).numpy()
