"""The narrowest zone that holds some points, as ISO 1101 defines form and orientation. It is a linear programme."""

import numpy as np
import scipy

_AT_A_TIME = 150  # points that are added on each side; only a few ever touch the zone
_SETTLED = 1e-6


def minimum_zone(tops: np.ndarray, bottoms: np.ndarray, jacobian: np.ndarray, centred: bool = False) -> float:
    """Return the least width of a zone that reaches up to each top and down to each bottom.

    The zone may move in the ways that `jacobian` (points, ways) has. A `centred` one lies evenly about height 0.
    """
    ways, strengths, _ = np.linalg.svd(jacobian, full_matrices=False)
    ways = ways[:, strengths > 1e-6 * strengths.max(initial=1e-3)] * np.sqrt(len(tops))
    if not centred:
        ways = np.column_stack([ways, np.ones(len(tops))])
    # Each row asks that height - ways @ move <= half. The bottoms are rows upside down.
    heights, rows = np.concatenate([tops, -bottoms]), np.vstack([ways, -ways])
    chosen = np.zeros(len(heights), bool)
    chosen[:: 1 + len(heights) // _AT_A_TIME] = True
    move, half = np.linalg.lstsq(ways, (tops + bottoms) / 2)[0], -np.inf
    cost, bounds = np.eye(len(move) + 1)[-1], [(None, None)] * len(move) + [(0, None)]
    while (outside := np.where(chosen, -np.inf, heights - rows @ move)).max() > half + _SETTLED or half < 0:
        chosen[np.argpartition(outside, -min(2 * _AT_A_TIME, len(outside)))[-2 * _AT_A_TIME :]] = True
        limits = -np.column_stack([rows[chosen], np.ones(chosen.sum())])
        found = scipy.optimize.linprog(cost, limits, -heights[chosen], bounds=bounds).x
        move, half = found[:-1], max(found[-1], 0)
    return 2 * float(half)
