"""One optimisation serves a scan, a frame of a sequence and a whole object.

The SDF is f(x) = the distance to a starting surface - grid(x). Each Gauss-Newton step finds where its zero set crosses
every ray, renders that through the frozen field and the lens, and compares it with the photographs. It minimises

    the photometric error in squared sigmas  +  the sum over the grid's nodes of value^2 / prior variance.

Of a whole object, the views' poses are unknowns too. Each step moves them first, and then the surface.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute.arrays import Array, Arrays, TorchArrays, with_arrays
from nelu3d.reconstruction.compute.numerics import conjugate_gradients, refusing_breakdown, require_finite
from nelu3d.reconstruction.sdf.rays import SurfaceRays
from nelu3d.reconstruction.sdf.surface_grid import SurfaceGrid
from nelu3d.reconstruction.settings import SdfSettings
from nelu3d.threads import run_together

_TASK = "Optimising the SDF"
_SHARP_SIGMA_PX = 0.65  # of the blur; a wider one leaves no detail for cells of one pixel
_NODE_VARIANCE_SHARE = 0.5  # of the nodes' variance that reaches a point, since interpolation averages their noise
_NO_POINTS = np.zeros((0, 3), np.float32)
# Given the move that each ray asks for and its precision, it moves the views, and says how far each ray's target rose.
PoseStep = Callable[[np.ndarray, np.ndarray], np.ndarray]
_SIGNIFICANCE = 3.3  # times the energy of noise that the nodes around must show, before a pull is taken for relief
_EXCESS_SCALE = 30.0  # from pooled excess energy to variance; a small feature takes up only a few of the nodes
_CORRELATED_LEVELS = 3  # the levels over which the noise that neighbours share comes to its whole effect


class Optimised(NamedTuple):
    """Both arrays have the rays' points in order, and then the other points that were asked for."""

    offsets_mm: np.ndarray  # from the start to the zero set, outwards along the normal
    variance_mm2: np.ndarray  # by which the posterior exceeds the start's own variance


@refusing_breakdown(_TASK)
def optimise(
    views: Sequence[SurfaceRays],
    pixel_mm: float,
    settings: SdfSettings,
    device: str,
    progress: Progress,
    others_mm: np.ndarray = _NO_POINTS,
    move_poses: PoseStep | None = None,
) -> Optimised:
    """Optimise the SDF against the views. `others_mm` are further points of the start, such as a mesh's vertices."""
    # Moved poses stay moved, so this outlives an attempt on a GPU whose memory runs out.
    risen_mm = np.zeros(sum(len(rays.pixels) for rays in views) + len(others_mm), np.float32)
    return with_arrays(device, partial(_optimise, views, pixel_mm, settings, progress, others_mm, move_poses, risen_mm))


def _optimise(
    views: Sequence[SurfaceRays],
    pixel_mm: float,
    settings: SdfSettings,
    progress: Progress,
    others_mm: np.ndarray,
    move_poses: PoseStep | None,
    risen_mm: np.ndarray,
    arrays: Arrays,
) -> Optimised:
    first = views[0].start()
    cell_mm = settings.cell_px * pixel_mm * max(math.sqrt(first.view.blur_variance_px) / _SHARP_SIGMA_PX, 1)
    points_mm = np.concatenate([*(rays.points_mm for rays in views), others_mm])
    ends, renderers = [0, *accumulate(len(rays.pixels) for rays in views)], _prepare_renderers(views, arrays)
    others = np.zeros(len(others_mm), np.float32)

    def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([*parts, others], dtype=np.float32)

    def compare(offsets_mm: Array) -> list[Array]:
        """Render the surface, and move the poses. Their few unknowns are always solved on the CPU."""
        shown_mm = offsets_mm - arrays.put(risen_mm) if move_poses else offsets_mm
        each = arrays.map(lambda n: renderers[n].compare(shown_mm[ends[n] : ends[n + 1]]), len(views))
        residual, precision, gradient, curvature = (
            arrays.join([*parts, arrays.put(others)]) for parts in zip(*each, strict=True)
        )
        if move_poses:
            rise_mm = joined([move_poses(*(arrays.fetch(part[: ends[-1]]) for part in (residual, precision)))])
            risen_mm[:] += rise_mm
            residual, gradient = residual + arrays.put(rise_mm), gradient + curvature * arrays.put(rise_mm)
        return [residual, precision, gradient, curvature]

    offsets_mm = arrays.put(np.zeros_like(risen_mm))
    grid, compared = run_together(partial(SurfaceGrid, points_mm, cell_mm, 4, arrays), partial(compare, offsets_mm))
    own_share = arrays.put(joined([rays.own_share for rays in views]))
    ambient = arrays.put(joined([rays.ambient_variance_w * rays.descent_mm**2 for rays in views]))
    freedom = settings.thorough_freedom if first.view.table.phase_stepped else settings.freedom
    residual, precision = compared[:2]
    correlation = float(first.noise_scale.correlation)
    posterior = _Posterior(grid, *choose_prior(grid, residual, precision, own_share, ambient, correlation, freedom))
    for step in progress.track(_TASK, range(settings.steps)):
        offsets_mm = posterior.step(*(compare(offsets_mm) if step else compared)[2:])
    found = Optimised(arrays.fetch(offsets_mm), arrays.fetch(posterior.variance()))
    require_finite("the surface", found.offsets_mm)
    return found


def _prepare_renderers(views: Sequence[SurfaceRays], arrays: Arrays) -> Sequence[Any]:
    if not isinstance(arrays, TorchArrays):
        return views
    from nelu3d.reconstruction.sdf.torch_rays import move_to_device

    return move_to_device(views, arrays.device)


class _Posterior:
    """The nodes count in their prior sigmas, so that a node with no freedom needs no special care."""

    def __init__(self, grid: SurfaceGrid, prior_variance: Array, precision: Array) -> None:
        self._grid, self._sigma = grid, prior_variance**0.5
        self._diagonal, self._values = 1 + prior_variance * precision, 0 * precision

    def step(self, gradient: Array, curvature: Array) -> Array:
        """Take one Gauss-Newton step, and return the new offsets."""
        grid, sigma = self._grid, self._sigma

        def multiply(values: Array) -> Array:
            return values + sigma * grid.gather(curvature * grid.evaluate(sigma * values))

        downhill = sigma * grid.gather(gradient) - self._values
        self._values += conjugate_gradients(multiply, lambda left: left / self._diagonal, downhill, steps=6)
        return grid.evaluate(sigma * self._values)

    def variance(self) -> Array:
        """Return the variance that the photographs' noise gives the points, as if the nodes were independent."""
        return _NODE_VARIANCE_SHARE * self._grid.evaluate(self._sigma**2 / self._diagonal * (1 - 1 / self._diagonal))


def choose_prior(
    grid: SurfaceGrid,
    residual_mm: Array,
    precision: Array,
    own_share: Array,
    ambient_variance: Array,
    correlation: float,
    freedom: float,
) -> tuple[Array, Array]:
    """Return every node's prior variance, and the precision with which the rays alone would place it.

    The first four arrays have a value for each ray. `correlation` is that of `NoiseScale`.
    """
    sums = (grid.gather(part) for part in (precision * residual_mm, precision, own_share, precision * ambient_variance))
    pulls, weights, shares, ambients = map(grid.split, sums)

    def choose(level: int) -> tuple[Array, Array]:
        weight, noise = weights[level], grid.squared_weights(level, weights[level - 1] if level else precision)
        chance = _SIGNIFICANCE * noise * correlation ** min((level + 1) / _CORRELATED_LEVELS, 1)
        excess = grid.pool(level, pulls[level] ** 2 - ambients[level] * weight - chance).clip(min=0)
        relief = _EXCESS_SCALE / correlation * excess / (grid.pool(level, weight**2) + 1e-9)
        return freedom * shares[level] / (weight + 1e-6) + relief, noise

    variances, precisions = zip(*grid.arrays.map(choose, len(weights)), strict=True)
    return grid.arrays.join(variances), grid.arrays.join(precisions)
