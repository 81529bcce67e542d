"""Gauss-Newton on depth: each pixel is linearised alone, and patches of surface average the steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.linearisation import Linearisation
from nelu3d.reconstruction.refinement.patches import smooth
from nelu3d.reconstruction.refinement.residuals import AS_EXPECTED, NoiseScale

_OUTLIER_SIGMAS = 3.5


class SubsurfaceBias(NamedTuple):
    """Of light below a translucent surface."""

    bias_w: np.ndarray | float  # by which w lies too deep
    sigma_w: np.ndarray | float  # of that
    scattering_mm: float  # the length that light runs between scatterings


OPAQUE = SubsurfaceBias(0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A surface, as w at each of a view's observations. NaN is no surface."""

    view: View
    ambient: Ambient
    model_sigma: float  # the error in a colour that was allowed for, beyond the sensor's noise
    w: np.ndarray
    gradient: np.ndarray  # (height, width, 2), of w across and down
    variance: np.ndarray  # of w
    subsurface: SubsurfaceBias = OPAQUE
    held: np.ndarray | float = 0.0  # 0 to 1, how far w is that of a flat face, instead of each point's own
    plane_variance: np.ndarray | float = 0.0  # of that face's w

    def linearised(self) -> Linearisation:
        return Linearisation.of(self.view, self.w, self.ambient, self.model_sigma)

    def depth_mm(self) -> np.ndarray:
        """Camera z at the centre of each pixel, which is not quite the point that its observation describes."""
        shift = self.view.shift_px
        w = (
            self.w
            - self.subsurface.bias_w
            - self.gradient[..., 0] * shift[..., 0]
            - self.gradient[..., 1] * shift[..., 1]
        )
        return self.view.table.light_rays.depth_mm(self.view.rays, w)


def gauss_newton_step(
    view: View,
    w: np.ndarray,
    ambient: Ambient,
    model_sigma: float,
    converged: bool = True,
    degree: int = 2,
    sizes: int = 4,
    scale: NoiseScale = AS_EXPECTED,
) -> Estimate:
    """One step. Once the surface has converged, a pixel whose step is very long is taken for an outlier."""
    linearisation = Linearisation.of(view, w, ambient, model_sigma)
    weight = weight_of(linearisation, w) if converged else linearisation.information * linearisation.robust_weight
    return Estimate(
        view, ambient, model_sigma, *smooth(linearisation.w, weight / scale.pixel, degree, sizes, scale.correlation)
    )


def weight_of(linearisation: Linearisation, converged_w: np.ndarray) -> np.ndarray:
    weight = linearisation.information * linearisation.robust_weight
    return weight / np.fmax((linearisation.w - converged_w) ** 2 * weight / _OUTLIER_SIGMAS**2, 1)
