"""The ambient light under phase-stepped waves. It is an even grey there, and each pixel measures its own share."""

from dataclasses import replace

import numpy as np

from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.light.ambient import MAX_SHARE, Ambient
from nelu3d.reconstruction.observations.contrast import smooth_mean
from nelu3d.reconstruction.observations.view import View

_SMOOTH_PX = 1.0
_SAMPLED_PIXELS = 20_000


def measure_ambient(view: View, w: np.ndarray, seen: Linearisation, previous: Ambient) -> Ambient:
    """`seen` compares the surface w, under the `previous` light, with the photographs."""
    weight = seen.robust_weight * view.observations.signal
    share = np.minimum(1 - smooth_mean(seen.contrast, weight, _SMOOTH_PX), np.float32(MAX_SHARE))
    ambient = replace(previous, share=share, bounced=share)

    rows, columns = np.nonzero(seen.robust_weight > 0.5)
    at = tuple(axis[:: len(rows) // _SAMPLED_PIXELS + 1] for axis in (rows, columns))
    direct = view.table.sample(view.lines[at], seen.w[at])[0]
    precision = view.observations.precision[at].min(1, initial=np.inf)
    shown, expected = (
        precision @ part + 1e-6 for part in (view.observations.colour[at], ambient.mix(direct, view.table.mean, at))
    )
    return replace(ambient, gains=(shown / expected * expected.sum() / shown.sum()).astype(np.float32))
