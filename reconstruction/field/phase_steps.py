"""Recognising phase-stepped waves, under which each pixel can measure its own gain and offset."""

import numpy as np

_MIN_CHANNELS = 8
_MAX_BAND = 2.5  # the highest frequency over the lowest
_MAX_RIPPLE = 0.12  # of the channels' mean, over that of one channel


def are_phase_stepped(colours: np.ndarray, steps: np.ndarray) -> bool:
    """Whether they are waves of like frequency that add up to an even light.

    `colours` (n, k) are samples of the light, and `steps` their changes over one short distance.
    """
    if colours.shape[1] < _MIN_CHANNELS or len(colours) < colours.shape[1]:
        return False
    variances = colours.var(0) + 1e-12
    frequencies = np.sqrt(np.square(steps).mean(0) / variances)
    even = colours.mean(1).var() < _MAX_RIPPLE**2 * variances.mean()
    return bool(even and frequencies.max() < _MAX_BAND * frequencies.min())
