"""These functions sum a map's weighted polynomial moments, and move them from one origin to another.

A row of cells is an array (planes, cells), so every step is a few vectorised passes along it. The planes are the
moments of the weight up to twice the degree, those of weight * value up to the degree, the sum of weight * value**2,
and the count. Each cell's moments are about its own centre, in units of its width.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from nelu3d.reconstruction.compute.kernels import inlined, kernel


class Shift(NamedTuple):
    """Each entry does out[plane] += factor * input[source], taken from the neighbour `tap` cells along."""

    entries: np.ndarray  # (n, 3): tap, plane, source
    factors: np.ndarray


def powers(degree: int) -> list[tuple[int, int]]:
    return [(total - y, y) for total in range(degree + 1) for y in range(total + 1)]


@functools.cache
def build_shift(degree: int, taps: int, axis: int, backwards: bool = False, window: tuple[float, ...] = ()) -> Shift:
    """Build the shift from `taps` cells along x (axis 0) or y to a frame that is centred on them and two cells wide.

    Backwards, it takes a polynomial's coefficients (and two plain sums) from that frame to each of the cells.
    `window` weighs the taps.
    """
    blocks = [powers(degree), [(0, 0)], [(0, 0)]]
    blocks = blocks if backwards else [powers(2 * degree), *blocks]
    entries, factors, first, weights = [], [], 0, window or (1,) * taps
    for block in blocks:
        for plane, power in enumerate(block):
            for lower in range(power[axis] + 1):
                source = block.index((lower, power[1]) if axis == 0 else (power[0], lower))
                for tap in np.flatnonzero(weights).tolist():
                    pair = (first + source, first + plane) if backwards else (first + plane, first + source)
                    entries.append((tap, *pair))
                    offset = tap - (taps - 1) / 2
                    binomial = math.comb(power[axis], lower) * offset ** (power[axis] - lower)
                    factors.append(weights[tap] * binomial / 2 ** power[axis])
        first += len(block)
    return Shift(np.array(entries), np.array(factors))


@inlined
def add_rows(out: np.ndarray, rows: np.ndarray, first: int, sense: int, step: Shift) -> None:
    """Shift along y: tap t reads rows[first + sense * t], where there is one."""
    for n in range(len(step.factors)):
        row, factor = first + sense * step.entries[n, 0], step.factors[n]
        if 0 <= row < len(rows):
            target, source = out[step.entries[n, 1]], rows[row, step.entries[n, 2]]
            for x in range(uint64(len(source))):
                target[x] += factor * source[x]


@inlined
def add_columns(out: np.ndarray, row: np.ndarray, first: int, sense: int, step: Shift) -> None:
    """Shift along x: for cell x, tap t reads cell x + first + sense * t, where there is one."""
    for n in range(len(step.factors)):
        offset, factor = first + sense * step.entries[n, 0], step.factors[n]
        target, source = out[step.entries[n, 1], max(-offset, 0) :], row[step.entries[n, 2], max(offset, 0) :]
        for x in range(uint64(min(len(target), len(source)))):
            target[x] += factor * source[x]


@kernel
def pool(start: int, stop: int, cells: np.ndarray, across: Shift, down: Shift, pooled: np.ndarray) -> None:
    """Join 2 x 2 cells into one."""
    row = np.empty(cells.shape[1:])
    for y in range(start, stop):
        row[:] = 0
        add_rows(row, cells, 2 * y, 1, down)
        for n in range(len(across.factors)):
            tap, factor = uint64(across.entries[n, 0]), across.factors[n]
            target, source = pooled[y, across.entries[n, 1]], row[across.entries[n, 2]]
            for x in range(uint64((len(source) + 1 - across.entries[n, 0]) // 2)):
                target[x] += factor * source[uint64(2) * x + tap]


@functools.cache
def pixel_basis(degree: int) -> np.ndarray:
    """Return each monomial and its x and y derivatives at the smallest cell's pixels, as (3, 2, 2, terms)."""
    a, b = np.array(powers(degree)).T
    y, x = (np.mgrid[:2, :2, :1][:2] - 0.5) / 2
    value = x**a * y**b
    return np.stack([value, value * a / x / 2, value * b / y / 2])


@kernel
def pixel_moments(
    start: int, stop: int, values: np.ndarray, weight: np.ndarray, basis: np.ndarray, terms: int, cells: np.ndarray
) -> None:
    """Sum the moments of cells of 2 x 2 pixels. `basis` holds the monomials up to twice the degree."""
    moments = basis.shape[2]
    own = np.empty((2, cells.shape[2]))
    for y in range(2 * start, min(2 * stop, len(values))):
        cell = cells[y >> 1]
        for side in range(2):
            own[:] = 0
            for x in range(side, values.shape[1], 2):
                value = float(values[y, x])
                if value == value and weight[y, x] > 0:
                    own[0, x >> 1], own[1, x >> 1] = weight[y, x], weight[y, x] * np.float64(value)
                    cell[-2, x >> 1] += own[1, x >> 1] * value
                    cell[-1, x >> 1] += 1
            for plane in range(moments + terms):
                target, source, factor = cell[plane], own[plane // moments], basis[y & 1, side, plane % moments]
                for x in range(uint64(len(source))):
                    target[x] += factor * source[x]
