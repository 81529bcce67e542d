"""The patterns' contrast is measured around each pixel. That needs no depth, so the search can use it."""

import cv2
import numpy as np

from nelu3d.reconstruction.observations.neighbourhoods import dilate, local_mean
from nelu3d.reconstruction.observations.view import View

_SIDE = 5  # binned pixels
_SHADOW_CONTRAST, _SHADOW_SLOPE = 0.3, 0.07  # a shadow's largest contrast and slope, as shares of a facing surface's


def measure_contrast(view: View, lit: np.ndarray) -> np.ndarray:
    """Measure the local contrast, on a scale where the patterns' dullest stretches have 1."""
    return np.sqrt(np.maximum(local_mean(_relative_energy(view), lit, _SIDE), 0))


def find_shadows(view: View, lit: np.ndarray) -> np.ndarray:
    """Find the bright pixels that the projector does not reach. Their light has bounced until it is grey and even."""
    table, energy = view.table, _relative_energy(view)
    usual = table.squared_slopes.sum() * np.square(view.texel_steps[0]).sum()
    slopes = (cv2.Sobel(view.observations.colour, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    varying = sum(_energy(np.atleast_3d(slope), np.float32(0)) for slope in slopes) / (usual + 1e-12)
    grey = lit & (energy < _SHADOW_CONTRAST**2)
    even = grey & (cv2.blur(varying, (3, 3)) < _SHADOW_SLOPE**2)
    return grey & dilate(even, pixels=2)  # which takes in the penumbra


def _relative_energy(view: View) -> np.ndarray:
    table, stretch = view.table, max(round(_SIDE * float(np.linalg.norm(view.texel_steps[0]))), 1)
    projected = cv2.blur(_energy(table.middle, table.mean), (stretch, 1))
    dullest = np.percentile(projected[table.known][::7], q=10)
    return _energy(view.observations.colour, table.mean) / np.float32(dullest + 1e-6)


def _energy(colour: np.ndarray, grey: np.ndarray | np.floating) -> np.ndarray:
    difference = colour - grey
    return np.einsum("yxk,yxk->yx", difference, difference)
