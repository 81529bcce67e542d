"""Light that reaches a pixel by other ways than straight from the projector, estimated from the scan itself.

A pixel shows gains * ((1 - share) * c + added), where c is the field's colour. Each pixel's depth is left free while
share and added are fitted, so an error in depth does not pass for ambient light.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import float32

from reconstruction.smooth_field import solve_smooth_field
from reconstruction.threads import kernel, spread
from reconstruction.view import View

_CELL = 3  # readings
_SAMPLED_COLOURS = 24_000
_DEPTH_FREEDOM = 0.3  # in w, for each camera pixel of a reading's width
_GLOW_SIGMAS = (3.0,)  # readings
_FIRST_SHARE = 0.1
# How far each term may differ between cells: a least amount, and an amount for each unit of bounced light.
_SHARE_STEP, _ADDED_STEP = (0.003, 0.25), (0.0003, 0.02)
_ADDED_SPREAD = (0.01, 2.0)


@dataclass(frozen=True, eq=False)
class Ambient:
    share: np.ndarray  # (height, width)
    added: np.ndarray  # (height, width, k)
    gains: np.ndarray  # (k,), as the lamp flickers from frame to frame
    bounced: np.ndarray  # (height, width), the part of share that is not a glow from close by
    cells: np.ndarray  # (rows, columns, 1 + k), the share and offsets that were fitted cell by cell

    @classmethod
    def none(cls, view: View) -> "Ambient":
        height, width, channels = view.readings.colour.shape
        cells = np.zeros((-(-height // _CELL), -(-width // _CELL), 1 + channels), np.float32)
        zero = np.zeros((height, width), np.float32)
        return cls(zero, np.zeros_like(view.readings.colour), np.ones(channels, np.float32), zero, cells)

    def enlarged(self, part: tuple[slice, slice], factor: int) -> "Ambient":
        share, added, bounced = (enlarge(image[part], factor) for image in (self.share, self.added, self.bounced))
        return Ambient(share, added, self.gains, bounced, self.cells)


def enlarge(image: np.ndarray, factor: int, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    larger = cv2.resize(image, None, fx=factor, fy=factor, interpolation=interpolation)
    return larger.reshape(*larger.shape[:2], *image.shape[2:])


def fit_ambient(view: View, w: np.ndarray, trust: np.ndarray, previous: Ambient) -> Ambient:
    """`trust`, from 0 to 1, says how far each pixel's w can be believed."""
    height, width, channels = view.readings.colour.shape
    table, readings = view.table, view.readings
    direct, slope, known = table.sample(view.lines.reshape(-1, 4), w.ravel())
    direct, slope = direct.reshape(height, width, channels), slope.reshape(height, width, channels)
    slope *= np.float32(_DEPTH_FREEDOM * view.binning)
    trust = trust * known.reshape(w.shape)
    glows = _glows(direct, trust)
    shares, added, gains = _fit_overall(view, direct, slope, trust, glows, previous)
    added = sum(share * glow for share, glow in zip(shares[1:], glows, strict=True)) + added

    rows, columns, size = previous.cells.shape
    normal, target = np.zeros((rows, columns, size, size), np.float32), np.zeros((rows, columns, size), np.float32)
    left = readings.colour / gains - (1 - shares.sum()) * direct - added
    seen = readings.precision, readings.gain_variance, trust
    spread(_cell_equations, rows, direct, slope, left, seen, table.mean, previous.bounced, normal, target)
    bounced = np.abs(cv2.blur(previous.cells[..., 0], (3, 3)) + shares[0])[..., None]
    if not previous.cells.any():
        bounced[:] = _FIRST_SHARE
    is_share = np.arange(size) == 0
    step = np.where(is_share, *(least + more * bounced for least, more in (_SHARE_STEP, _ADDED_STEP)))
    pull = np.where(is_share, np.float32(1), (_ADDED_SPREAD[0] + _ADDED_SPREAD[1] * bounced) ** -2)
    near_data = cv2.dilate((normal[..., 1, 1] > 0).view(np.uint8), None)[..., None]
    cells = solve_smooth_field(normal, target, pull, np.where(near_data, step**2, np.float32(np.inf)), previous.cells)
    local = enlarge(cells, _CELL)[:height, :width]
    added += local[..., :1] * table.mean + local[..., 1:]
    return Ambient(shares.sum() + local[..., 0], added, gains, shares[0] + local[..., 0], cells)


def _glows(direct: np.ndarray, trust: np.ndarray) -> list[np.ndarray]:
    """Light that spreads under the surface, or in the lens, is a blurred copy of the direct light."""
    weight = np.where(trust > 0, trust + np.float32(0.05), 0)
    weighted = direct * weight[..., None]
    return [
        cv2.GaussianBlur(weighted, (0, 0), sigma).reshape(direct.shape)
        / (cv2.GaussianBlur(weight, (0, 0), sigma)[..., None] + np.float32(1e-6))
        for sigma in _GLOW_SIGMAS
    ]


def _fit_overall(
    view: View, direct: np.ndarray, slope: np.ndarray, trust: np.ndarray, glows: list[np.ndarray], previous: Ambient
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the whole picture has in common: the shares of even light and of each glow, what is added, the gains."""
    channels, mean, readings = direct.shape[2], view.table.mean, view.readings
    rows, columns = np.nonzero(trust > 0.05)
    stride = len(rows) * channels // _SAMPLED_COLOURS + 1
    at = rows[::stride], columns[::stride]
    colour, cells = direct[at], previous.cells[at[0] // _CELL, at[1] // _CELL]
    left = readings.colour[at] - colour - cells[:, :1] * (mean - colour) - cells[:, 1:]
    mixed = np.stack([mean - colour, *(glow[at] - colour for glow in glows)], -1)
    each = np.broadcast_to(np.eye(channels, dtype=np.float32), (len(colour), channels, channels))
    root = np.sqrt(readings.precision[at] * trust[at][:, None])[..., None]
    design = np.concatenate([mixed, each, each * colour[..., None], left[..., None]], -1) * root
    free = np.stack([colour * np.sqrt(readings.gain_variance[at])[:, None], slope[at]], -1) * root
    crossed = free.transpose(0, 2, 1) @ design
    explained = np.linalg.solve(free.transpose(0, 2, 1) @ free + np.eye(2, dtype=np.float32), crossed)
    design, crossed, explained = (
        part.reshape(-1, design.shape[-1]).astype(float) for part in (design, crossed, explained)
    )
    normal = design.T @ design - crossed.T @ explained
    # Far tighter than what is plausible, since the samples' errors are far from independent.
    prior = np.r_[[0.005] * mixed.shape[-1], [0.001] * 2 * channels]
    fitted = np.linalg.solve(normal[:-1, :-1] + np.diag(prior**-2), normal[:-1, -1]).astype(np.float32)
    shares, offsets, gains = np.split(fitted, [mixed.shape[-1], -channels])
    return shares, shares[0] * mean + offsets, 1 + gains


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
