"""Phase-shift and Gray-code recordings often have no white or black frame. Their patterns then stand in for those."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nelu3d.core.images import infer_clip_level

DERIVED = "white frame"  # among the facts of such a capture's rig
MIN_PATTERNS = 3
# Among this many patterns, each pixel is nearly white in one and nearly black in another. The count alone chooses the
# formula, so that a sweep and its scans always get the same one.
_MANY = 8


def derive_white_and_black(patterns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean of a wave's phase shifts is an even grey, whatever the gamma, and serves as a dim flash."""
    brightest = reduce(np.maximum, patterns)
    if len(patterns) >= _MANY:
        return brightest, reduce(np.minimum, patterns)
    mean = np.rint(reduce(np.add, map(np.float32, patterns)) / len(patterns)).astype(brightest.dtype)
    return np.where(brightest >= infer_clip_level(patterns), brightest, mean), None
