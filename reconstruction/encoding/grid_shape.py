"""The levels of a multiresolution hash grid, laid out as tiny-cuda-nn lays them out."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class GridShape:
    """Each level is twice as fine as the last. Points lie in [0, 1], and at most at `reach` on the last axis.

    A dense level stores only the leading entries, those that such points can touch.
    """

    axes: int
    levels: int
    features: int
    base: int
    log2_entries: int
    reach: float = 1.0

    @property
    def finest_scale(self) -> int:
        return self.base * 2 ** (self.levels - 1) - 1

    @property
    def width(self) -> int:
        return self.levels * self.features

    @cached_property
    def level_rows(self) -> np.ndarray:
        """(scale, resolution, stored entries, offset, hashed) for each level."""
        rows, offset = [], 0
        for level in range(self.levels):
            resolution = self.base * 2**level
            hashed = resolution**self.axes > 2**self.log2_entries
            entries = self.full_entries(resolution)
            if not hashed:
                slices = math.floor(self.reach * (resolution - 1) + 0.5) + 3
                entries = min(entries, slices * resolution ** (self.axes - 1))
            rows.append((resolution - 1, resolution, entries, offset, hashed))
            offset += entries
        return np.array(rows, np.int64)

    def full_entries(self, resolution: int) -> int:
        return min(math.ceil(resolution**self.axes / 8) * 8, 2**self.log2_entries)
