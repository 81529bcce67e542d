"""A grid of circles, roughly: ellipses that are darker, or lighter, than what surrounds them."""

import cv2
import numpy as np

from nelu3d.calibration.target.lattice import MIN_POINTS, Lattice, grow_lattice, nearest_neighbours

WINDOW_PX = 31  # over which the surroundings are averaged; larger circles come out hollow, with the same outline
MIN_AREA_PX = 6
MAX_BLOBS = 8000
SIZE_RATIO = 3.0  # some grids mark their orientation with a few larger circles


def find_circle_lattice(image: np.ndarray) -> Lattice | None:
    """Find the largest grid of circles in a float image. Its axes lead to the nearest neighbours on the print."""
    smooth = cv2.GaussianBlur(image, (0, 0), 0.8)
    around = cv2.blur(smooth, (WINDOW_PX, WINDOW_PX))
    noise = float(np.median(np.abs(image[::7, ::7] - smooth[::7, ::7])))
    excess, min_excess = smooth - around, 0.02 * around + 1.5 * noise
    found = [
        _link_ellipses(_find_ellipses(mask.view(np.uint8))) for mask in (excess < -min_excess, excess > min_excess)
    ]
    return max(filter(None, found), key=len, default=None)


def _find_ellipses(mask: np.ndarray) -> np.ndarray:
    """Return each one's x and y, and its variances xx, xy and yy: (n, 5)."""
    found = []
    for outline in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(outline) >= 8 and (area := -cv2.contourArea(outline, oriented=True)) >= MIN_AREA_PX:  # not a hole
            moments = cv2.moments(outline)
            found.append([area, *(moments[name] / area for name in ("m10", "m01", "mu20", "mu11", "mu02"))])
    table = np.reshape(found, (-1, 6))
    area, _, _, xx, xy, yy = table.T
    spread = np.sqrt(np.maximum(xx * yy - xy * xy, 1e-9))
    elliptic = (area > 0.95 * 4 * np.pi * spread) & (xx + yy < 4.5 * spread)
    return table[elliptic][np.argsort(-area[elliptic])[:MAX_BLOBS], 1:]


def _link_ellipses(ellipses: np.ndarray) -> Lattice | None:
    if len(ellipses) < MIN_POINTS:
        return None
    points, (xx, xy, yy) = ellipses[:, 0] + 1j * ellipses[:, 1], ellipses[:, 2:].T[..., None]
    near = nearest_neighbours(points)
    steps = points[near] - points[:, None]
    variance = np.sqrt(xx * yy - xy * xy)

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Take the dot product as on the print, where the ellipse is round, and in its radii."""
        mixed = a.real * b.imag + a.imag * b.real
        return (yy * a.real * b.real - xy * mixed + xx * a.imag * b.imag) / (4 * variance**2)

    length = np.sqrt(product(steps, steps))
    alike = np.abs(np.log(variance[near, 0] / variance)) < 1
    length = np.where(alike & (length > 1.9) & (length < 30), length, np.inf)
    each, first = np.arange(len(points)), length.argmin(1)
    u, shortest = steps[each, first], length[each, first]
    crosswise = np.abs(product(steps, u[:, None])) < 0.45 * length * shortest[:, None]
    length = np.where(crosswise, length, np.inf)
    v = steps[each, length.argmin(1)]
    v = np.where((u.conj() * v).imag > 0, v, -v)
    seeds = np.flatnonzero(length.min(1) < 1.4 * shortest)
    radii = np.sqrt(variance[:, 0]).tolist()
    starts = zip(seeds.tolist(), u[seeds].tolist(), v[seeds].tolist(), strict=True)
    return grow_lattice(points, near, starts, lambda a, b: 1 / SIZE_RATIO < radii[a] / radii[b] < SIZE_RATIO)
