"""The one table behind every sigma. Each term is the error that one cause would give, and this is its factor.

The factors come from scans whose true surface is known: the virtual rig's scenes, and path-traced metal and matt parts.
Some were fitted and the rest set by hand, so that about one error in twenty or fewer lies past two sigmas on those.
"""

from collections.abc import Mapping

import numpy as np

FACTORS = {
    "posterior": 0.73,  # of the optimisation, with the variance of its start
    "bend": 0.29,  # the lens rounds a crease, and mixes the two sides of an edge
    "misfit": 0.24,  # what no depth explains has its like along the direction of depth
    "fade": 4.0,  # mirrored light that still has stripes
    "corner": 0.2,  # light that a matt face has bounced, while it still has stripes
    "print": 0.05,  # the lens shifts the stripes towards the brighter side of a pixel, which is only mostly undone
    "jump": 2.3,  # a point may be held by the wrong surface
    "grazing": 1.0,  # the projector barely lights the point
    # The stray light that was fitted under a few patterns
    "offsets": 0.55,
    "bounced": 0.38,
    "mirrored": 0.32,
    "unseen": 0.35,
    "untraced": 0.024,
    # What a whole scan has alike
    "calibration": 1.0,
    "subsurface": 1.0,
    # Defects are too rare to sway a fit, so these are set to cover those that a quick scan smooths away.
    "unresolved": 2.4,  # neighbouring pixels lean one way, though not enough to be followed
    "noise": 0.1,  # of one pixel; relief that is so shallow leaves no trace
    "hidden": 0.19,  # the same again, under a few patterns
}


def variance_of(terms: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.asarray(sum((np.float32(FACTORS[name]) * term) ** 2 for name, term in terms.items()), np.float32)
