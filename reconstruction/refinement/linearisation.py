"""Each pixel's colour as a linear function of its own depth, near a given surface."""

from dataclasses import dataclass

import numpy as np
from numba import float32

from nelu3d.reconstruction.compute.threads import inlined, kernel, parallel_for
from nelu3d.reconstruction.field.colour_table import look_up
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.observations.view import View

_TAIL = 6.0  # degrees of freedom of the Student distribution that the misfits are taken to follow
_EDGE_SIGMA = 0.05  # pixels by which the field may misplace a sharp edge


@dataclass(frozen=True, eq=False)
class Linearisation:
    w: np.ndarray  # one Gauss-Newton step from the surface; NaN where the light is unknown
    information: np.ndarray  # 1 / variance of w
    misfit: np.ndarray  # squared sigmas that no change of depth removes
    robust_weight: np.ndarray  # 0 to 1, falling with the misfit

    @classmethod
    def of(cls, view: View, w: np.ndarray, ambient: Ambient, model_sigma: float) -> "Linearisation":
        """`model_sigma` is what the model may be off by, beyond the sensor's noise."""
        maps = np.zeros((4, *w.shape), np.float32)
        parallel_for(_linearise, len(w), *_inputs(view, ambient, model_sigma), w, float32(view.binning), *maps)
        return cls(*maps)


def continue_surfaces(view: View, coarse_w: np.ndarray, gradient: np.ndarray, ambient: Ambient) -> np.ndarray:
    """w at full resolution: each pixel continues whichever of the nearby coarse surfaces suits it best."""
    w = np.full(view.observations.signal.shape, np.nan, np.float32)
    parallel_for(_continue, len(w), *_inputs(view, ambient, 0.01), coarse_w, gradient, w)
    return w


def _inputs(view: View, ambient: Ambient, model_sigma: float) -> tuple:
    table, observations = view.table, view.observations
    return (
        (table.values, table.known, table.knot_from_w, view.lines),
        (ambient.share, ambient.added, ambient.gains, ambient.model_sigma, ambient.share_sigma, table.mean),
        (observations.colour, observations.precision, observations.gain_variance, float32(model_sigma**2)),
    )


@inlined
def _compare(
    field: tuple, light: tuple, seen: tuple, y: int, x: int, w: float, colour: np.ndarray, jacobian: np.ndarray
) -> tuple:
    """Weighted products (rr, rs, ss) of residual and Jacobian, with the pixel's gain and ambient share eliminated."""
    values, known, knot_from_w, lines = field
    share, added, gains, model_sigma, share_sigma, grey = light
    observed, precision, gain_variance, model_variance = seen
    line = lines[y, x, 0], lines[y, x, 1], lines[y, x, 2], lines[y, x, 3]
    if not look_up(values, known, knot_from_w, line, w, colour, jacobian, 0):
        return float32(np.nan), float32(0), float32(0)
    contrast = float32(1) - share[y, x]
    model_variance += model_sigma[y, x] ** 2
    rr = rs = ss = rg = sg = ra = sa = ga = float32(0)
    aa = float32(1) / (share_sigma[y, x] ** 2 + float32(1e-9))
    gg = float32(1) / (gain_variance[y, x] + float32(1e-9))
    for j in range(len(gains)):
        level = gains[j] * (contrast * colour[0, j] + added[y, x, j])
        residual, rate = observed[y, x, j] - level, gains[j] * contrast * jacobian[0, j]
        extra = model_variance + (float32(_EDGE_SIGMA) * rate) ** 2
        weight = precision[y, x, j] / (float32(1) + precision[y, x, j] * extra)
        rr += weight * residual * residual
        rs += weight * residual * rate
        ss += weight * rate * rate
        rg += weight * residual * level
        sg += weight * rate * level
        gg += weight * level * level
        towards = grey[j] - colour[0, j]
        ra += weight * residual * towards
        sa += weight * rate * towards
        ga += weight * level * towards
        aa += weight * towards * towards
    ra, sa, aa = ra - rg * ga / gg, sa - sg * ga / gg, aa - ga * ga / gg
    rr, rs, ss = rr - rg * rg / gg - ra * ra / aa, rs - rg * sg / gg - ra * sa / aa, ss - sg * sg / gg - sa * sa / aa
    return rr, rs, max(ss, float32(0))


@kernel
def _linearise(
    start: int,
    stop: int,
    field: tuple,
    light: tuple,
    seen: tuple,
    w: np.ndarray,
    reach: float,
    wanted: np.ndarray,
    information: np.ndarray,
    misfit: np.ndarray,
    robust_weight: np.ndarray,
) -> None:
    channels = len(light[2])
    colour, jacobian = np.empty((1, channels), np.float32), np.empty((1, channels), np.float32)
    for y in range(start, stop):
        for x in range(w.shape[1]):
            wanted[y, x] = np.nan
            if w[y, x] != w[y, x]:
                continue
            rr, rs, ss = _compare(field, light, seen, y, x, w[y, x], colour, jacobian)
            if rr == rr:
                curvature = ss + float32(0.02) / (reach * reach)
                limit = reach + float32(3) / np.sqrt(curvature)  # the colour is straight for only about a pixel
                step = min(max(rs / curvature, -limit), limit)
                wanted[y, x], information[y, x] = w[y, x] + step, curvature
                misfit[y, x] = max(rr - step * (rs + rs - step * curvature), float32(0))
                robust_weight[y, x] = min((_TAIL + channels - 1) / (_TAIL + misfit[y, x]), 1)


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
    colour, jacobian = np.empty((1, len(light[2])), np.float32), np.empty((1, len(light[2])), np.float32)
    rows, columns = coarse_w.shape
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
                best = float32(np.inf)
                for n in range(count if count > 1 else 0):
                    rr, rs, ss = _compare(field, light, seen, y, x, guesses[n], colour, jacobian)
                    cost = rr - rs * rs / (ss + float32(2)) + float32(3 if n else 0)
                    if cost < best:
                        best, w[y, x] = cost, guesses[n]
