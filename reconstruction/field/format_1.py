"""Calibration files in format 1 hold this colour field: dense grids of features, and an MLP that decodes them."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nelu3d.reconstruction.field.colour_field import FieldShape, at_knots
from nelu3d.reconstruction.field.stripes import TERMS

_LEVELS = 3
_ROWS_AT_ONCE = 32


@dataclass(frozen=True)
class FirstShape(FieldShape):
    grids: int  # side by side, each with eight features at each level


@dataclass(frozen=True, eq=False)
class FirstField:
    shape: FirstShape
    stored: dict[str, np.ndarray]
    open_ended: ClassVar[bool] = True

    def arrays(self) -> dict[str, np.ndarray]:
        return self.stored

    def bake(self) -> np.ndarray:
        rows, columns, stored = self.shape.rows, self.shape.columns, self.stored
        coefficients = np.empty((rows, columns, TERMS * self.shape.channels), np.float32)
        levels = [level for grid in range(self.shape.grids) for level in self._levels(stored[f"grids.{grid}.table"])]
        for start in range(0, rows, _ROWS_AT_ONCE):
            texels = np.arange(start, min(start + _ROWS_AT_ONCE, rows)), np.arange(columns)
            by_level = [_interpolate(nodes, *((t + 0.5) * scale + 0.5 for t in texels)) for nodes, scale in levels]
            features = np.dstack(by_level)
            hidden = np.maximum(features @ stored["mlp.0.weight"].T + stored["mlp.0.bias"], 0)
            direct = features @ stored["direct.weight"].T + stored["direct.bias"]
            coefficients[texels[0]] = direct + hidden @ stored["mlp.2.weight"].T
        return at_knots(coefficients.reshape(rows, columns, TERMS, -1))

    def _levels(self, table: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """Return each level's nodes (rows, columns, features), and how many of them go to a texel."""
        base = math.ceil((max(self.shape.columns, self.shape.rows) + 2) / 2 ** (_LEVELS - 1))
        finest, levels, start = base * 2 ** (_LEVELS - 1), [], 0
        for side in (base * 2**level for level in range(_LEVELS)):
            rows = math.floor((self.shape.rows + 1) / (finest - 1) * (side - 1) + 0.5) + 3
            entries = min(math.ceil(side**2 / 8) * 8, rows * side)
            # A node past the end of a row is the first of the next, and past the last entry the table starts again.
            index = (np.arange(rows)[:, None] * side + np.arange(side + 1)) % entries
            levels.append((table[start + index], (side - 1) / (finest - 1)))
            start += entries
        return levels


def _interpolate(nodes: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    top, left = y.astype(int), x.astype(int)
    down, across = (y - top).astype(np.float32)[:, None, None], (x - left).astype(np.float32)[:, None]
    lines = nodes[top] * (1 - down) + nodes[top + 1] * down
    return lines[:, left] * (1 - across) + lines[:, left + 1] * across
