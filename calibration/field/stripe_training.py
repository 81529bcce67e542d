"""Training the stripes' profile and their MLP by turns.

The warp can exceed a stripe's width, so it is first learnt in a narrow band across the stripes, which then widens.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numba import float32, uint64

from nelu3d.calibration.field.mlp_training import Cells, improve_mlp, untrained_mlp, weight_sigmas
from nelu3d.calibration.field.ray_equations import Precisions, RayEquations, choose_precisions
from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.field.stripes import CONTROLS, TERMS, VARIATIONS, Stripes, evaluate, row_controls
from nelu3d.threads import parallel_for

_CELLS = 48  # along each side
_BANDS = (0.02, 0.03, 0.04, 0.07, 0.12, 0.25, 0.5, 1.0, 1.0)  # half-widths, as shares of the field
_ROWS_READ = 60  # while the band widens
_OVERHANG = 0.1
_WARP_SIGMA = 0.05  # of the field's width
_CONTROL_SIGMAS = np.array([3.0, 3.0, 3.0, 0.5])  # for each variation
_STIFFNESSES = (3, 5, 7)
_ABOUT_AS_WELL = 1.1
_FREEDOMS = (0.0, 0.003, 0.05, 1.0)
# The controls whose freedom is chosen together: blur and contrast, and how those change with depth. The warp may not
# change with depth: light travels straight, and a few poses would bend it to suit their own errors.
_TERM, _VARIATION = np.divmod(np.arange(CONTROLS), VARIATIONS)
_GROUPS = (_TERM == 0) & (_VARIATION > 0), (_TERM > 0) & (_VARIATION > 0)


@dataclass(frozen=True, eq=False)
class StripeFit:
    stripes: Stripes
    sigmas: np.ndarray  # the freedom that validation gave the MLP's output weights
    precisions: Precisions | None  # and the profile's terms in w
    support: np.ndarray  # (length,), the weight behind each node of the profile


def train_stripes(training: RayEquations, validation: RayEquations) -> StripeFit:
    rows, columns, _, channels = training.moments.shape
    mean = training.mean_colour()
    profile = np.zeros((columns + 2 * int(_OVERHANG * columns + 4), TERMS, channels), np.float32)
    profile[:, 0] = mean
    stripes, sigmas = Stripes(profile, mean, untrained_mlp()), _warp_sigmas(columns, _STIFFNESSES[0])
    coverage = np.sqrt(training.weight[:, ::4]).sum(1)
    middle = int(np.argmax(cv2.GaussianBlur(coverage, (1, 0), sigmaX=0, sigmaY=rows / 10)))
    for band in _BANDS:
        reach = max(round(band * rows), 3)
        first, last = max(middle - reach, 0), min(middle + reach + 1, rows)
        read = np.arange(first, last, (last - first) // _ROWS_READ + 1)
        if stripes.profile is not profile:
            stripes = replace(stripes, mlp=improve_mlp(stripes.mlp, _sum_cells(stripes, training, read), sigmas))
        stripes = _update_profile(stripes, _profile_residuals(stripes, training, read))

    every = np.arange(rows)
    stripes = _update_profile(stripes, _profile_residuals(stripes, training, every))
    stripes, sigmas = _choose_stiffness(stripes, training, validation)
    seen, unseen = _sum_cells(stripes, training, every), _sum_cells(stripes, validation, every)
    for group in _GROUPS:
        options = [
            np.where(group, weight_sigmas(freedom * _CONTROL_SIGMAS[_VARIATION]), sigmas) for freedom in _FREEDOMS
        ]
        sigmas = max(options, key=lambda option: unseen.gain(improve_mlp(stripes.mlp, seen, option)))
    stripes = replace(stripes, mlp=improve_mlp(stripes.mlp, seen, sigmas, train_hidden=True))
    stripes = _update_profile(stripes, _profile_residuals(stripes, training, every))
    left = _profile_residuals(stripes, training, every)
    precisions = choose_precisions(left, _profile_residuals(stripes, validation, every))
    return StripeFit(_update_profile(stripes, left, precisions), sigmas, precisions, left.weight)


def _warp_sigmas(columns: int, stiffness: float) -> np.ndarray:
    return weight_sigmas(np.eye(CONTROLS)[0] * _WARP_SIGMA * columns, stiffness)


def _choose_stiffness(stripes: Stripes, training: RayEquations, validation: RayEquations) -> tuple[Stripes, np.ndarray]:
    """Choose the stiffest warp that serves the unseen stops about as well as any.

    A supple one takes wrinkles in the paper for bends in the stripes, and carries them on past the boards' edges.
    """
    every, options = np.arange(len(training.gram)), []
    for stiffness in _STIFFNESSES:
        sigmas = _warp_sigmas(training.gram.shape[1], stiffness)
        stripes = replace(stripes, mlp=improve_mlp(stripes.mlp, _sum_cells(stripes, training, every), sigmas))
        stripes = _update_profile(stripes, _profile_residuals(stripes, training, every))
        options.append((_sum_cells(stripes, validation, every).shift(), stripes, sigmas))
    min_shift = min(option[0] for option in options)
    return next(option[1:] for option in options[::-1] if option[0] <= _ABOUT_AS_WELL * min_shift)


def retrain_stripes(fit: StripeFit, equations: RayEquations) -> StripeFit:
    """Train again on more stops, with the freedoms that validation chose."""
    every = np.arange(len(equations.gram))
    stripes = _update_profile(fit.stripes, _profile_residuals(fit.stripes, equations, every), fit.precisions)
    stripes = replace(stripes, mlp=improve_mlp(stripes.mlp, _sum_cells(stripes, equations, every), fit.sigmas, True))
    left = _profile_residuals(stripes, equations, every)
    return replace(fit, stripes=_update_profile(stripes, left, fit.precisions), support=left.weight)


def _update_profile(stripes: Stripes, left: RayEquations, precisions: Precisions | None = None) -> Stripes:
    in_w = min(precisions[1] if precisions else np.inf, 1e30)
    left.moments[:, 1:] -= np.float32(in_w) * stripes.profile[:, 1:]
    return replace(stripes, profile=stripes.profile + left.solve((1.0, in_w)))


def _profile_residuals(stripes: Stripes, equations: RayEquations, rows: np.ndarray) -> RayEquations:
    """Gather what the stripes leave unexplained in those rows at the profile's nodes."""
    left = RayEquations.empty((8, len(stripes.profile)), len(stripes.mean))
    starts = np.linspace(0, len(rows), 9).astype(int)
    parallel_for(
        _gather_profile, 8, rows, starts, *stripes.tables(), equations.gram, equations.moments, left.gram, left.moments
    )
    return RayEquations(left.gram.sum(0), left.moments.sum(0))


def _sum_cells(stripes: Stripes, equations: RayEquations, rows: np.ndarray) -> Cells:
    sums, places = np.zeros((_CELLS, _CELLS, CONTROLS, CONTROLS + 1), np.float32), np.zeros((_CELLS, _CELLS, 2))
    starts = np.searchsorted(rows * _CELLS // len(equations.gram), np.arange(_CELLS + 1))  # of each row of cells
    parallel_for(
        _gather_cells, _CELLS, rows, starts, *stripes.tables(), equations.gram, equations.moments, sums, places
    )
    filled = sums[..., 0, 0] > 0
    sums = sums[filled].astype(float)
    places = 2 * places[filled] / sums[:, :1, 0] / (np.array(equations.gram.shape[1::-1]) - 1) - 1
    return Cells(places, stripes.mlp(places), sums[..., :-1], sums[..., -1])


@inlined
def _residual(gram: np.ndarray, moments: np.ndarray, y: int, x: int, read: np.ndarray, left: np.ndarray) -> None:
    channels = uint64(left.shape[1])
    for i in range(TERMS):
        for k in range(channels):
            fitted = gram[y, x, i, 0] * read[k] + gram[y, x, i, 1] * read[channels + k]
            left[i, k] = moments[y, x, i, k] - fitted - gram[y, x, i, 2] * read[channels + channels + k]


@kernel
def _gather_profile(
    start: int,
    stop: int,
    rows: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    nodes: np.ndarray,
    gram: np.ndarray,
    moments: np.ndarray,
    node_gram: np.ndarray,
    node_moments: np.ndarray,
) -> None:
    flat, columns = table.reshape(len(table), -1), gram.shape[1]
    line, read, left = np.empty_like(nodes[0]), np.empty_like(flat[0]), np.empty_like(moments[0, 0])
    for part in range(start, stop):
        for y in rows[starts[part] : starts[part + 1]]:
            row_controls(nodes, y, len(gram), line)
            for x in range(columns):
                if gram[y, x, 0, 0] == 0:
                    continue
                at = evaluate(flat, line, x, columns, read)
                _residual(gram, moments, y, x, read, left)
                for node in range(int(at), int(at) + 2):
                    share = float32(1 - abs(at - node))
                    for i in range(TERMS):
                        for j in range(TERMS):
                            node_gram[part, node, i, j] += share * gram[y, x, i, j]
                        for k in range(uint64(left.shape[1])):
                            node_moments[part, node, i, k] += share * left[i, k]


@kernel
def _gather_cells(
    start: int,
    stop: int,
    rows: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    nodes: np.ndarray,
    gram: np.ndarray,
    moments: np.ndarray,
    sums: np.ndarray,
    places: np.ndarray,
) -> None:
    flat, columns, channels = table.reshape(len(table), -1), gram.shape[1], table.shape[2]
    line, read, left = np.empty_like(nodes[0]), np.empty_like(flat[0]), np.empty_like(moments[0, 0])
    variations = read[TERMS * channels :].reshape(VARIATIONS, channels)
    overlap = np.empty((VARIATIONS, VARIATIONS), np.float32)
    for row in range(start, stop):
        for y in rows[starts[row] : starts[row + 1]]:
            row_controls(nodes, y, len(gram), line)
            for x in range(columns):
                if gram[y, x, 0, 0] == 0:
                    continue
                evaluate(flat, line, x, columns, read)
                _residual(gram, moments, y, x, read, left)
                column = x * _CELLS // columns
                for a in range(VARIATIONS):
                    for b in range(VARIATIONS):
                        overlap[a, b] = 0
                        for k in range(uint64(channels)):
                            overlap[a, b] += variations[a, k] * variations[b, k]
                    for i in range(TERMS):
                        for k in range(uint64(channels)):
                            sums[row, column, i * VARIATIONS + a, CONTROLS] += left[i, k] * variations[a, k]
                        for j in range(TERMS):
                            for b in range(VARIATIONS):
                                sums[row, column, i * VARIATIONS + a, j * VARIATIONS + b] += (
                                    gram[y, x, i, j] * overlap[a, b]
                                )
                places[row, column, 0] += x * gram[y, x, 0, 0] * overlap[0, 0]
                places[row, column, 1] += y * gram[y, x, 0, 0] * overlap[0, 0]
