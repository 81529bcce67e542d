"""The SDF starts from signed distances, fitted to the views' points and free space from a coarse grid to a fine one.

Near the points a node takes its distance from their tangent planes. Elsewhere distance diffuses, which spans what no
view saw. Each grid covers only the points and the last grid's zero set, so the cost follows the surface.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nelu3d.geometry.vectors import dot
from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.meshing.sparse_grid import NODES, SIDE, SparseGrid, node_at, place_of
from nelu3d.reconstruction.meshing.zero_set import find_crossed_cells
from nelu3d.threads import parallel_for

_COARSEST_CELLS = 32  # across the object
_MARGIN = 0.2  # of the object's size
_POINTS_PER_CELL = 6  # of the surface, on the coarser grids
_BAND = 2.6  # cells
_DIFFUSION = 0.002  # each neighbour's weight, where a point's is about 1
_MIN_HELD_SUPPORT = 0.3  # the weight of points past which a node is set by them alone, with no diffusion
_SWEEPS = 24  # of diffusion on each grid but the coarsest
_OVER_RELAXATION = 1.6
_FREE_SPACE_CELLS = 0.1  # the lower bound in free space, in cells; any more would push the surface back from it

# Given points, and the distance to assume for those in free space, this bounds their signed distances from below.
FreeSpace = Callable[[np.ndarray, float], np.ndarray]


@dataclass(frozen=True, eq=False)
class Cloud:
    """A cloud holds oriented, weighted points in the object's frame."""

    points_mm: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    weights: np.ndarray  # (n,), about 1

    def __getitem__(self, chosen: np.ndarray | slice) -> "Cloud":
        return Cloud(*(np.ascontiguousarray(part[chosen]) for part in (self.points_mm, self.normals, self.weights)))


@dataclass(frozen=True, eq=False)
class Fused:
    grid: SparseGrid
    distance_mm: np.ndarray  # at each node; negative inside
    support: np.ndarray  # the weight of the points near each node

    def sample(self, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.grid.sample(self.distance_mm, points_mm)


def fuse(cloud: Cloud, free_space: FreeSpace, cell_mm: float) -> Fused:
    """Fit signed distances to the cloud. Their zero set is closed, and lies within the grid's blocks."""
    low, high = (bound(cloud.points_mm[::3], 0).astype(float) for bound in (np.min, np.max))
    size_mm = (high - low).max()
    halvings = max(math.ceil(math.log2(size_mm / cell_mm / _COARSEST_CELLS)), 1)
    block_mm = SIDE * cell_mm * 2**halvings
    counts = np.ceil((high - low + 2 * _MARGIN * size_mm) / block_mm + 0.5).astype(int)
    blocks = np.indices(counts).reshape(3, -1).T + 1
    grid = SparseGrid.of((low + high - (counts + 1.75) * block_mm) / 2, block_mm / SIDE, blocks, tuple(counts + 2))
    start = np.full(len(grid), grid.cell_mm, np.float32)
    levels = [_fit_level(grid, start, _thin(cloud, 4 * _COARSEST_CELLS**2), free_space, sweeps=120)]
    for halving in range(halvings):
        last, finest = levels[-1], halving == halvings - 1
        cells = find_crossed_cells(last.grid, last.distance_mm)
        some = cloud if finest else _thin(cloud, 3 * len(cells))
        middles_mm = last.grid.positions_mm(cells) + np.float32(last.grid.cell_mm / 2)
        grid = last.grid.finer(np.concatenate([middles_mm, some.points_mm]), _BAND)
        levels.append(_fit_level(grid, distances_mm(levels, grid.positions_mm()), some, free_space, _SWEEPS, finest))
    _remove_swelling(levels[-1], cloud)
    return levels[-1]


def smooth_away(fused: Fused, places_mm: np.ndarray, reach: float) -> None:
    """Span the space within `reach` cells of these places as if no point lay there."""
    grid, steps = fused.grid, np.indices((2 * int(reach) + 2,) * 3).reshape(3, -1).T - int(reach) - 0.5
    around_mm = grid.cell_mm * (steps[dot(steps, steps) < reach**2] + 0.5)
    nodes = np.unique(grid.cells_of((places_mm[:, None] + around_mm).reshape(-1, 3)))
    nodes = nodes[(nodes >= 0) & grid.inner[nodes]]
    nothing = np.zeros(len(nodes), np.float32)
    _diffuse(grid, nodes, nothing, nothing, nothing - np.inf, _SWEEPS, fused.distance_mm)


def distances_mm(levels: list[Fused], points_mm: np.ndarray) -> np.ndarray:
    """Sample the signed distance from the finest level that covers each point."""
    if not levels:
        return np.full(len(points_mm), np.finfo(np.float16).max, np.float32)
    found = levels[-1].sample(points_mm)[0]
    if len(missed := np.flatnonzero(np.isnan(found))):
        found[missed] = distances_mm(levels[:-1], points_mm[missed])
    return found


def _thin(cloud: Cloud, cells: int) -> Cloud:
    count, wanted = len(cloud.weights), _POINTS_PER_CELL * cells
    return cloud[np.sort(np.random.default_rng(0).integers(count, size=wanted))] if wanted < count else cloud


def _fit_level(
    grid: SparseGrid, start: np.ndarray, cloud: Cloud, free_space: FreeSpace, sweeps: int, finest: bool = False
) -> Fused:
    """Fit the distances on one grid. The outermost nodes keep their start, which keeps the zero set closed."""
    weighted, support = grid.splat(cloud.points_mm, cloud.weights, np.zeros_like(cloud.weights), cloud.normals)
    inner = grid.inner
    held = inner & (support > _MIN_HELD_SUPPORT) & finest  # a coarse grid blurs thin parts into the space that was seen
    distance_mm = np.where(held, weighted / np.maximum(support, _MIN_HELD_SUPPORT), np.minimum(start, 4 * grid.cell_mm))
    loose = np.flatnonzero(inner & ~held)
    min_distance = free_space(grid.positions_mm(loose), _FREE_SPACE_CELLS * grid.cell_mm)
    _diffuse(grid, loose, weighted[loose], support[loose], min_distance, sweeps, distance_mm)
    return Fused(grid, distance_mm, support)


def _remove_swelling(fused: Fused, cloud: Cloud) -> None:
    """Subtract the distance that is left at the points. The mean of tangent planes swells a convex surface."""
    limit = fused.grid.cell_mm / 2
    left = np.nan_to_num(fused.sample(cloud.points_mm)[0]).clip(-limit, limit)
    weighted, support = fused.grid.splat(cloud.points_mm, cloud.weights, left)
    fused.distance_mm[:] -= fused.grid.inner * weighted / (support + _MIN_HELD_SUPPORT / 3)


def _diffuse(
    grid: SparseGrid,
    loose: np.ndarray,
    weighted: np.ndarray,
    support: np.ndarray,
    min_distance: np.ndarray,
    sweeps: int,
    distance: np.ndarray,
) -> None:
    """Diffuse the distance over the loose nodes, by projected over-relaxation.

    The blocks are coloured like a chessboard. Those of one colour share no face, so they can be swept at once.
    """
    black, colours = (grid.blocks.sum(1) % 2 == 0)[loose // NODES], []
    for chosen in (black, ~black):
        nodes, around = loose[chosen].astype(np.uint32), np.empty((np.count_nonzero(chosen), 6), np.uint32)
        parallel_for(_find_neighbours, len(nodes), grid.index, grid.blocks, nodes, around)
        firsts = np.append(np.flatnonzero(np.diff(nodes // NODES, prepend=-1)), len(nodes))
        colours.append((firsts, nodes, around, *(part[chosen] for part in (weighted, support, min_distance))))
    for sweep in range(sweeps):
        pace = np.float32(_OVER_RELAXATION if 0 < sweep < sweeps - 2 else 1)
        for colour in colours:
            parallel_for(_relax, len(colour[0]) - 1, colour, pace, distance)


@kernel
def _find_neighbours(
    start: int, stop: int, index: np.ndarray, blocks: np.ndarray, nodes: np.ndarray, around: np.ndarray
) -> None:
    for n in range(start, stop):
        i, j, k = place_of(blocks, nodes[n])
        for side in range(2):
            step = 2 * side - 1
            around[n, side] = node_at(index, i + step, j, k)
            around[n, side + 2] = node_at(index, i, j + step, k)
            around[n, side + 4] = node_at(index, i, j, k + step)


@kernel
def _relax(start: int, stop: int, colour: tuple, pace: float, distance: np.ndarray) -> None:
    firsts, nodes, around, weighted, support, min_distance = colour
    for n in range(np.uint64(firsts[start]), np.uint64(firsts[stop])):
        total, now = np.float32(0), distance[nodes[n]]
        for side in range(6):
            total += distance[around[n, side]]
        wanted = (weighted[n] + np.float32(_DIFFUSION) * total) / (support[n] + np.float32(6 * _DIFFUSION))
        distance[nodes[n]] = max(now + pace * (wanted - now), min_distance[n])
