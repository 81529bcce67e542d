"""`SurfaceRays` are the pixels of one view that meet the starting surface. They score any surface near it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nelu3d.reconstruction.compute.arrays import Array
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.linearisation import MISFIT_PX
from nelu3d.reconstruction.image_formation.model_errors import sum_variances
from nelu3d.reconstruction.observations.neighbourhoods import local_mean
from nelu3d.reconstruction.observations.normalised import with_added_variance

_USUAL_MISFIT, _MAX_MISFIT = 1.3, 9.0  # squared sigmas for each degree of freedom
_OFFSET_SIGMA_SCALE = 2.0  # from the ambient offsets' error term to a further sigma of the start


class PixelSteps(NamedTuple):
    """The arrays are maps, as those of a `Linearisation`."""

    noise_scale: float
    channels: int
    nearer_w: Array  # by which each pixel asks the surface to come
    information: Array
    misfit: Array
    robust_weight: Array


class NormalEquations(NamedTuple):
    """These linearise the photometric error for moving the surface outwards at each ray, in millimetres."""

    residual: Array  # the move that the ray's own pixel asks for
    precision: Array  # of that
    gradient: Array  # downhill, from every pixel into which the lens blurs the ray's light
    curvature: Array  # an upper bound, so that no step overshoots


@dataclass(frozen=True, eq=False)
class SurfaceRays:
    start: Callable[[], Estimate]  # seen through the lens; on the CPU, a merge unpacks each view only as it is needed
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
        seen, channels = surface.linearised(), len(surface.ambient.gains)
        maps = np.nan_to_num(surface.w - seen.w), seen.information, seen.misfit, seen.robust_weight
        steps = PixelSteps(surface.noise_scale.pixel, channels, *maps)
        return build_equations(steps, surface.view.lens, local_mean, self.pixels, self.descent_mm)


def build_equations(
    steps: PixelSteps, lens: Any, average: Callable, pixels: Array, descent_mm: Array
) -> NormalEquations:
    """Weigh the pixels' steps, and trace them back through the lens to the rays. `average` is a `local_mean`."""
    # Where the photographs fit no depth, they are noisier than the sensor alone would make them.
    misfit = (steps.misfit / (steps.noise_scale * max(steps.channels - 2, 1))).clip(max=_MAX_MISFIT)
    scale = steps.noise_scale * (average(misfit, steps.information > 0, MISFIT_PX) / _USUAL_MISFIT).clip(min=1)
    precision = with_added_variance(steps.information * steps.robust_weight / scale, lens.variance_w)
    maps = steps.nearer_w, precision, lens.trace_back(precision * steps.nearer_w), lens.trace_back(precision)
    parts = (image.ravel()[pixels] * descent_mm**power for image, power in zip(maps, (1, -2, -1, -2), strict=True))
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
