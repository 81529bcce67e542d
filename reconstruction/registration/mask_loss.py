"""Under the mask loss, a ray of one view's outline must just touch the surface that another view has measured."""

import numpy as np

from nelu3d.geometry.robust import tukey
from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.registration.correspondences import Views, write_jacobian
from nelu3d.reconstruction.registration.depth_view import project_to_pixel, transform_vector

# A view's points stop short of a corner by about this much, in full once the corner's gentler flank has this slope.
_SHORTFALL_PX, _CORNER_SLOPE = 0.4, 0.15
_STEPS, _REACH_PX = 21, 5.0  # samples along each ray, and how far they reach to each side
_FLANK_PX = 2.0  # from a ridge to where the slope of its flank is taken
_MAX_LONE_SLOPE = 0.12  # of a face that the ray grazes, if the other view saw nothing beyond its edge
_MIN_COSINE = 0.8  # between the outline's normal and the surface's
_SIGMA_PX = 0.25  # of one ray
_SURE_GATES = 0.3  # a ray that misses by this share of the gate counts half


def outline_rows(
    views: Views, pairs: np.ndarray, poses: np.ndarray, rays: int, gate_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each of the first `rays` of each pair's source, and its weight in 1 / mm^2 (0 past the gate).

    A row has the Jacobian for a twist of the source, by how much the ray clears the target's surface, and how much of a
    corner that surface has there, from 0 to 1.
    """
    rows, targets = np.zeros((len(pairs), min(rays, views.outlines.shape[1]), 8)), poses[pairs[:, 1]]
    transforms = np.linalg.inv(targets) @ poses[pairs[:, 0]], targets
    _touch(pairs, *transforms, views.outlines, views.packed, views.centre_mm, float(gate_mm), views.pixel_mm, rows)
    variance = (_SIGMA_PX * views.pixel_mm) ** 2 * (1 + (rows[..., 6] / (_SURE_GATES * gate_mm)) ** 2)
    return rows, rows[..., 3:6].any(2) * tukey((rows[..., 6] / gate_mm) ** 2) / variance


@kernel
def _touch(
    pairs: np.ndarray,
    target_from_source: np.ndarray,
    object_from_target: np.ndarray,
    outlines: np.ndarray,
    packed: tuple,
    centre: np.ndarray,
    gate: float,
    pixel_mm: float,
    found: np.ndarray,
) -> None:
    """The row of a ray that meets no ridge of the target's surface is left as it is."""
    layouts, pinholes, point_at, _, surfaces = packed
    heights, places, points = np.empty(_STEPS), np.empty(_STEPS), np.empty(_STEPS, np.int64)
    reach, flank = _REACH_PX * pixel_mm + gate, _FLANK_PX * pixel_mm
    for pair in range(len(pairs)):
        source, target, into = outlines[pairs[pair, 0]], pairs[pair, 1], target_from_source[pair]
        rows, columns, first_pixel, first_point = layouts[target]
        for n in range(found.shape[1]):
            if source[n, 2] != source[n, 2]:
                continue
            x, y, z = transform_vector(into, source[n, 0], source[n, 1], source[n, 2], 1.0)
            a, b, c = transform_vector(into, source[n, 3], source[n, 4], source[n, 5], 0.0)
            length = np.sqrt(source[n, 0] ** 2 + source[n, 1] ** 2 + source[n, 2] ** 2)
            if a * x + b * y + c * z > -0.3 * length:  # the target has no good sight of that rim
                continue
            u, v, w = transform_vector(into, source[n, 0] / length, source[n, 1] / length, source[n, 2] / length, 0.0)
            top = -1
            for step in range(_STEPS):
                along, points[step] = reach * (2 * step / (_STEPS - 1) - 1), -1
                pixel = project_to_pixel(pinholes[target], rows, columns, x + along * u, y + along * v, z + along * w)
                if pixel < 0 or point_at[first_pixel + pixel] < 0:
                    continue
                other = first_point + point_at[first_pixel + pixel]
                dx, dy, dz = surfaces[other, 0] - x, surfaces[other, 1] - y, surfaces[other, 2] - z
                heights[step], places[step] = a * dx + b * dy + c * dz, u * dx + v * dy + w * dz
                if abs(heights[step]) < 3 * reach:
                    points[step] = other
                    top = step if top < 0 or heights[step] > heights[top] else top
            if top < 0 or points[top] == points[0] or points[top] == points[-1]:
                continue
            other = points[top]
            if a * surfaces[other, 3] + b * surfaces[other, 4] + c * surfaces[other, 5] < _MIN_COSINE:
                continue
            slope, flanks = np.inf, 0
            for side in (-1, 1):
                step = top + side
                while 0 <= step < _STEPS and not (points[step] >= 0 and abs(places[step] - places[top]) > flank):
                    step += side
                if 0 <= step < _STEPS:
                    slope = min(slope, (heights[top] - heights[step]) / abs(places[step] - places[top]))
                    flanks += 1
            if flanks == 2 or slope < _MAX_LONE_SLOPE:
                write_jacobian(found[pair, n], object_from_target[pair], centre, (x, y, z), (a, b, c))
                corner = min(slope / _CORNER_SLOPE, 1.0)
                found[pair, n, 6], found[pair, n, 7] = -heights[top] - _SHORTFALL_PX * pixel_mm * corner, corner
