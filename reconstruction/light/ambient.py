"""Light that reaches a pixel by other ways than straight from the projector, estimated from the scan itself.

A pixel shows gains * ((1 - share) * c + added), where c is the field's colour. The fit has two parts: a few sources
whose amounts hold for the whole picture, and a smooth remainder that is fitted cell by cell. Both leave each pixel's
depth free, so an error in depth does not pass for ambient light.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from nelu3d.reconstruction.compute.threads import kernel, parallel_for
from nelu3d.reconstruction.light.smooth_field import solve_smooth_field
from nelu3d.reconstruction.observations.normalised import Window, with_added_variance
from nelu3d.reconstruction.observations.view import View, enlarge
from numba import float32

_CELL = 3  # readings
# The model's own error in a colour, which the fit would chase where a large or quiet camera leaves almost no noise.
_OVERALL_ERROR, _SLOPE_ERROR, _CELL_ERROR = 0.004, 0.15, 0.007
_SAMPLED_COLOURS = 36_000
_DEPTH_FREEDOM = 0.7  # in w, for each camera pixel of a reading's width
_GLOW_SIGMAS = (1.5, 4.0)  # readings
_SHARP_SLOPE = 0.1  # of colour, for each unit of w
_FIRST_SHARE = 0.1
# How far a term may stray: a least amount, and an amount for each unit of bounced light.
_SHARE_STEP, _ADDED_STEP, _ADDED_SPREAD = (0.003, 0.25), (0.0003, 0.012), (0.01, 2.0)
_EDGE_KEEPING = 0.3  # a step or an offset that the last fit showed may be larger in the next
# The colour error that is left, for each unit of bounced light and of offset.
_DOUBT_OF_BOUNCED, _DOUBT_OF_OFFSET = 0.1, 3.0
# Far tighter than what is plausible, since the sampled readings' errors are far from independent.
_AMOUNT_SPREAD, _FLICKER_SPREAD, _PEDESTAL_SPREAD = 0.005, 0.004, 0.03


class Source(NamedTuple):
    """Ambient light of a known pattern and an unknown amount."""

    share: np.ndarray  # (height, width), for an amount of 1
    colour: np.ndarray  # (height, width, k)
    spread: float = _AMOUNT_SPREAD  # of the amount


@dataclass(frozen=True, eq=False)
class Ambient:
    share: np.ndarray  # (height, width)
    added: np.ndarray  # (height, width, k)
    gains: np.ndarray  # (k,), as the lamp flickers from frame to frame
    bounced: np.ndarray  # (height, width), the part of share that is not a glow from close by
    doubt: np.ndarray  # (height, width), the colour error that may remain
    cells: np.ndarray  # (rows, columns, 1 + k), the remainder's share and offsets
    gamma_change: float = 0.0  # the share by which the exponent of the light's response has grown since the sweep
    pedestal: float = 0.0  # the counts that a missing black frame would have shown

    @classmethod
    def none(cls, view: View) -> "Ambient":
        height, width, channels = view.readings.colour.shape
        cells = np.zeros((-(-height // _CELL), -(-width // _CELL), 1 + channels), np.float32)
        zero = np.zeros((height, width), np.float32)
        return cls(zero, np.zeros_like(view.readings.colour), np.ones(channels, np.float32), zero, zero, cells)

    def enlarged(self, part: Window, factor: int) -> "Ambient":
        maps = self.share, self.added, self.bounced, self.doubt
        share, added, bounced, doubt = (enlarge(image[part], factor) for image in maps)
        return replace(self, share=share, added=added, bounced=bounced, doubt=doubt)


def fit_ambient(
    view: View, w: np.ndarray, trust: np.ndarray, sure: np.ndarray, previous: Ambient, bounce: Source | None = None
) -> Ambient:
    """`trust`, from 0 to 1, says how far each w can be believed. Only `sure` readings judge the whole picture."""
    table, readings, shape = view.table, view.readings, view.readings.colour.shape
    direct, slope, known = table.sample(view.lines.reshape(-1, 4), w.ravel())
    direct, slope = direct.reshape(shape), slope.reshape(shape)
    response = _response(direct, slope)
    slope *= np.float32(_DEPTH_FREEDOM * view.binning)
    trust, even = trust * known.reshape(w.shape), np.ones_like(w)
    distant = [Source(even, np.broadcast_to(table.mean, shape)), *([bounce] if bounce else [])]
    sources = [*distant, *_glows(direct, trust), Source(even, response)]
    typical = 0.0 if view.has_black else float((readings.signal * trust).sum() / (trust.sum() + 1e-6)) + 1e-6
    if typical:
        sources.insert(-1, _pedestal(view, typical))
    precision = with_added_variance(readings.precision, _OVERALL_ERROR**2 + (_SLOPE_ERROR * slope) ** 2)
    amounts, offsets, gains = _fit_overall(view, precision, direct, slope, trust * sure, sources, previous)
    shares = [amount * source.share for amount, source in zip(amounts, sources, strict=True)]
    added = np.broadcast_to(offsets, shape).copy()
    for part, source in zip(shares, sources, strict=True):
        added += part[..., None] * source.colour
    share, bounced = np.sum(shares, 0), np.sum(shares[: len(distant)], 0)

    rows, columns, size = previous.cells.shape
    normal, target = np.zeros((rows, columns, size, size), np.float32), np.zeros((rows, columns, size), np.float32)
    left = readings.colour / gains - (1 - share[..., None]) * direct - added
    cell_error = _CELL_ERROR if table.open_ended else 0  # the cells also mend the rougher field of plain coordinates
    seen = with_added_variance(readings.precision, cell_error**2), readings.gain_variance, trust
    parallel_for(_cell_equations, rows, direct, slope, left, seen, table.mean, previous.bounced, normal, target)
    cells = _fit_cells(normal, target, cv2.resize(bounced, (columns, rows)), previous.cells)
    squared_offset = np.einsum("yxk,yxk->yx", cells[..., 1:], cells[..., 1:]) / shape[2]
    local_share, local_added, squared_offset = (
        enlarge(part, _CELL)[: shape[0], : shape[1]]
        for part in (cells[..., 0].copy(), cells[..., :1] * table.mean + cells[..., 1:], squared_offset)
    )
    bounced += local_share
    doubt = np.sqrt((_DOUBT_OF_BOUNCED * bounced) ** 2 + _DOUBT_OF_OFFSET**2 * squared_offset)
    return Ambient(
        share + local_share,
        added + local_added,
        gains,
        bounced,
        doubt,
        cells,
        float(amounts[-1]),
        float(amounts[-2]) * typical,
    )


def _response(direct: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The colour under a larger gamma, to first order. The mid-tones of a sharp edge are blur, which gamma leaves."""
    return direct + direct * np.log(np.maximum(direct, 1e-3)) / (1 + (slope / _SHARP_SLOPE) ** 2)


def _pedestal(view: View, typical: float) -> Source:
    """With no black frame, the room's light and the sensor's black level are the same counts in every photograph."""
    share = typical / np.maximum(view.readings.signal, typical / 20)
    return Source(share, np.broadcast_to(np.float32(1), view.readings.colour.shape), _PEDESTAL_SPREAD)


def _glows(direct: np.ndarray, trust: np.ndarray) -> list[Source]:
    """Light that spreads under the surface, or in the lens, is a blurred copy of the direct light."""
    weight = np.where(trust > 0, trust + np.float32(0.05), 0)
    weighted, glows = direct * weight[..., None], []
    for sigma in _GLOW_SIGMAS:
        total = cv2.GaussianBlur(weight, (0, 0), sigma)[..., None] + np.float32(1e-6)
        glows.append(
            Source(np.ones_like(trust), cv2.GaussianBlur(weighted, (0, 0), sigma).reshape(direct.shape) / total)
        )
    return glows


def _fit_overall(
    view: View,
    precision: np.ndarray,
    direct: np.ndarray,
    slope: np.ndarray,
    trust: np.ndarray,
    sources: list[Source],
    previous: Ambient,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The amount of each source, and each channel's offset and gain."""
    channels, readings = direct.shape[2], view.readings
    rows, columns = np.nonzero(trust > 0.05)
    stride = len(rows) * channels // _SAMPLED_COLOURS + 1
    at = rows[::stride], columns[::stride]
    colour, cells = direct[at], previous.cells[at[0] // _CELL, at[1] // _CELL]
    left = readings.colour[at] - colour - cells[:, :1] * (view.table.mean - colour) - cells[:, 1:]
    mixed = np.stack([source.share[at][:, None] * (source.colour[at] - colour) for source in sources], -1)
    each = np.broadcast_to(np.eye(channels, dtype=np.float32), (len(colour), channels, channels))
    root = np.sqrt(precision[at] * trust[at][:, None])[..., None]
    design = np.concatenate([mixed, each, each * colour[..., None], left[..., None]], -1) * root
    flat = design.reshape(-1, design.shape[-1]).astype(float)
    by_gain, by_depth = colour * np.sqrt(readings.gain_variance[at])[:, None], slope[at]
    explained = _explained(design, by_gain * root[..., 0], by_depth * root[..., 0]).astype(float)
    normal = flat.T @ flat - explained.T @ explained
    spreads = np.array([source.spread for source in sources] + [_FLICKER_SPREAD] * 2 * channels)
    fitted = np.linalg.solve(normal[:-1, :-1] + np.diag(spreads**-2), normal[:-1, -1]).astype(np.float32)
    amounts, offsets, gains = np.split(fitted, [len(sources), -channels])
    return amounts, offsets, 1 + gains


def _explained(design: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The part of `design` (n, k, p) that two unknowns of each reading (n, k) take up, each with a unit prior."""
    a, b, c = (np.einsum("nk,nk->n", *pair)[:, None] for pair in ((first, first), (first, second), (second, second)))
    upright = (second - b / (a + 1) * first) / np.sqrt(np.maximum(c - b * b / (a + 1), 0) + 1)
    return (np.stack([first / np.sqrt(a + 1), upright], 1) @ design).reshape(-1, design.shape[2])


def _fit_cells(normal: np.ndarray, target: np.ndarray, overall: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """The more light has bounced, the more freely it may vary."""
    bounced = np.abs(cv2.blur(previous[..., 0], (3, 3)) + overall)[..., None]
    if not previous.any():
        bounced[:] = _FIRST_SHARE
    is_share = np.arange(previous.shape[2]) == 0
    share_step, added_step, added_spread = (a + b * bounced for a, b in (_SHARE_STEP, _ADDED_STEP, _ADDED_SPREAD))
    edges = _EDGE_KEEPING * cv2.morphologyEx(previous, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    step_variance = np.where(is_share, share_step, added_step) ** 2 + edges**2
    step_variance[cv2.dilate((normal[..., 1, 1] > 0).view(np.uint8), None) == 0] = np.inf
    pull = np.where(is_share, np.float32(1), (added_spread + 10 * _EDGE_KEEPING * np.abs(previous)) ** -2)
    return solve_smooth_field(normal, target, pull, step_variance, previous)


@kernel
def _cell_equations(
    start: int,
    stop: int,
    direct: np.ndarray,
    slope: np.ndarray,
    left: np.ndarray,
    seen: tuple,
    scattered: np.ndarray,
    bounced: np.ndarray,
    normal: np.ndarray,
    target: np.ndarray,
) -> None:
    """Normal equations for each cell's share and offsets, with each pixel's depth and gain eliminated."""
    precision, gain_variance, trust = seen
    height, width, channels = direct.shape
    # How the share, each offset and the residual overlap with a change of gain, and with a change of depth.
    by_gain, by_depth = np.empty(channels + 2, np.float32), np.empty(channels + 2, np.float32)
    for y in range(start * _CELL, min(stop * _CELL, height)):
        for x in range(width):
            row, column, belief = y // _CELL, x // _CELL, trust[y, x]
            if not belief > 0:
                continue
            gain_gain, gain_depth, depth_depth = (
                float32(1) / (gain_variance[y, x] + float32(1e-9)),
                float32(0),
                float32(1),
            )
            by_gain[0] = by_depth[0] = by_gain[-1] = by_depth[-1] = 0
            for j in range(channels):
                weight, towards, residual = precision[y, x, j], scattered[j] - direct[y, x, j], left[y, x, j]
                level = direct[y, x, j] + bounced[y, x] * towards
                by_gain[j + 1], by_depth[j + 1] = weight * level, weight * slope[y, x, j]
                gain_gain += by_gain[j + 1] * level
                gain_depth += by_gain[j + 1] * slope[y, x, j]
                depth_depth += by_depth[j + 1] * slope[y, x, j]
                by_gain[0] += by_gain[j + 1] * towards
                by_depth[0] += by_depth[j + 1] * towards
                by_gain[-1] += by_gain[j + 1] * residual
                by_depth[-1] += by_depth[j + 1] * residual
                weight *= belief
                normal[row, column, 0, 0] += weight * towards * towards
                normal[row, column, 0, j + 1] += weight * towards
                normal[row, column, j + 1, 0] += weight * towards
                normal[row, column, j + 1, j + 1] += weight
                target[row, column, 0] += weight * towards * residual
                target[row, column, j + 1] += weight * residual
            scale = belief / (gain_gain * depth_depth - gain_depth * gain_depth)
            for i in range(channels + 1):
                gain_part = scale * (depth_depth * by_gain[i] - gain_depth * by_depth[i])
                depth_part = scale * (gain_gain * by_depth[i] - gain_depth * by_gain[i])
                for j in range(channels + 1):
                    normal[row, column, i, j] -= gain_part * by_gain[j] + depth_part * by_depth[j]
                target[row, column, i] -= gain_part * by_gain[-1] + depth_part * by_depth[-1]
