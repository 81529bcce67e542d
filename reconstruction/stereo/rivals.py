"""Rivals to a match that the search cannot weigh: those of other pixels, and those in light that is unknown."""

import numpy as np

from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.observations.view import View

_RAY_WIDTH = 2.0  # binned pixels
_PERIODS = 1.25
_APART = 6.0  # steps of the search


def outbid(view: View, w: np.ndarray, cost: np.ndarray, margin: float) -> np.ndarray:
    """Where another surface claims the same light at a cost that is lower by the margin. NaN claims nothing.

    A ray of the projector lights one point only. That gives away a mirror image, and a match that is a period off.
    """
    present = np.isfinite(w) & np.isfinite(cost)
    if not present.any():
        return present
    places = []
    for axis, texel in enumerate(view.texels(w)):
        width = _RAY_WIDTH * np.linalg.norm(view.texel_steps[axis]) + 1e-6
        places.append(((texel[present] - texel[present].min()) / width).astype(np.intp))
    ray, claims, costs = places[1] * (places[0].max() + 1) + places[0], w[present], cost[present]
    order = np.lexsort((costs, ray))
    first = np.diff(ray[order], prepend=-1) > 0
    best = np.empty_like(order)
    best[order] = order[first][np.cumsum(first) - 1]
    lost = np.zeros(w.shape, np.float32)
    lost[present] = (np.abs(claims - claims[best]) > _APART * view.binning) & (costs > costs[best] + margin)
    return present & (local_mean(lost, present, 3) > 0.6)


def beside_the_unknown(view: View, w: np.ndarray) -> np.ndarray:
    """Where the next period of the finest pattern lies off the field, so that a better match there would go unseen."""
    table = view.table
    period_texels = 2 * np.pi * np.sqrt(table.variances / table.squared_slopes)[table.squared_slopes.argmax()]
    lines = view.lines.reshape(-1, 4)
    reach = np.float32(_PERIODS * period_texels) / lines[:, 2]
    nearer, further = (table.sample(lines, w.ravel() + sense * reach)[2] for sense in (-1, 1))
    return ~(nearer & further).reshape(w.shape)
