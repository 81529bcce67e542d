"""Growing a regular grid through scattered points, of any size and with holes. Pixels are complex numbers here."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy

NEIGHBOURS = 24  # a steep view puts many points nearer than the next one along the longer axis
TOLERANCE = 0.3  # of a step, between where a point is expected and where it is
MIN_POINTS = 6

Cell = tuple[int, int]
Axes = tuple[complex, complex]  # one step along each of the grid's directions
Link = Callable[[int, int], bool]  # whether two points look like neighbours


@dataclass(frozen=True, eq=False)
class Lattice:
    """Its second axis lies clockwise from its first in the image, so that the third points into the paper."""

    cells: np.ndarray  # (n, 2) whole numbers
    pixels: np.ndarray  # (n, 2)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def axes(self) -> np.ndarray:
        """Return the mean step in pixels along each axis, as (axis, xy)."""
        return np.linalg.lstsq(self.cells - self.cells.mean(0), self.pixels - self.pixels.mean(0))[0]


def as_xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], -1)


def nearest_neighbours(points: np.ndarray) -> np.ndarray:
    """Return indices (n, k), nearest first."""
    return scipy.spatial.KDTree(as_xy(points)).query(as_xy(points), min(NEIGHBOURS + 1, len(points)))[1][:, 1:]


def grow_lattice(
    points: np.ndarray, near: np.ndarray, seeds: Iterable[tuple[int, complex, complex]], linked: Link
) -> Lattice | None:
    """Each seed is a point's index and the steps to two of its neighbours, the second clockwise from the first."""
    places, neighbours = points.tolist(), near.tolist()
    best: dict[Cell, int] = {}
    tried: set[int] = set()
    for seed, u, v in seeds:
        if seed not in tried and _area((u, v)) > 1:
            grown = _keep_whole_squares(_grow(places, neighbours, seed, (u, v), linked))
            tried.update(grown.values() if len(grown) >= 2 * MIN_POINTS else ())
            best = max(best, grown, key=len)
    return Lattice(np.array(list(best)), as_xy(points[list(best.values())])) if len(best) >= MIN_POINTS else None


def _grow(places: list[complex], near: list[list[int]], seed: int, axes: Axes, linked: Link) -> dict[Cell, int]:
    grown, used, queue = {(0, 0): seed}, {seed}, deque([((0, 0), axes)])
    while queue:
        cell, axes = queue.popleft()
        u, v = axes = _local_axes(places, grown, cell, axes)
        here, slack, added = grown[cell], TOLERANCE * _area(axes), []
        for across, down in ((1, 0), (0, 1), (-1, 0), (0, -1)):
            if (beside := (cell[0] + across, cell[1] + down)) in grown:
                continue
            expected = places[here] + across * u + down * v
            there = min(near[here], key=lambda index: abs(places[index] - expected))
            miss = places[there] - expected
            if there not in used and max(abs(_area((u, miss))), abs(_area((miss, v)))) < slack and linked(here, there):
                grown[beside] = there
                used.add(there)
                added.append(beside)
        axes = _local_axes(places, grown, cell, axes)
        queue.extend((beside, axes) for beside in added)
    return grown


def _local_axes(places: list[complex], grown: dict[Cell, int], cell: Cell, inherited: Axes) -> Axes:
    """Take the steps from this cell's known neighbours, so that they follow perspective and the lens."""
    (x, y), axes = cell, list(inherited)
    for axis, line in enumerate([((x - 1, y), cell, (x + 1, y)), ((x, y - 1), cell, (x, y + 1))]):
        known = [places[grown[other]] for other in line if other in grown]
        if len(known) > 1:
            axes[axis] = (known[-1] - known[0]) / (len(known) - 1)
    return axes[0], axes[1]


def _area(axes: Axes) -> float:
    return (axes[0].conjugate() * axes[1]).imag


def _keep_whole_squares(grown: dict[Cell, int]) -> dict[Cell, int]:
    """Drop the strays and chains that clutter adds: each point must be one of four around a square."""
    squares = (((x, y), (x + 1, y), (x, y + 1), (x + 1, y + 1)) for x, y in grown)
    return {cell: grown[cell] for square in squares if all(cell in grown for cell in square) for cell in square}
