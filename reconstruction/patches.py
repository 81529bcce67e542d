"""Smoothing that finds its own scale: overlapping polynomial patches of every size vote on each pixel.

A patch's vote counts by the inverse of its expected error, which is its noise plus the misfit that it shows against
the four smaller patches inside it. Flats are averaged widely, while a patch across a crease or a step loses its say.

Moments and polynomials are kept about one origin for the whole image, so that patches are plain sums of cells.
"""

import math

import numpy as np
from numba import float32

from reconstruction.threads import inlined, kernel, spread

import os

_DEGREE = int(os.environ.get("DEG", 2))
_SIDE = 4  # cells along a patch
_ORDER = 2 * _DEGREE + 1
_POWERS = np.array([(total - y, y) for total in range(_ORDER) for y in range(total + 1)])
_TERMS, _MOMENTS = (_DEGREE + 1) * (_DEGREE + 2) // 2, len(_POWERS)
_SQUARES, _COUNT = _MOMENTS + _TERMS, _MOMENTS + _TERMS + 1
_BINOMIAL = np.array([[math.comb(n, k) for k in range(_ORDER)] for n in range(_ORDER)], float)
P = np.array([2.0, 0.6, 2.0, 0.5])


def smooth(values: np.ndarray, weight: np.ndarray, levels: int = 4) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The smoothed values, their gradient (height, width, 2) and their expected squared error.

    `weight` is 1 / variance. NaN values stay NaN.
    """
    height, width = values.shape
    cells = np.zeros((-(-height // 2), -(-width // 2), _COUNT + 1))
    spread(_cell_moments, len(cells), values, weight, cells)
    votes, fits = [], np.zeros((0, 0, 3))
    for level in range(levels):
        rows, columns = cells.shape[0] + _SIDE - 1, cells.shape[1] + _SIDE - 1
        smaller, fits, vote = fits, np.zeros((rows, columns, 3)), np.zeros((rows, columns, _TERMS + 2))
        spread(_fit_patches, rows, cells, 2 << level, (height / 2, width / 2), smaller, fits, vote, P)
        votes.append(vote)
        cells = _pooled(cells)
    larger = np.zeros((*cells.shape[:2], _TERMS + 2))
    for vote in reversed(votes):
        tally = np.empty((vote.shape[0] - _SIDE + 1, vote.shape[1] - _SIDE + 1, _TERMS + 2))
        spread(_tally, len(tally), vote, larger, tally)
        larger = tally
    smoothed, error = np.full((2, height, width), np.nan, np.float32)
    gradient = np.zeros((height, width, 2), np.float32)
    spread(_evaluate, height, values, weight, larger, smoothed, gradient, error, P)
    return smoothed, gradient, error


@kernel
def _cell_moments(start: int, stop: int, values: np.ndarray, weight: np.ndarray, cells: np.ndarray) -> None:
    height, width = values.shape
    xs, ys = np.ones(_ORDER), np.ones(_ORDER)
    for y in range(2 * start, min(2 * stop, height)):
        for n in range(1, _ORDER):
            ys[n] = ys[n - 1] * (y - height / 2)
        for x in range(width):
            value = float(values[y, x])
            if value == value and weight[y, x] > 0:
                xs[0] = weight[y, x]
                for n in range(1, _ORDER):
                    xs[n] = xs[n - 1] * (x - width / 2)
                for n in range(_MOMENTS):
                    cells[y >> 1, x >> 1, n] += xs[_POWERS[n, 0]] * ys[_POWERS[n, 1]]
                for n in range(_TERMS):
                    cells[y >> 1, x >> 1, _MOMENTS + n] += xs[_POWERS[n, 0]] * ys[_POWERS[n, 1]] * value
                cells[y >> 1, x >> 1, _SQUARES] += xs[0] * value * value
                cells[y >> 1, x >> 1, _COUNT] += 1


@kernel
def _pooled(cells: np.ndarray) -> np.ndarray:
    pooled = np.zeros(((cells.shape[0] + 1) // 2, (cells.shape[1] + 1) // 2, cells.shape[2]))
    for y in range(cells.shape[0]):
        for x in range(cells.shape[1]):
            if cells[y, x, _COUNT]:
                for n in range(_COUNT + 1):
                    pooled[y >> 1, x >> 1, n] += cells[y, x, n]
    return pooled


@inlined
def _shift(matrix: np.ndarray, centre: float, scale: float) -> None:
    """Row n holds the coefficients of ((t - centre) * scale)**n."""
    matrix[0, 0] = 1
    for n in range(1, _ORDER):
        matrix[n, 0] = -centre * scale * matrix[n - 1, 0]
        for k in range(1, n + 1):
            matrix[n, k] = scale * (matrix[n - 1, k - 1] - centre * matrix[n - 1, k])


@inlined
def _recentre(
    sums: np.ndarray, first: int, order: int, across: np.ndarray, down: np.ndarray, half: np.ndarray, out: np.ndarray
) -> None:
    """Moments about the patch's centre, as out[power of x, power of y]."""
    for a in range(order):
        for b in range(order - a):
            total = 0.0
            for k in range(a + 1):
                total += across[a, k] * sums[first + (k + b) * (k + b + 1) // 2 + b]
            half[a, b] = total
        for b in range(order - a):
            total = 0.0
            for k in range(b + 1):
                total += down[b, k] * half[a, k]
            out[a, b] = total


@kernel
def _fit_patches(
    start: int,
    stop: int,
    cells: np.ndarray,
    cell_px: int,
    origin: tuple,
    smaller: np.ndarray,
    fits: np.ndarray,
    votes: np.ndarray,
    P: np.ndarray,
) -> None:
    """Patch (y, x) ends at cell (y, x). `fits` gets its residual, that residual's degrees of freedom, and its misfit."""
    strip, sums = np.empty((cells.shape[1] + 2 * _SIDE - 2, _COUNT + 1)), np.empty(_COUNT + 1)
    across, down, half, moments, targets = np.zeros((5, _ORDER, _ORDER))
    factor, solution = np.zeros((_TERMS, _TERMS)), np.zeros(_TERMS)
    for y in range(start, stop):
        strip[:] = 0
        for row in range(max(y - _SIDE + 1, 0), min(y + 1, len(cells))):
            for x in range(cells.shape[1]):
                if cells[row, x, _COUNT]:
                    for n in range(_COUNT + 1):
                        strip[x + _SIDE - 1, n] += cells[row, x, n]
        _shift(down, (y + 1 - _SIDE / 2) * cell_px - 0.5 - origin[0], 2 / (_SIDE * cell_px))
        for x in range(fits.shape[1]):
            if strip[x, _COUNT] + strip[x + 1, _COUNT] + strip[x + 2, _COUNT] + strip[x + 3, _COUNT] < 2 * _TERMS:
                continue
            for n in range(_COUNT + 1):
                sums[n] = strip[x, n] + strip[x + 1, n] + strip[x + 2, n] + strip[x + 3, n]
            _shift(across, (x + 1 - _SIDE / 2) * cell_px - 0.5 - origin[1], 2 / (_SIDE * cell_px))
            _recentre(sums, 0, _ORDER, across, down, half, moments)
            _recentre(sums, _MOMENTS, _DEGREE + 1, across, down, half, targets)

            residual = sums[_SQUARES]
            for i in range(_TERMS):  # Cholesky, with the diagonal kept as its reciprocal
                for j in range(i + 1):
                    total = moments[_POWERS[i, 0] + _POWERS[j, 0], _POWERS[i, 1] + _POWERS[j, 1]]
                    for k in range(j):
                        total -= factor[i, k] * factor[j, k]
                    if j < i:
                        factor[i, j] = total * factor[j, j]
                    else:  # a faint prior keeps curvature that the data leaves open near zero
                        factor[i, i] = 1 / np.sqrt(
                            max(total, 0) + (0 if i == 0 else 1e-4 * moments[0, 0] / (1 if i > 2 else 1e3))
                        )
                total = targets[_POWERS[i, 0], _POWERS[i, 1]]
                for k in range(i):
                    total -= factor[i, k] * solution[k]
                solution[i] = total * factor[i, i]
                residual -= solution[i] ** 2
            for i in range(_TERMS - 1, -1, -1):
                total = solution[i]
                for k in range(i + 1, _TERMS):
                    total -= factor[k, i] * solution[k]
                solution[i] = total * factor[i, i]

            freedom, excess, misfit = sums[_COUNT] - _TERMS, residual, 0.0
            fits[y, x, 0], fits[y, x, 1] = residual, freedom
            for row in (2 * y + 1 - _SIDE, 2 * y + 1):
                for column in (2 * x + 1 - _SIDE, 2 * x + 1):
                    if 0 <= row < smaller.shape[0] and 0 <= column < smaller.shape[1]:
                        excess -= smaller[row, column, 0]
                        freedom -= smaller[row, column, 1]
                        misfit += smaller[row, column, 2]
            misfit += max(excess - freedom - P[0] * np.sqrt(2 * max(freedom, 1)), 0)
            fits[y, x, 2] = misfit
            error = (_TERMS + P[1] * misfit) / moments[0, 0]
            say = error ** -P[2]
            for n in range(_TERMS):
                a, b = _POWERS[n]
                total = 0.0
                for i in range(n, _TERMS):
                    total += solution[i] * across[_POWERS[i, 0], a] * down[_POWERS[i, 1], b]
                votes[y, x, n] = say * total
            votes[y, x, _TERMS], votes[y, x, _TERMS + 1] = say, say * error


@kernel
def _tally(start: int, stop: int, votes: np.ndarray, larger: np.ndarray, tally: np.ndarray) -> None:
    """For each cell, the sum of the votes of the patches that cover it, the larger ones too."""
    strip = np.empty(votes.shape[1:])
    for y in range(start, stop):
        for x in range(len(strip)):
            for n in range(_TERMS + 2):
                strip[x, n] = votes[y, x, n] + votes[y + 1, x, n] + votes[y + 2, x, n] + votes[y + 3, x, n]
        for x in range(tally.shape[1]):
            for n in range(_TERMS + 2):
                own = strip[x, n] + strip[x + 1, n] + strip[x + 2, n] + strip[x + 3, n]
                tally[y, x, n] = own + larger[y >> 1, x >> 1, n]


@kernel
def _evaluate(
    start: int,
    stop: int,
    values: np.ndarray,
    weight: np.ndarray,
    tally: np.ndarray,
    smoothed: np.ndarray,
    gradient: np.ndarray,
    error: np.ndarray,
    P: np.ndarray,
) -> None:
    height, width = values.shape
    xs, ys = np.ones(_DEGREE + 1), np.ones(_DEGREE + 1)
    for y in range(start, stop):
        for n in range(1, _DEGREE + 1):
            ys[n] = ys[n - 1] * (y - height / 2)
        for x in range(width):
            if values[y, x] != values[y, x]:
                continue
            for n in range(1, _DEGREE + 1):
                xs[n] = xs[n - 1] * (x - width / 2)
            cell = tally[y >> 1, x >> 1]
            value = along_x = along_y = 0.0
            for n in range(_TERMS):
                a, b = _POWERS[n, 0], _POWERS[n, 1]
                value += cell[n] * xs[a] * ys[b]
                along_x += cell[n] * a * xs[max(a - 1, 0)] * ys[b]
                along_y += cell[n] * b * xs[a] * ys[max(b - 1, 0)]
            variance = 1 / max(float(weight[y, x]), 1e-3)
            own = P[3] * _SIDE**2 * variance ** -P[2]
            say = cell[_TERMS] + own
            smoothed[y, x] = (value + own * values[y, x]) / say
            gradient[y, x, 0], gradient[y, x, 1] = along_x / (cell[_TERMS] + 1e-30), along_y / (cell[_TERMS] + 1e-30)
            error[y, x] = float32((cell[_TERMS + 1] + own * variance) / say)
