"""This smoothing finds its own scale: overlapping polynomial patches of every size vote on each pixel.

A patch's vote counts by the inverse square of its expected error, which is its noise plus the misfit that it shows
against the four smaller patches inside it. Flats are averaged widely; a patch across a crease or a step loses its vote.
Each vote fades to nothing at its patch's rim, as a B-spline does, so that no patch leaves a seam.
"""

import numpy as np
from numba import uint64

from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.estimate import AS_EXPECTED, Estimate, NoiseScale
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.stereo.moments import (
    Shift,
    add_columns,
    add_rows,
    build_shift,
    pixel_basis,
    pixel_moments,
    pool,
    powers,
)
from nelu3d.threads import parallel_for

_SIDE = 4  # cells along a patch
_CHANCE_SIGMAS = 2.0  # misfit that noise alone may show
_MISFIT_WEIGHT = 1.1  # of a patch's misfit against its noise, in its expected error
_CURVATURE_SHRINKAGE = 2.0  # times the energy that noise gives those terms
# A patch votes in its middle cells, and each halving of the cells spreads that outwards. The smallest have no halving.
_WINDOW, _SMALLEST_WINDOW, _HALVING = (0, 2, 2, 0), (0.6, 1.4, 1.4, 0.6), (0.25, 0.75, 0.75, 0.25)
_OWN_VOTE = 8.0  # of a pixel, against the 16 patches of each size that cover it


def gauss_newton_step(
    view: View,
    w: np.ndarray,
    ambient: Ambient,
    model_sigma: float,
    degree: int = 2,
    sizes: int = 4,
    scale: NoiseScale = AS_EXPECTED,
) -> Estimate:
    """Linearise each pixel alone, and let the patches average their steps."""
    linearisation = Linearisation.of(view, w, ambient, model_sigma)
    weight = linearisation.information * linearisation.robust_weight
    smoothed = smooth(linearisation.w, weight / scale.pixel, degree, sizes, scale.correlation)
    return Estimate(view, ambient, model_sigma, *smoothed, scale)


def smooth(
    values: np.ndarray, weight: np.ndarray, degree: int, sizes: int, correlation: float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the smoothed values, their gradient (height, width, 2) and their expected squared error.

    `weight` is 1 / variance. Patches are 8, 16, ... pixels wide. NaN values stay NaN.
    `correlation` is the factor by which a mean of many pixels varies more than independent noise would let it.
    """
    height, width = values.shape
    exponents, moments = powers(degree), powers(2 * degree)
    terms = len(exponents)
    products = np.array([[moments.index((a + c, b + d)) for a, b in exponents] for c, d in exponents])
    # A faint pull to zero settles what the data leaves open, and curvature before slope.
    ridge = np.array([(0, 1e-7, 1e-5, 1e-5)[a + b] for a, b in exponents])
    cells = np.zeros(((height + 1) // 2, len(moments) + terms + 2, (width + 1) // 2))
    parallel_for(pixel_moments, len(cells), values, weight, pixel_basis(2 * degree)[0], terms, cells)

    votes, fits = [], np.zeros((0, 3, 0))
    to_patch, windows = (
        (build_shift(degree, _SIDE, 0), build_shift(degree, _SIDE, 1)),
        [_SMALLEST_WINDOW] + [_WINDOW] * (sizes - 1),
    )
    for window in windows:
        rows, planes, columns = cells.shape
        smaller, fits = fits, np.zeros((rows + _SIDE - 1, 3, columns + _SIDE - 1))
        votes.append(np.zeros((len(fits), terms + 2, columns)))
        shifts = *to_patch, build_shift(degree, _SIDE, 0, True, window)
        parallel_for(_fit_patches, len(fits), cells, *shifts, products, ridge, correlation, smaller, fits, votes[-1])
        finer, cells = cells, np.zeros(((rows + 1) // 2, planes, (columns + 1) // 2))
        parallel_for(pool, len(cells), finer, build_shift(degree, 2, 0), build_shift(degree, 2, 1), cells)
    tally = np.zeros((len(cells), terms + 2, cells.shape[2]))
    halvings = [build_shift(degree, _SIDE, axis, True, _HALVING) for axis in (0, 1)]
    while votes:
        vote, to_cell = votes.pop(), build_shift(degree, _SIDE, 1, True, windows.pop())
        larger, tally = tally, np.zeros((len(vote) - _SIDE + 1, *vote.shape[1:]))
        parallel_for(_tally, len(tally), vote, larger, to_cell, *halvings, tally)
    smoothed, error = np.full((2, height, width), np.nan, np.float32)
    gradient = np.zeros((height, width, 2), np.float32)
    parallel_for(_evaluate, height, values, weight, tally, pixel_basis(degree), smoothed, gradient, error)
    return smoothed, gradient, error


@kernel
def _subtract_product(target: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for x in range(uint64(len(target))):
        target[x] -= left[x] * right[x]


@kernel
def _scale(target: np.ndarray, source: np.ndarray, factor: np.ndarray) -> None:
    for x in range(uint64(len(target))):
        target[x] = source[x] * factor[x]


@kernel
def _solve(sums: np.ndarray, products: np.ndarray, ridge: np.ndarray, correlation: float, factor: np.ndarray) -> None:
    """Solve a row of patches at once by Cholesky. In `sums`, targets become coefficients and squares residuals.

    Each degree of curvature is kept only as far as it stands out from the noise.
    """
    terms = len(ridge)
    solution, residual, total = sums[-terms - 2 : -2], sums[-2], sums[0]
    for i in range(terms):
        for j in range(i + 1):
            entry, moment, extra = factor[i, j], sums[products[i, j]], ridge[i] if i == j else 0.0
            for x in range(uint64(len(entry))):
                entry[x] = moment[x] + extra * total[x]
            for k in range(j):
                _subtract_product(entry, factor[i, k], factor[j, k])
            if j < i:
                _scale(entry, entry, factor[j, j])
                _subtract_product(solution[i], entry, solution[j])
            else:  # the diagonal is kept as its reciprocal
                for x in range(uint64(len(entry))):
                    entry[x] = 1 / np.sqrt(abs(entry[x]) + 1e-30)
        _scale(solution[i], solution[i], factor[i, i])
        _subtract_product(residual, solution[i], solution[i])
    first, count = 3, 3
    while first < terms:
        kept = factor[0, 1]  # the upper triangle is spare
        kept[:] = -1e-30
        for i in range(first, first + count):
            _subtract_product(kept, solution[i], solution[i])
        for x in range(uint64(len(kept))):
            kept[x] = max(1 + _CURVATURE_SHRINKAGE * correlation * count / kept[x], 0.0)
        for i in range(first, first + count):
            _scale(solution[i], solution[i], kept)
        first, count = first + count, count + 1
    for i in range(terms - 1, -1, -1):
        for k in range(i + 1, terms):
            _subtract_product(solution[i], factor[k, i], solution[k])
        _scale(solution[i], solution[i], factor[i, i])


@kernel
def _fit_patches(
    start: int,
    stop: int,
    cells: np.ndarray,
    across: Shift,
    down: Shift,
    back_across: Shift,
    products: np.ndarray,
    ridge: np.ndarray,
    correlation: float,
    smaller: np.ndarray,
    fits: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Fit patch (y, x), which ends at cell (y, x). `fits` gets its residual, degrees of freedom and misfit."""
    terms, count = len(ridge), fits.shape[2]
    strip, sums = np.empty(cells.shape[1:]), np.empty((cells.shape[1], count))
    factor, vote_weights = np.empty((terms, terms, count)), np.empty(count)
    for y in range(start, stop):
        strip[:], sums[:] = 0, 0
        add_rows(strip, cells, y + 1 - _SIDE, 1, down)
        add_columns(sums, strip, 1 - _SIDE, 1, across)
        _solve(sums, products, ridge, correlation, factor)
        for x in range(count):
            excess, freedom, misfit = sums[-2, x], sums[-1, x] - terms, 0.0
            vote_weights[x] = sums[-2, x] = sums[-1, x] = 0
            if freedom < terms:
                continue
            fits[y, 0, x], fits[y, 1, x] = excess, freedom
            for row in range(2 * y + 1 - _SIDE, 2 * y + 2, _SIDE):
                for column in range(2 * x + 1 - _SIDE, 2 * x + 2, _SIDE):
                    if 0 <= row < smaller.shape[0] and 0 <= column < smaller.shape[2]:
                        excess -= smaller[row, 0, column]
                        freedom -= smaller[row, 1, column]
                        misfit += smaller[row, 2, column]
            # Correlation moves the noise of single pixels into broad shapes, which a larger patch cannot follow.
            expected, scatter = freedom * (correlation if len(smaller) else 1), 2 * max(freedom, 1) * correlation
            scatter *= correlation if len(smaller) else 1
            fits[y, 2, x] = misfit + max(excess - expected - _CHANCE_SIGMAS * np.sqrt(scatter), 0)
            precision = sums[0, x] / (terms * correlation + _MISFIT_WEIGHT * fits[y, 2, x])
            vote_weights[x] = sums[-2, x] = precision**2
            sums[-1, x] = precision
        for term in range(terms):
            _scale(sums[-3 - term], sums[-3 - term], vote_weights)
        add_columns(votes[y], sums[-terms - 2 :], _SIDE - 1, -1, back_across)


@kernel
def _tally(
    start: int,
    stop: int,
    votes: np.ndarray,
    larger: np.ndarray,
    down: Shift,
    halve_across: Shift,
    halve_down: Shift,
    tally: np.ndarray,
) -> None:
    """Sum, for each cell, the votes of the patches that cover it, the larger ones too."""
    narrow: np.ndarray = np.empty(larger.shape[1:])
    for y in range(start, stop):
        # Tap t takes larger cell n to cell 2 n - 1 + t.
        narrow[:] = 0
        for n in range(len(halve_down.factors)):
            twice, factor = y + 1 - halve_down.entries[n, 0], halve_down.factors[n]
            if twice % 2 == 0 and 0 <= twice < 2 * len(larger):
                target, source = narrow[halve_down.entries[n, 1]], larger[twice // 2, halve_down.entries[n, 2]]
                for x in range(uint64(len(source))):
                    target[x] += factor * source[x]
        for n in range(len(halve_across.factors)):
            tap, factor = halve_across.entries[n, 0], halve_across.factors[n]
            target = tally[y, halve_across.entries[n, 1], abs(tap - 1) :]
            source = narrow[halve_across.entries[n, 2], int(tap == 0) :]
            for x in range(uint64(min((len(target) + 1) // 2, len(source)))):
                target[uint64(2) * x] += factor * source[x]
        add_rows(tally[y], votes, y + _SIDE - 1, -1, down)


@kernel
def _evaluate(
    start: int,
    stop: int,
    values: np.ndarray,
    weight: np.ndarray,
    tally: np.ndarray,
    basis: np.ndarray,
    smoothed: np.ndarray,
    gradient: np.ndarray,
    error: np.ndarray,
) -> None:
    sums = np.empty((3, tally.shape[2]))
    for y in range(start, stop):
        cells = tally[y >> 1]
        for side in range(2):
            sums[:] = 0
            for kind in range(3):
                for term in range(basis.shape[3]):
                    target, source, factor = sums[kind], cells[term], basis[kind, y & 1, side, term]
                    for x in range(uint64(len(target))):
                        target[x] += factor * source[x]
            for x in range(side, values.shape[1], 2):
                if values[y, x] == values[y, x]:
                    precision, vote_weight = max(float(weight[y, x]), 1e-3), cells[-2, x >> 1] + 1e-30
                    own = _OWN_VOTE * precision**2
                    smoothed[y, x] = (sums[0, x >> 1] + own * values[y, x]) / (vote_weight + own)
                    gradient[y, x, 0], gradient[y, x, 1] = sums[1, x >> 1] / vote_weight, sums[2, x >> 1] / vote_weight
                    error[y, x] = (cells[-1, x >> 1] + own / precision) / (vote_weight + own)
