"""A chessboard's corners, roughly: saddles of the brightness that look the same after half a turn."""

import cv2
import numpy as np

from nelu3d.calibration.target.lattice import MIN_POINTS, Lattice, as_xy, grow_lattice, nearest_neighbours

SMOOTHING_PX = 1.4
RING_PX, RING_SAMPLES = 3.5, 32
MAX_SADDLES = 8000
ALIGNED = np.cos(2 * np.radians(24))  # directions are compared as doubled angles, which have no sense


def find_chessboard_lattice(image: np.ndarray) -> Lattice | None:
    """Find the largest chessboard in a float image. The square between its cells (0, 0) and (1, 1) is dark."""
    smooth = cv2.GaussianBlur(image, (0, 0), SMOOTHING_PX)
    points, rising, falling = _find_crossings(cv2.GaussianBlur(image, (0, 0), 0.7), _find_saddles(smooth))
    if len(points) < MIN_POINTS:
        return None
    near = nearest_neighbours(points)
    steps = points[near] - points[:, None]
    lines = (steps / (np.abs(steps) + 1e-9)).conj() ** 2
    # An edge that rises at one corner falls at the next.
    along = [
        ((lines * ours[:, None]).real > ALIGNED) & ((lines * theirs[near]).real > ALIGNED) & (np.abs(steps) > RING_PX)
        for ours, theirs in ((falling, rising), (rising, falling))
    ]
    seeds = np.flatnonzero(along[0].any(1) & along[1].any(1))
    u, v = (steps[seeds, edge[seeds].argmax(1)] for edge in along)
    v = np.where((u.conj() * v).imag > 0, v, -v)
    first, second = np.nonzero(along[0] | along[1])
    links = set(zip(first.tolist(), near[first, second].tolist(), strict=True))
    starts = zip(seeds.tolist(), u.tolist(), v.tolist(), strict=True)
    return grow_lattice(points, near, starts, lambda here, there: (here, there) in links)


def _find_saddles(smooth: np.ndarray) -> np.ndarray:
    """Return complex pixels, the strongest first."""
    xx, xy, yy = (cv2.Sobel(smooth, cv2.CV_32F, 2 - dy, dy, scale=0.25) for dy in range(3))
    strength = xy * xy - xx * yy
    peaks = (strength >= cv2.dilate(strength, np.ones((5, 5), np.uint8))) & (strength > np.square(0.002 * smooth))
    rows, columns = np.divmod(np.flatnonzero(peaks), peaks.shape[1])
    inside = (np.minimum(rows, columns) > 2) & (rows < peaks.shape[0] - 3) & (columns < peaks.shape[1] - 3)
    strongest = np.argsort(-strength[rows[inside], columns[inside]])[:MAX_SADDLES]
    at = rows, columns = rows[inside][strongest], columns[inside][strongest]
    dx = (smooth[rows, columns + 1] - smooth[rows, columns - 1]) / 2
    dy = (smooth[rows + 1, columns] - smooth[rows - 1, columns]) / 2
    to_level = (yy[at] * dx - xy[at] * dy + 1j * (xx[at] * dy - xy[at] * dx)) / strength[at]  # Newton's step
    return (columns + 1j * rows + to_level)[np.abs(to_level) < 2]


def _find_crossings(image: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep the points where two edges cross, with the doubled directions in which a clockwise ring rises and falls."""
    if not len(points):
        return points, points, points
    half = RING_SAMPLES // 2
    ring = points[:, None] + RING_PX * np.exp(1j * np.pi * np.arange(RING_SAMPLES) / half)
    values = cv2.remap(image, as_xy(ring).astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    even, odd = values[:, :half] + values[:, half:], values[:, :half] - values[:, half:]
    even -= (even.max(1, keepdims=True) + even.min(1, keepdims=True)) / 2
    after = np.roll(even, -1, 1)
    rises, falls = (even < 0) & (after >= 0), (even >= 0) & (after < 0)
    kept = np.flatnonzero((rises.sum(1) == 1) & (np.sqrt(np.mean(odd**2, 1)) < 0.45 * even.std(1)))

    def direction(changes: np.ndarray) -> np.ndarray:
        at = kept, changes[kept].argmax(1)
        return np.exp(2j * np.pi * (at[1] + even[at] / (even[at] - after[at])) / half)

    return points[kept], direction(rises), direction(falls)
