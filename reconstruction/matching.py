"""The search: score every depth along every ray, then let neighbours agree semi-globally.

The search runs well past both ends of the volume, so that a lit wall can find its own depth instead of a false one.
"""

import numpy as np
from numba import float32, int16, uint8, uint32, uint64

from reconstruction.threads import kernel, spread
from reconstruction.view import View

_MOST_OUTSIDE = 384  # depths searched outside the volume
_MODEL_ERROR = 0.025  # of a colour, beyond the sensor's noise
_AMBIENT_SPREAD, _MOST_AMBIENT = 0.12, 0.6  # share of a pixel's light that is indirect
_COST_PER_SIGMA, _MOST_COST, _UNKNOWN_COST = 10, 80, 28
_UNKNOWN = 1 << 20
_SLOPE_PENALTIES, _JUMP_PENALTY = (8, 22, 44), 200
_SAME_SURFACE = 7  # steps
_OUTSIDE_COST = 1  # patterns need be unique only within the volume, so a tie goes to the inside
_PAD = len(_SLOPE_PENALTIES)


def search_depths(view: View) -> np.ndarray:
    near, far = view.table.light_rays.w_range
    front = np.arange(-_MOST_OUTSIDE // 4, 0) * view.binning + near
    behind = np.arange(near, far + _MOST_OUTSIDE * 3 // 4 * view.binning, view.binning)
    w = np.float32(np.r_[front, behind])
    middle = view.rays[view.rays.shape[0] // 2, view.rays.shape[1] // 2]
    with np.errstate(divide="ignore"):
        return w[view.table.light_rays.depth_mm(middle, w) > 0]  # not behind the camera, nor past infinity


def match(view: View, lit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best w of each lit pixel (NaN elsewhere), and its lead over any other surface, from 0 to 1."""
    depths, table = search_depths(view), view.table
    slot = np.where(lit, np.cumsum(lit).reshape(lit.shape) - 1, -1).astype(np.int32)
    readings = view.readings
    colour, precision = readings.colour[lit], readings.precision[lit]
    precision /= 1 + precision * (_MODEL_ERROR**2 + readings.gain_variance[lit][:, None] * colour**2)
    scale, offset = table.knot_from_w
    knots = np.uint32(np.clip(np.rint(depths * scale + offset), 0, len(table.values) - 1) * table.known.size)
    planes = np.moveaxis(np.where(table.known[..., None], table.values, np.float32(np.nan)), -1, 0).copy()
    planes[:, :, [0, -1]] = planes[:, :, :, [0, -1]] = np.nan  # rays that leave the table stop at its rim
    near, far = table.light_rays.w_range
    handicap = np.uint8(_OUTSIDE_COST * ((depths < near) | (depths > far)))
    costs = np.empty((len(colour), len(depths)), np.uint8)
    arguments = planes.reshape(len(planes), -1), table.known.shape, table.mean, depths, knots, handicap
    spread(_score, len(colour), colour, precision, view.lines[lit], *arguments, costs)

    totals = np.zeros(costs.shape, np.int16)
    height, width = lit.shape
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        starts = [(0, x) for x in range(width)] if down else []
        starts += [(y, 0 if across > 0 else width - 1) for y in range(down, height)] if across else []
        spread(_aggregate, len(starts), np.array(starts), down, across, slot, costs, totals)
    best, ahead = np.empty((2, len(costs)), np.float32)
    spread(_choose, len(costs), totals, best, ahead)
    w, lead = np.full(lit.shape, np.nan, np.float32), np.zeros(lit.shape, np.float32)
    w[lit], lead[lit] = depths[0] + best * view.binning, np.minimum(ahead / (8 * _JUMP_PENALTY), 1)
    return w, lead


@kernel
def _score(
    start: int,
    stop: int,
    colour: np.ndarray,
    precision: np.ndarray,
    lines: np.ndarray,
    planes: np.ndarray,
    size: tuple,
    scattered: np.ndarray,
    depths: np.ndarray,
    knots: np.ndarray,
    handicap: np.ndarray,
    costs: np.ndarray,
) -> None:
    """The misfit after mixing in the best share of scattered light, in sigmas above that of the pixel's best depth."""
    count, channels = len(depths), len(planes)
    last_row, last_column, columns = float32(size[0] - 1), float32(size[1] - 1), uint32(size[1])
    texel, sigmas = np.empty(count, np.uint32), np.empty(count, np.int32)
    misfit, mixed = np.empty(count, np.float32), np.empty(count, np.float32)
    reach, looked_up = np.empty(count, np.float32), np.empty(count + 2, np.float32)
    unit = float32(_COST_PER_SIGMA / np.sqrt(max(channels / 3, 1)))
    for pixel in range(start, stop):
        u0, v0, du, dv = (
            lines[pixel, 0] + float32(0.5),
            lines[pixel, 1] + float32(0.5),
            lines[pixel, 2],
            lines[pixel, 3],
        )
        for n in range(count):
            u = min(max(u0 + depths[n] * du, float32(0)), last_column)
            v = min(max(v0 + depths[n] * dv, float32(0)), last_row)
            texel[n] = knots[n] + uint32(np.int32(v)) * columns + uint32(np.int32(u))
            misfit[n], mixed[n], reach[n] = 0, 0, _AMBIENT_SPREAD**-2
        for channel in range(channels):
            plane, seen = planes[channel], colour[pixel, channel]
            weight, grey = precision[pixel, channel], scattered[channel]
            for n in range(count):
                looked_up[n + 1] = plane[texel[n]]
            looked_up[0], looked_up[-1] = looked_up[1], looked_up[-2]
            for n in range(count):
                error, towards = seen - looked_up[n + 1], grey - looked_up[n + 1]
                # The surface lies anywhere within half a step, so a steep colour is a vague one.
                change = looked_up[n + 2] - looked_up[n]
                trust = weight / (float32(1) + weight * change * change * float32(1 / 48))
                misfit[n] += trust * error * error
                mixed[n] += trust * error * towards
                reach[n] += trust * towards * towards
        least = np.int32(_UNKNOWN)
        for n in range(count):
            share = min(max(mixed[n] / reach[n], float32(0)), float32(_MOST_AMBIENT))
            left = np.sqrt(abs(misfit[n] - share * (mixed[n] + mixed[n] - share * reach[n]))) * unit
            sigmas[n] = np.int32(left if left == left else float32(_UNKNOWN))
            least = min(least, sigmas[n])
        row = costs[pixel]
        for n in range(count):
            row[n] = uint8(_UNKNOWN_COST if sigmas[n] == _UNKNOWN else min(sigmas[n] - least, _MOST_COST) + handicap[n])


@kernel
def _aggregate(
    start: int,
    stop: int,
    starts: np.ndarray,
    down: int,
    across: int,
    slot: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add the cheapest path to every depth, along straight lines of pixels in both directions."""
    count = costs.shape[1]
    before, after = np.full(count + 2 * _PAD, 10_000, np.int16), np.full(count + 2 * _PAD, 10_000, np.int16)
    one, two, three = int16(_SLOPE_PENALTIES[0]), int16(_SLOPE_PENALTIES[1]), int16(_SLOPE_PENALTIES[2])
    for line in range(start, stop):
        y, x = starts[line]
        for sense in (1, -1):
            fresh, least = True, int16(0)
            while 0 <= y < slot.shape[0] and 0 <= x < slot.shape[1]:
                pixel = slot[y, x]
                y, x = y + sense * down, x + sense * across
                if pixel < 0:
                    fresh = True
                    continue
                if fresh:
                    before[_PAD:-_PAD], least, fresh = 0, int16(0), False
                cost, total, jump, lowest = costs[pixel], totals[pixel], int16(least + _JUMP_PENALTY), int16(10_000)
                for n in range(uint64(count)):
                    best = min(before[n + uint64(3)], jump)
                    best = min(best, int16(min(before[n + uint64(2)], before[n + uint64(4)]) + one))
                    best = min(best, int16(min(before[n + uint64(1)], before[n + uint64(5)]) + two))
                    best = min(best, int16(min(before[n], before[n + uint64(6)]) + three))
                    best = int16(best - least + cost[n])
                    after[n + uint64(3)] = best
                    total[n] += best
                    lowest = min(lowest, best)
                before, after, least = after, before, lowest
            y, x = y - sense * down, x - sense * across


@kernel
def _choose(start: int, stop: int, totals: np.ndarray, best: np.ndarray, ahead: np.ndarray) -> None:
    count = totals.shape[1]
    for pixel in range(start, stop):
        total, lowest = totals[pixel], np.int32(2**30)
        for n in range(count):
            lowest = min(lowest, np.int32(np.int32(total[n]) << 16 | np.int32(n)))
        at = min(max(lowest & 0xFFFF, 1), count - 2)
        left, middle, right = total[at - 1], total[at], total[at + 1]
        best[pixel] = at + min(max((left - right) / (2 * max(max(left, right) - middle, 1)), -1), 1)
        total[max(at - _SAME_SURFACE, 0) : at + _SAME_SURFACE + 1] = 30_000
        rival = int16(30_000)
        for n in range(count):
            rival = min(rival, total[n])
        ahead[pixel] = rival - middle
