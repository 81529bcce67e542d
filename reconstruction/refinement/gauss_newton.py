"""Gauss-Newton on depth: each pixel says where it would rather be, and patches of surface weigh what they say."""

from dataclasses import dataclass

import numpy as np
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.linearisation import Linearisation
from nelu3d.reconstruction.refinement.patches import smooth

COLOUR_ERROR = 0.003  # of the field and the ambient light together, once both have settled
_OUTLIER_SIGMAS = 3.5


@dataclass(frozen=True, eq=False)
class Estimate:
    """A surface, as w at each of a view's readings. NaN is no surface."""

    view: View
    ambient: Ambient
    w: np.ndarray
    gradient: np.ndarray  # (height, width, 2), of w across and down
    variance: np.ndarray  # of w

    def depth_mm(self) -> np.ndarray:
        """Camera z at the centre of each pixel, which is not quite the point that its reading describes."""
        shift = self.view.shift_px
        w = self.w - self.gradient[..., 0] * shift[..., 0] - self.gradient[..., 1] * shift[..., 1]
        return self.view.table.light_rays.depth_mm(self.view.rays, w)


def polish(
    view: View,
    w: np.ndarray,
    ambient: Ambient,
    colour_error: float = COLOUR_ERROR,
    settled: bool = True,
    degree: int = 2,
    sizes: int = 4,
) -> Estimate:
    """One step. Once the surface has settled, a pixel that wants to leave it by far is taken for an outlier."""
    opinions = Linearisation.of(view, w, ambient, colour_error)
    weight = weight_of(opinions, w) if settled else opinions.information * opinions.trust
    return Estimate(view, ambient, *smooth(opinions.w, weight, degree, sizes))


def weight_of(opinions: Linearisation, settled_w: np.ndarray) -> np.ndarray:
    weight = opinions.information * opinions.trust
    return weight / np.fmax((opinions.w - settled_w) ** 2 * weight / _OUTLIER_SIGMAS**2, 1)
