"""The edges in the flash show whether the camera has moved, which the stripes alone may not.

A projector that moves takes only its picture's border and its shadows along. A camera that turns takes every edge.
"""

import logging

import cv2
import numpy as np

_REACH_PX = 24
_MIN_SHIFT_PX = 0.2  # to correct less than this as the projector's leaves no error that matters
_MIN_SLOPE = 0.04  # of log brightness for each pixel, on an edge
_MIN_MOVED = 50  # pixels
_MAX_STILL_SHARE = 0.03  # of the moved pixels; noise gives about this many

log = logging.getLogger(__name__)


def has_every_edge_moved(now: np.ndarray, then: np.ndarray) -> bool:
    """Compare two flash images of any brightness. Edges that only one of them shows, as an object's, do not count."""
    if min(then.shape) < 4 * _REACH_PX:
        return False
    after, before = map(_measure_slopes, (now, then))
    shift = _find_shift(after, before)
    if np.hypot(*shift) < _MIN_SHIFT_PX:
        return False
    shifted = cv2.warpAffine(before, np.c_[np.eye(2), shift], then.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    to_still, to_moved, apart = (
        cv2.blur(np.square(one - other).sum(-1), (3, 3))
        for one, other in ((after, before), (after, shifted), (shifted, before))
    )
    telling = (apart > (_MIN_SLOPE / 2) ** 2) & (np.square(after).sum(-1) > _MIN_SLOPE**2)
    still, moved = (np.count_nonzero(telling & (misfit < 0.1 * apart)) for misfit in (to_still, to_moved))
    log.info("Of the flash's edges, %d pixels are still and %d have moved by %s", still, moved, shift.round(1))
    return bool(moved > _MIN_MOVED and still < _MAX_STILL_SHARE * moved)


def _measure_slopes(flash: np.ndarray) -> np.ndarray:
    level = np.log(cv2.GaussianBlur(flash, (0, 0), 1) + np.float32(0.1 * np.percentile(flash[::4, ::4], 75) + 1e-12))
    return cv2.merge([cv2.Sobel(level, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))])


def _find_shift(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Return the shift, x and y, at which the edges match best."""
    scores = cv2.matchTemplate(after, before[_REACH_PX:-_REACH_PX, _REACH_PX:-_REACH_PX], cv2.TM_CCORR)
    row, column = np.array(np.unravel_index(scores[1:-1, 1:-1].argmax(), np.subtract(scores.shape, 2))) + 1
    lines = scores[row, column - 1 : column + 2], scores[row - 1 : row + 2, column]
    fractions = [(high - low) / max(2 * (2 * peak - low - high), 1e-9) for low, peak, high in lines]
    return np.array([column, row]) - _REACH_PX + np.clip(fractions, -0.5, 0.5)
