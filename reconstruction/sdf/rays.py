"""`SurfaceRays` are the pixels of one view that meet the starting surface. They score any surface near it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.model_errors import sum_variances
from nelu3d.reconstruction.observations.neighbourhoods import local_mean

_MISFIT_PX = 7  # the side of the square over which the misfit is averaged
_USUAL_MISFIT, _MAX_MISFIT = 1.3, 9.0  # squared sigmas for each degree of freedom
_OFFSET_SIGMA_SCALE = 2.0  # from the ambient offsets' error term to a further sigma of the start


class NormalEquations(NamedTuple):
    """These linearise the photometric error for moving the surface outwards at each ray, in millimetres."""

    residual: np.ndarray  # the move that the ray's own pixel asks for
    precision: np.ndarray  # of that
    gradient: np.ndarray  # downhill, from every pixel into which the lens blurs the ray's light
    curvature: np.ndarray  # an upper bound, so that no step overshoots


@dataclass(frozen=True, eq=False)
class SurfaceRays:
    start: Callable[[], Estimate]  # seen through the lens; a merge has no room to keep every view unpacked
    pixels: np.ndarray  # (n,), flat indices into its maps
    points_mm: np.ndarray  # (n, 3), in the object's frame
    descent_mm: np.ndarray  # (n,), the fall of the SDF for one unit of w
    own_share: np.ndarray  # (n,), 1 over the number of pixels that the start has averaged there
    ambient_variance_w: np.ndarray  # (n,), of the error that the ambient light may leave

    def move(self, offsets_mm: np.ndarray) -> Estimate:
        """Return the view's surface, where the SDF's zero set crosses each ray."""
        start = self.start()
        w = start.w.copy()
        w.ravel()[self.pixels] -= offsets_mm / self.descent_mm
        return replace(start, w=w)

    def compare(self, offsets_mm: np.ndarray) -> NormalEquations:
        """Render that surface, and compare it with the photographs."""
        surface = self.move(offsets_mm)
        seen, lens, scale = surface.linearised(), surface.view.lens, surface.noise_scale.pixel
        assert lens
        # Where the photographs fit no depth, they are noisier than the sensor alone would make them.
        misfit = np.minimum(seen.misfit / (scale * max(len(surface.ambient.gains) - 2, 1)), _MAX_MISFIT)
        scale *= np.maximum(local_mean(misfit, seen.information > 0, _MISFIT_PX) / _USUAL_MISFIT, 1)
        precision = seen.information * seen.robust_weight / scale
        precision /= 1 + precision * lens.variance_w
        step = np.nan_to_num(surface.w - seen.w)
        maps = step, precision, lens.trace_back(precision * step), lens.trace_back(precision)
        parts = (
            image.ravel()[self.pixels] * self.descent_mm**power
            for image, power in zip(maps, (1, -2, -1, -2), strict=True)
        )
        return NormalEquations(*parts)


def describe_start(start: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """Return maps of `own_share` and `ambient_variance_w`. Correlated noise holds the surface closer to its start."""
    seen, scale = start.linearised(), start.noise_scale
    own_share = start.variance * seen.information * seen.robust_weight / (scale.pixel * scale.correlation**2)
    # The offsets also take up whatever the start has missed, such as a narrow face, and then bend its neighbours.
    terms = start.ambient.stray_terms
    return np.nan_to_num(own_share), sum_variances(terms) + (
        _OFFSET_SIGMA_SCALE * terms.get("offsets", 0 * own_share)
    ) ** 2
