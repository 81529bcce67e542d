"""A surface is rendered here, and compared with the photographs.

Channel k of a pixel shows  gains_k * (grey_k + (1 - share) * (blurred c_k - grey_k) + tint_k),  where c is the frozen
field's colour on the surface, and `Ambient` holds the rest. Each pixel has three unknowns of its own, which are
eliminated: its gain, its share of ambient light, and how much more contrast fine waves have lost than coarse ones.
Under phase-stepped waves these are free. Otherwise the flash holds the first, and the smooth ambient light the others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.kernels import inlined, kernel, portable
from nelu3d.reconstruction.field.colour_table import look_up
from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.observations.view import View
from nelu3d.threads import parallel_for

STUDENT_DOF = 6.0  # degrees of freedom of the Student distribution that the misfits are taken to follow
MISFIT_PX = 7  # the side of the square over which misfits are averaged
_EDGE_SIGMA = 0.05  # pixels by which the field may misplace a sharp edge
MAX_UNKNOWN = 0.02  # share of a pixel's light that may come from where the field is unknown
DAMPING = 0.02  # the information in a prior on the step, for each square pixel of its reach
_FREE, _FIXED = 1.0, 1e-9  # prior variances
# The columns of a pixel's least squares, in the order of their elimination.
_GAIN, _SHARE, _FADE, _DEPTH, _RESIDUAL, _COLUMNS = range(6)
_NO_BLUR = np.ones(1, np.float32)


@dataclass(frozen=True, eq=False)
class Linearisation:
    w: np.ndarray  # one Gauss-Newton step from the surface; NaN where the light is unknown
    information: np.ndarray  # 1 / variance of w
    misfit: np.ndarray  # squared sigmas that no change of depth removes
    robust_weight: np.ndarray  # 0 to 1, falling with the misfit
    contrast: np.ndarray  # the pixel's own 1 - share
    fade: np.ndarray  # the contrast that it has lost for each unit of `ColourTable.fineness`
    fade_information: np.ndarray

    @classmethod
    def of(cls, view: View, w: np.ndarray, ambient: Ambient, model_sigma: float, free: bool = False) -> "Linearisation":
        """Render w and linearise each pixel's error. `model_sigma` is the colour error beyond the sensor's noise.

        `free` frees the share and the fade under any patterns, to measure those instead of the depth.
        """
        maps, lens = np.zeros((7, *w.shape), np.float32), view.lens
        blur = (lens.continue_surface(w), lens.gain, lens.taps) if lens else (w, np.ones_like(w), _NO_BLUR)
        inputs = _pack_inputs(view, ambient, model_sigma, free)
        parallel_for(_linearise, len(w), *inputs, blur, w, float32(view.binning), maps)
        return cls(*maps)


def continue_surfaces(view: View, coarse_w: np.ndarray, gradient: np.ndarray, ambient: Ambient) -> np.ndarray:
    """Upsample w: each pixel continues whichever of the nearby coarse surfaces fits its colour best."""
    w = np.full(view.observations.signal.shape, np.nan, np.float32)
    parallel_for(_continue, len(w), *_pack_inputs(view, ambient, 0.01), coarse_w, gradient, w)
    return w


def choose_freedom(view: View, free: bool = False) -> tuple:
    """Return the prior variances of a pixel's gain and of its share and fade, and the sigma of an edge's place."""
    stepped = view.table.phase_stepped
    gain, share = (float32(_FREE if freed else _FIXED) for freed in (stepped, stepped or free))
    return gain, share, float32(0 if stepped else _EDGE_SIGMA)


def _pack_inputs(view: View, ambient: Ambient, model_sigma: float, free: bool = False) -> tuple:
    table, seen, freedom = view.table, view.observations, choose_freedom(view, free)
    return (
        (table.values, table.known, table.knot_from_w, view.lines),
        (ambient.share, ambient.tint, ambient.gains, ambient.model_sigma, ambient.share_sigma, table.mean),
        (seen.colour, seen.precision, seen.gain_variance, float32(model_sigma**2), table.fineness, freedom),
    )


@portable
def form_columns(
    direct: Any,
    slope: Any,
    grey: Any,
    gain: Any,
    fineness: Any,
    contrast: Any,
    tint: Any,
    observed: Any,
    precision: Any,
    model_variance: Any,
    edge_sigma: float,
) -> tuple:
    """Return a colour's weight, and then its entries in the five columns."""
    stripe, rate = direct - grey, gain * contrast * slope
    level = gain * (grey + contrast * stripe + tint)
    weight = precision / (float32(1) + precision * (model_variance + (edge_sigma * rate) ** 2))
    return weight, level, -stripe, -stripe * fineness, rate, observed - level


@inlined
def _compare(
    light: tuple, seen: tuple, y: int, x: int, rendered: np.ndarray, columns: np.ndarray, gram: np.ndarray
) -> None:
    """Fill `gram` for one pixel, and eliminate its own unknowns. `rendered` is the direct colour, then its slope."""
    share, tint, gains, model_sigma, share_sigma, grey = light
    observed, precision, gain_variance, model_variance, fineness, freedom = seen
    channels, contrast = uint64(len(gains)), float32(1) - share[y, x]
    model_variance += model_sigma[y, x] ** 2
    for k in range(channels):
        weight, level, by_share, by_fade, by_depth, residual = form_columns(
            rendered[k],
            rendered[channels + k],
            grey[k],
            gains[k],
            fineness[k],
            contrast,
            tint[y, x, k],
            observed[y, x, k],
            precision[y, x, k],
            model_variance,
            freedom[2],
        )
        root = np.sqrt(weight)
        columns[_GAIN, k], columns[_SHARE, k], columns[_FADE, k] = root * level, root * by_share, root * by_fade
        columns[_DEPTH, k], columns[_RESIDUAL, k] = root * by_depth, root * residual
    for i in range(_COLUMNS):
        for j in range(i, _COLUMNS):
            total = float32(0)
            for k in range(uint64(columns.shape[1])):
                total += columns[i, k] * columns[j, k]
            gram[i, j] = total
    gram[_GAIN, _GAIN] += float32(1) / (gain_variance[y, x] + freedom[0])
    gram[_SHARE, _SHARE] += float32(1) / (share_sigma[y, x] ** 2 + freedom[1])
    gram[_FADE, _FADE] += float32(1) / freedom[1]
    for pivot in range(_DEPTH):
        for i in range(pivot + 1, _COLUMNS):
            factor = gram[pivot, i] / gram[pivot, pivot]
            for j in range(i, _COLUMNS):
                gram[i, j] -= factor * gram[pivot, j]
    gram[_DEPTH, _DEPTH] = max(gram[_DEPTH, _DEPTH], float32(0))


@inlined
def _back_substitute(gram: np.ndarray, unknown: int, step: float, fade: float, share: float) -> float:
    """Back-substitute for one of the pixel's own unknowns, given the later ones."""
    known = gram[unknown, _DEPTH] * step + gram[unknown, _FADE] * fade + gram[unknown, _SHARE] * share
    return (gram[unknown, _RESIDUAL] - known) / gram[unknown, unknown]


@inlined
def _look_up_row(field: tuple, w: np.ndarray, gain: np.ndarray, y: int, looked_up: np.ndarray, row: np.ndarray) -> None:
    """Look up one row. Each pixel gets its colour, its slope and flags for known and unknown, all times its gain."""
    values, known, knot_from_w, lines = field
    channels, zero = uint64(values.shape[3]), float32(0)
    for x in range(w.shape[1]):
        line = lines[y, x, 0], lines[y, x, 1], lines[y, x, 2], lines[y, x, 3]
        found = w[y, x] == w[y, x] and look_up(
            values, known, knot_from_w, line, w[y, x], looked_up[:1], looked_up[1:], 0
        )
        for k in range(channels):
            row[x, k] = gain[y, x] * looked_up[0, k] if found else zero
            row[x, channels + k] = gain[y, x] * looked_up[1, k] if found else zero
        row[x, -2], row[x, -1] = (gain[y, x], zero) if found else (zero, gain[y, x])


@kernel
def _linearise(
    start: int,
    stop: int,
    field: tuple,
    light: tuple,
    seen: tuple,
    blur: tuple,
    w: np.ndarray,
    reach: float,
    maps: np.ndarray,
) -> None:
    continued, gain, taps = blur
    (height, width), channels, radius, zero = w.shape, len(light[2]), len(taps) // 2, float32(0)
    rows = np.empty((len(taps), width, 2 * channels + 2), np.float32)
    down = np.empty((width, 2 * channels + 2), np.float32)
    looked_up, rendered = np.empty((2, channels), np.float32), np.empty(2 * channels + 2, np.float32)
    columns, gram = np.zeros((_COLUMNS, channels), np.float32), np.empty((_COLUMNS, _COLUMNS), np.float32)
    flat_rows, flat_down = rows.reshape(len(taps), -1), down.reshape(-1)
    for newest in range(start - radius, stop + radius):
        _look_up_row(field, continued, gain, min(max(newest, 0), height - 1), looked_up, rows[newest % len(taps)])
        y = newest - radius
        if y < start:
            continue
        flat_down[:] = 0
        for tap in range(len(taps)):
            source = flat_rows[(y + tap - radius) % len(taps)]
            for n in range(uint64(len(flat_down))):
                flat_down[n] += taps[tap] * source[n]
        for x in range(width):
            maps[0, y, x] = np.nan
            if w[y, x] != w[y, x]:
                continue
            rendered[:] = 0
            for tap in range(len(taps)):
                beside = uint64(min(max(x + tap - radius, 0), width - 1))
                for n in range(uint64(len(rendered))):
                    rendered[n] += taps[tap] * down[beside, n]
            total = rendered[-2]
            if not rendered[-1] < MAX_UNKNOWN * total:
                continue
            for n in range(uint64(len(rendered))):
                rendered[n] /= total
            _compare(light, seen, y, x, rendered, columns, gram)
            pull, curvature = gram[_DEPTH, _RESIDUAL], gram[_DEPTH, _DEPTH] + float32(DAMPING) / (reach * reach)
            limit = reach + float32(3) / np.sqrt(curvature)  # the colour is straight for only about a pixel
            step = min(max(pull / curvature, -limit), limit)
            misfit = max(gram[_RESIDUAL, _RESIDUAL] - step * (pull + pull - step * curvature), zero)
            fade = _back_substitute(gram, _FADE, step, zero, zero)
            share = _back_substitute(gram, _SHARE, step, fade, zero)
            contrast = (float32(1) - light[0][y, x]) * (
                float32(1) + _back_substitute(gram, _GAIN, step, fade, share)
            ) - share
            maps[0, y, x], maps[1, y, x], maps[2, y, x] = w[y, x] + step, curvature, misfit
            maps[3, y, x] = min((STUDENT_DOF + channels - 1) / (STUDENT_DOF + misfit), 1)
            maps[4, y, x], maps[5, y, x] = contrast, _back_substitute(gram, _FADE, zero, zero, zero)
            maps[6, y, x] = gram[_FADE, _FADE]


_NEIGHBOURS = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (0, 2), (0, -2), (2, 0), (-2, 0)])


@kernel
def _continue(
    start: int,
    stop: int,
    field: tuple,
    light: tuple,
    seen: tuple,
    coarse_w: np.ndarray,
    gradient: np.ndarray,
    w: np.ndarray,
) -> None:
    values, known, knot_from_w, lines = field
    rendered, scratch = np.empty((2, len(light[2])), np.float32), np.empty((_COLUMNS, len(light[2])), np.float32)
    (rows, columns), gram = coarse_w.shape, np.empty((_COLUMNS, _COLUMNS), np.float32)
    factor, guesses = len(w) // rows, np.empty(len(_NEIGHBOURS), np.float32)
    for y in range(start, stop):
        row, down = y // factor, float32((y + 0.5) / factor - 0.5)
        for column in range(columns):
            for x in range(column * factor, (column + 1) * factor):
                count, across = 0, float32((x + 0.5) / factor - 0.5)
                for n in range(len(_NEIGHBOURS)):
                    if n == 5 and not count:
                        break
                    j = min(max(row + _NEIGHBOURS[n, 0], 0), rows - 1)
                    i = min(max(column + _NEIGHBOURS[n, 1], 0), columns - 1)
                    guess = (
                        coarse_w[j, i]
                        + gradient[j, i, 0] * (across - float32(i))
                        + gradient[j, i, 1] * (down - float32(j))
                    )
                    if guess == guess and not (count and abs(guess - guesses[0]) < 1.5):
                        guesses[count] = guess
                        count += 1
                if count:
                    w[y, x] = guesses[0]
                best, line = float32(np.inf), (lines[y, x, 0], lines[y, x, 1], lines[y, x, 2], lines[y, x, 3])
                for n in range(count if count > 1 else 0):
                    if not look_up(values, known, knot_from_w, line, guesses[n], rendered[:1], rendered[1:], 0):
                        continue
                    _compare(light, seen, y, x, rendered.reshape(-1), scratch, gram)
                    explained = gram[_DEPTH, _RESIDUAL] ** 2 / (gram[_DEPTH, _DEPTH] + float32(2))
                    cost = gram[_RESIDUAL, _RESIDUAL] - explained + float32(3 if n else 0)
                    if cost < best:
                        best, w[y, x] = cost, guesses[n]
