"""Under phase-stepped waves the search scores by correlation, which leaves each pixel's gain and offset free."""

import numpy as np
from numba import float32, uint8, uint64

from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.field.light_rays import texel_at
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.stereo.match_kernels import COST_PER_SIGMA, MAX_COST, UNKNOWN_COST
from nelu3d.threads import parallel_for

_MODEL_SIGMA = 0.15  # of a pixel's own stripes, since slopes and stray light change each wave's contrast differently
_MAX_TURN = 1.4  # radians by which the phase is tried to each side of a step


def correlate(view: View, lit: np.ndarray, depths: np.ndarray, cost_bias: np.ndarray) -> np.ndarray:
    """Return the costs (lit pixels, depths). The waves are too fine for these steps, so each tries nearby phases."""
    table, precision, stripes = view.table, view.observations.precision[lit], view.observations.colour[lit]
    wave, quadrature = np.empty((2, *table.middle.shape), np.float32)
    parallel_for(_normalise_stripes, len(stripes), stripes, precision, pieces_per_core=8)
    parallel_for(_normalise_waves, len(wave), table.middle, wave, quadrature, pieces_per_core=8)
    turn = min(0.6 * view.binning / view.radian_w, _MAX_TURN)
    costs = np.empty((len(stripes), len(depths)), np.uint8)
    field = wave, quadrature, table.known
    parallel_for(_correlate, len(costs), field, stripes, view.lines[lit], depths, float32(turn), cost_bias, costs)
    return costs


def _normalise_stripes(start: int, stop: int, every: np.ndarray, precisions: np.ndarray) -> None:
    precision = precisions[start:stop]
    stripes = _centre(every[start:stop], precision > 0)
    noise = 1 / np.maximum(precision.sum(1) / np.maximum(np.count_nonzero(precision, 1), 1), 1e-6)
    every[start:stop] = stripes / np.sqrt(noise + _MODEL_SIGMA**2 * np.square(stripes).mean(1))[:, None]


def _normalise_waves(start: int, stop: int, colours: np.ndarray, waves: np.ndarray, quadratures: np.ndarray) -> None:
    def overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.einsum("yxk,yxk->yx", one, other)[..., None]

    wave = colours[start:stop] - colours[start:stop].mean(2, keepdims=True)
    quadrature = np.gradient(wave, axis=1)
    waves[start:stop] = wave = wave / (np.sqrt(overlap(wave, wave)) + 1e-9)
    quadrature -= wave * overlap(wave, quadrature)
    quadratures[start:stop] = quadrature / (np.sqrt(overlap(quadrature, quadrature)) + 1e-9)


def _centre(colours: np.ndarray, usable: np.ndarray) -> np.ndarray:
    usable = usable.astype(np.float32)
    mean = (colours * usable).sum(-1, keepdims=True) / np.maximum(usable.sum(-1, keepdims=True), 1)
    return (colours - mean) * usable


@kernel
def _correlate(
    start: int,
    stop: int,
    field: tuple,
    stripes: np.ndarray,
    lines: np.ndarray,
    depths: np.ndarray,
    turn: float,
    cost_bias: np.ndarray,
    costs: np.ndarray,
) -> None:
    waves, quadratures, known = field
    rows, columns, channels = waves.shape
    explained, cosine, sine = np.empty(len(depths), np.float32), np.cos(turn), np.sin(turn)
    for pixel in range(start, stop):
        # Half a texel on, so that truncating finds the nearest.
        line = lines[pixel, 0] + float32(0.5), lines[pixel, 1] + float32(0.5), lines[pixel, 2], lines[pixel, 3]
        best = float32(0)
        for n in range(len(depths)):
            u, v = texel_at(line, depths[n])
            explained[n] = -1
            if not (0 <= u < columns and 0 <= v < rows and known[uint64(v), uint64(u)]):
                continue
            along = across = float32(0)
            for k in range(uint64(channels)):
                along += stripes[pixel, k] * waves[uint64(v), uint64(u), k]
                across += stripes[pixel, k] * quadratures[uint64(v), uint64(u), k]
            within = abs(across) * cosine < along * sine
            at_the_limit = max(along * cosine + abs(across) * sine, float32(0))
            explained[n] = along * along + across * across if within else at_the_limit * at_the_limit
            best = max(best, explained[n])
        for n in range(len(depths)):
            cost = min(float32(COST_PER_SIGMA / 2) * np.sqrt(best - explained[n]), float32(MAX_COST))
            costs[pixel, n] = uint8(UNKNOWN_COST) if explained[n] < 0 else uint8(cost) + cost_bias[n]
