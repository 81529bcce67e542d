"""One table stands behind every sigma. Each term is the error that one cause would give, and has one factor here.

The factors come from scans whose true surface is known: the virtual rig's scenes, and path-traced metal and matt parts.
Some were fitted and the rest set by hand, so that about one error in twenty or fewer lies past two sigmas on those.
"""

from collections.abc import Mapping

import numpy as np

from nelu3d.reconstruction.image_formation.ambient import Ambient, Bounce
from nelu3d.reconstruction.observations.view import View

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
_MIN_DIRECT = 0.04  # the smallest share of direct light that an error is divided by


def sum_variances(terms: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.asarray(sum((np.float32(FACTORS[name]) * term) ** 2 for name, term in terms.items()), np.float32)


def fitted_light_terms(view: View, ambient: Ambient, bounce: Bounce | None) -> dict[str, np.ndarray]:
    """Return the errors in w that the fitted stray light may leave. `bounce` is None if it was not traced."""
    in_colour = {"offsets": ambient.offsets}
    if bounce and bounce.roughness:
        in_colour |= {"mirrored": ambient.stripes, "unseen": bounce.unseen * ambient.bounced.clip(0, 1)}
    elif bounce:
        in_colour["bounced"] = ambient.stripes
    else:
        in_colour["untraced"] = ambient.bounced.clip(0, 1) ** 2
    slope = view.colour_slope * (1 - ambient.share).clip(_MIN_DIRECT, 1)
    return {name: error / slope for name, error in in_colour.items()}
