"""The errors that the fitted stray light may leave, in w, each up to its factor in `FACTORS`."""

import numpy as np

from nelu3d.reconstruction.light.ambient import Ambient, Bounce
from nelu3d.reconstruction.observations.view import View

_MIN_DIRECT = 0.04


def fitted_light_terms(view: View, ambient: Ambient, bounce: Bounce | None) -> dict[str, np.ndarray]:
    """Under a few patterns, on binned pixels. `bounce` is None if the light has not been traced."""
    in_colour = {"offsets": ambient.offsets}
    if bounce and bounce.roughness:
        in_colour |= {"mirrored": ambient.stripes, "unseen": bounce.unseen * ambient.bounced.clip(0, 1)}
    elif bounce:
        in_colour["bounced"] = ambient.stripes
    else:
        in_colour["untraced"] = ambient.bounced.clip(0, 1) ** 2
    slope = view.colour_slope * (1 - ambient.share).clip(_MIN_DIRECT, 1)
    return {name: error / slope for name, error in in_colour.items()}
