"""LookUp3D's method: each pixel on its own takes the depth whose colour is nearest to its own."""

import numpy as np

from nelu3d.reconstruction.compute.threads import kernel, parallel_for
from nelu3d.reconstruction.field.colour_table import look_up
from nelu3d.reconstruction.observations.view import View

_STEP = 1 / 3  # in w


def search_pixels(view: View, wanted: np.ndarray) -> np.ndarray:
    """w at the wanted pixels, and NaN elsewhere."""
    table = view.table
    depths = np.arange(*table.light_rays.w_range, _STEP, dtype=np.float32)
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
        line, least = (lines[pixel, 0], lines[pixel, 1], lines[pixel, 2], lines[pixel, 3]), np.inf
        for w in depths:
            if look_up(field[0], field[1], field[2], line, w, colour, jacobian, 0):
                distance = 0.0
                for channel in range(channels):
                    distance += (colour[0, channel] - seen[pixel, channel]) ** 2
                if distance < least:
                    least, found[pixel] = distance, w
