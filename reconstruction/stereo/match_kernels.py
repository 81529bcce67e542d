"""These kernels build the search's cost volume, aggregate it semi-globally, and choose each pixel's depth."""

from typing import NamedTuple

import numpy as np
from numba import float32, int16, uint8, uint32, uint64

from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.field.light_rays import texel_at
from nelu3d.threads import parallel_for

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))  # (down, across); each is walked both ways
AMBIENT_SIGMA, MAX_AMBIENT = 0.12, 0.6  # the prior and the bound on the share of seemingly direct light that is not
COST_PER_SIGMA, MAX_COST, UNKNOWN_COST = 10, 80, 28  # costs are bytes; the last is that of a depth off the field
_UNKNOWN = 1 << 20
SLOPE_PENALTIES, JUMP_PENALTY = (8, 22, 44), 200  # for a change of 1, 2 or 3 steps between neighbours, and of more
SAME_SURFACE = 7  # steps within which two depths are of one surface
_PAD = len(SLOPE_PENALTIES)


class Search(NamedTuple):
    """A search tries each of n pixels at m depths."""

    colour: np.ndarray  # (n, k)
    precision: np.ndarray  # (n, k)
    lost_contrast: np.ndarray  # (n,), a share of indirect light that costs nothing, since the photographs show it
    lines: np.ndarray  # (n, 4)
    planes: np.ndarray  # (k, knots * rows * columns), the table
    size: tuple  # (rows, columns)
    scattered: np.ndarray  # (k,)
    depths: np.ndarray  # (m,), as w
    knots: np.ndarray  # (m,), where each depth's knot starts in a plane
    cost_bias: np.ndarray  # (m,), added to each depth's cost


def score(search: Search) -> np.ndarray:
    costs = np.empty((len(search.colour), len(search.depths)), np.uint8)
    parallel_for(_score, len(costs), *search, costs)
    return costs


def aggregate(costs: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """Sum the costs along semi-global paths. `slot` maps each pixel to its row in `costs`, or to -1."""
    totals, (height, width) = np.zeros(costs.shape, np.int16), slot.shape
    for down, across in DIRECTIONS:
        starts = [(0, x) for x in range(width)] if down else []
        starts += [(y, 0 if across > 0 else width - 1) for y in range(down, height)] if across else []
        parallel_for(_aggregate, len(starts), np.array(starts), down, across, slot, costs, totals)
    return totals


def choose(totals: np.ndarray) -> np.ndarray:
    """Return, as (2, n), the best depth's fractional index and its margin over any other surface."""
    chosen = np.empty((2, len(totals)), np.float32)
    parallel_for(_choose, len(totals), totals, *chosen)
    return chosen


@kernel
def _score(
    start: int,
    stop: int,
    colour: np.ndarray,
    precision: np.ndarray,
    lost_contrast: np.ndarray,
    lines: np.ndarray,
    planes: np.ndarray,
    size: tuple,
    scattered: np.ndarray,
    depths: np.ndarray,
    knots: np.ndarray,
    cost_bias: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Score the misfit after mixing in the best share of scattered light, in sigmas above the pixel's best depth."""
    count, channels = len(depths), len(planes)
    last_row, last_column, columns = float32(size[0] - 1), float32(size[1] - 1), uint32(size[1])
    texel, sigmas = np.empty(count, np.uint32), np.empty(count, np.int32)
    misfit, mixed = np.empty(count, np.float32), np.empty(count, np.float32)
    reach, looked_up = np.empty(count, np.float32), np.empty(count + 2, np.float32)
    unit = float32(COST_PER_SIGMA / np.sqrt(max(channels / 3, 1)))
    for pixel in range(start, stop):
        # Half a texel on, so that truncating finds the nearest.
        line = lines[pixel, 0] + float32(0.5), lines[pixel, 1] + float32(0.5), lines[pixel, 2], lines[pixel, 3]
        for n in range(count):
            u, v = texel_at(line, depths[n])
            # Written so that even a NaN stays inside the table.
            u = min(u, last_column) if u > 0 else float32(0)
            v = min(v, last_row) if v > 0 else float32(0)
            texel[n] = knots[n] + uint32(np.int32(v)) * columns + uint32(np.int32(u))
            misfit[n], mixed[n], reach[n] = 0, 0, 1e-3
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
                widened = weight / (float32(1) + weight * change * change * float32(1 / 48))
                misfit[n] += widened * error * error
                mixed[n] += widened * error * towards
                reach[n] += widened * towards * towards
        min_cost, free, stiffness = np.int32(_UNKNOWN), lost_contrast[pixel], float32(AMBIENT_SIGMA**-2)
        max_share = free + float32(MAX_AMBIENT) * (float32(1) - free)
        for n in range(count):
            share = min(mixed[n] / reach[n], (mixed[n] + free * stiffness) / (reach[n] + stiffness))
            share = min(max(share, float32(0)), max_share)
            prior_cost = stiffness * max(share - free, float32(0)) ** 2
            left = np.sqrt(abs(misfit[n] - share * (mixed[n] + mixed[n] - share * reach[n]) + prior_cost)) * unit
            sigmas[n] = np.int32(left if left == left else float32(_UNKNOWN))
            min_cost = min(min_cost, sigmas[n])
        row = costs[pixel]
        for n in range(count):
            row[n] = uint8(
                UNKNOWN_COST if sigmas[n] == _UNKNOWN else min(sigmas[n] - min_cost, MAX_COST) + cost_bias[n]
            )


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
    one, two, three = int16(SLOPE_PENALTIES[0]), int16(SLOPE_PENALTIES[1]), int16(SLOPE_PENALTIES[2])
    for line in range(start, stop):
        y, x = starts[line]
        for sense in (1, -1):
            fresh, min_cost = True, int16(0)
            while 0 <= y < slot.shape[0] and 0 <= x < slot.shape[1]:
                pixel = slot[y, x]
                y, x = y + sense * down, x + sense * across
                if pixel < 0:
                    fresh = True
                    continue
                if fresh:
                    before[_PAD:-_PAD], min_cost, fresh = 0, int16(0), False
                cost, total, jump, lowest = costs[pixel], totals[pixel], int16(min_cost + JUMP_PENALTY), int16(10_000)
                for n in range(uint64(count)):
                    best = min(before[n + uint64(3)], jump)
                    best = min(best, int16(min(before[n + uint64(2)], before[n + uint64(4)]) + one))
                    best = min(best, int16(min(before[n + uint64(1)], before[n + uint64(5)]) + two))
                    best = min(best, int16(min(before[n], before[n + uint64(6)]) + three))
                    best = int16(best - min_cost + cost[n])
                    after[n + uint64(3)] = best
                    total[n] += best
                    lowest = min(lowest, best)
                before, after, min_cost = after, before, lowest
            y, x = y - sense * down, x - sense * across


@kernel
def _choose(start: int, stop: int, totals: np.ndarray, best: np.ndarray, margin: np.ndarray) -> None:
    count = totals.shape[1]
    for pixel in range(start, stop):
        total, lowest = totals[pixel], np.int32(2**30)
        for n in range(count):
            lowest = min(lowest, np.int32(np.int32(total[n]) << 16 | np.int32(n)))
        at = min(max(int(lowest) & 0xFFFF, 1), count - 2)
        left, middle, right = total[at - 1], total[at], total[at + 1]
        best[pixel] = at + min(max((left - right) / (2 * max(max(left, right) - middle, 1)), -1), 1)
        rival = int16(30_000)
        for rivals in (total[: max(at - SAME_SURFACE, 0)], total[at + SAME_SURFACE + 1 :]):
            for n in range(len(rivals)):
                rival = min(rival, rivals[n])
        margin[pixel] = rival - middle
