"""The points of a starting surface at which the SDF is evaluated, with what is known there beyond the patterns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Shading:
    """What the flashes say of each normal: a change d in it costs |axes d - targets|^2, in squared sigmas."""

    axes: np.ndarray  # (n, 2, 3)
    targets: np.ndarray  # (n, 2)

    @classmethod
    def of(cls, tangents: np.ndarray, information: np.ndarray, pull: np.ndarray) -> "Shading":
        """From the normal equations, (n, 2, 2) and (n, 2), for a tilt along two tangents, by Cholesky's method."""
        first = np.sqrt(np.maximum(information[:, 0, 0], 0) + 1)
        mixed = information[:, 0, 1] / first
        second = np.sqrt(np.maximum(information[:, 1, 1] - mixed**2, 0) + 1)
        axes = first[:, None] * tangents[:, 0] + mixed[:, None] * tangents[:, 1], second[:, None] * tangents[:, 1]
        targets = pull[:, 0] / first, (pull[:, 1] - mixed * pull[:, 0] / first) / second
        return cls(np.stack(axes, 1), np.column_stack(targets))


@dataclass(frozen=True, eq=False)
class Surfels:
    points_mm: np.ndarray  # (n, 3), in the object's frame
    normals: np.ndarray  # (n, 3)
    sigma_mm: np.ndarray  # (n,), by which the start may be wrong; it varies smoothly
    pixel_mm: float
    shading: Shading | None = None
    # The rays that are known to pass the object by: the surfel that each comes nearest to, and how near.
    missed: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    clearance_mm: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def middle_mm(self) -> np.ndarray:
        columns = np.ascontiguousarray(self.points_mm.T)
        return (columns.min(1) + columns.max(1)) / 2
