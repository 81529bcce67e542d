"""The search scores every depth along every ray, and then lets neighbours agree semi-globally.

The search runs well past both ends of the volume, so that a lit wall can find its own depth instead of a false one.
`search_pixels` is the plain lookup that it is compared with, in which each pixel decides alone.
"""

import numpy as np

from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.field.colour_table import look_up
from nelu3d.reconstruction.observations.contrast import measure_contrast
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.settings import SearchSettings
from nelu3d.reconstruction.stereo import match_kernels
from nelu3d.reconstruction.stereo.correlation import correlate
from nelu3d.reconstruction.stereo.match_kernels import DIRECTIONS, JUMP_PENALTY, Search
from nelu3d.threads import parallel_for

_LOOKUP_STEP = 1 / 3  # in w, of the lookup that `--method lookup` makes


def match(
    view: View, lit: np.ndarray, settings: SearchSettings, object_only: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each lit pixel's best w (NaN elsewhere), and its uniqueness: its margin over other surfaces, 0 to 1."""
    depths, cost_bias = plan_depths(view, settings, object_only)
    if view.table.phase_stepped:
        costs = correlate(view, lit, depths, cost_bias)
    else:
        costs = match_kernels.score(plan_search(view, lit, settings, depths, cost_bias))
    slot = np.where(lit, np.cumsum(lit).reshape(lit.shape) - 1, -1).astype(np.int32)
    best, margin = match_kernels.choose(match_kernels.aggregate(costs, slot))
    w, uniqueness = np.full(lit.shape, np.nan, np.float32), np.zeros(lit.shape, np.float32)
    w[lit] = depths[0] + best * view.binning
    uniqueness[lit] = np.minimum(margin / (2 * len(DIRECTIONS) * JUMP_PENALTY), 1)
    return w, uniqueness


def plan_depths(view: View, settings: SearchSettings, object_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the w of each step, and what is added to its cost."""
    table = view.table
    near, far = table.light_rays.w_range
    step = view.binning
    first, last = near - settings.steps_in_front * step, far + settings.steps_behind * step
    depths = np.arange(first, last, step).astype(np.float32)
    middle = view.rays[view.rays.shape[0] // 2, view.rays.shape[1] // 2]
    with np.errstate(divide="ignore"):
        depths = depths[table.light_rays.depth_mm(middle, depths) > 0]  # not behind the camera, nor past infinity
    # Patterns need be unique only within the volume, so a tie goes to the inside.
    outside_cost = settings.outside_cost_of_object if object_only else settings.outside_cost
    return depths, (outside_cost * ((depths < near) | (depths > far))).astype(np.uint8)


def plan_search(
    view: View, lit: np.ndarray, settings: SearchSettings, depths: np.ndarray, cost_bias: np.ndarray
) -> Search:
    table, observations = view.table, view.observations
    colour = observations.colour[lit]
    precision = with_added_variance(
        observations.precision[lit], settings.model_sigma**2 + observations.gain_variance[lit][:, None] * colour**2
    )
    scale, offset = table.knot_from_w
    knots = np.clip(np.rint(depths * scale + offset), 0, len(table.values) - 1).astype(np.uint32) * table.known.size
    planes = table.planes.reshape(colour.shape[1], -1)
    lost = np.maximum(1 - measure_contrast(view, lit)[lit], 0)
    return Search(
        colour, precision, lost, view.lines[lit], planes, table.known.shape, table.mean, depths, knots, cost_bias
    )


def search_pixels(view: View, wanted: np.ndarray) -> np.ndarray:
    """Find the w of the nearest colour at each wanted pixel alone, and leave NaN elsewhere."""
    table = view.table
    depths = np.arange(*table.light_rays.w_range, _LOOKUP_STEP, dtype=np.float32)
    found = np.full(np.count_nonzero(wanted), np.nan, np.float32)
    field = table.values, table.known, table.knot_from_w
    parallel_for(_search, len(found), field, view.lines[wanted], view.observations.colour[wanted], depths, found)
    w = np.full(wanted.shape, np.nan, np.float32)
    w[wanted] = found
    return w


@kernel
def _search(
    start: int, stop: int, field: tuple, lines: np.ndarray, seen: np.ndarray, depths: np.ndarray, found: np.ndarray
) -> None:
    channels = seen.shape[1]
    colour, jacobian = np.empty((1, channels), np.float32), np.empty((1, channels), np.float32)
    for pixel in range(start, stop):
        line, min_distance = (lines[pixel, 0], lines[pixel, 1], lines[pixel, 2], lines[pixel, 3]), np.inf
        for w in depths:
            if look_up(field[0], field[1], field[2], line, w, colour, jacobian, 0):
                distance = 0.0
                for channel in range(channels):
                    distance += (colour[0, channel] - seen[pixel, channel]) ** 2
                if distance < min_distance:
                    min_distance, found[pixel] = distance, w
