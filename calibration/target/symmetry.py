"""Points about which the print is symmetric, located to a few thousandths of a pixel.

Turned by half a turn about a chessboard's corner or a circle's centre, the print looks the same. So does its
photograph, whatever the blur, the sharpening, the camera's response or the spread of the ink. Each edge around the
point is averaged along its length into one profile, and the point moves until opposite profiles mirror each other.
The edges are followed as the lens and perspective bend them, so a circle gives the image of its centre, not the centre
of its image. Lengths on the board are in squares.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.target.mapping import quadratic_terms, sample
from nelu3d.core.images import bin_pixels

SQUARE_PX = 80  # larger squares are binned
SMOOTHING_PX = 0.7  # keeps the interpolation from favouring pixel centres
MIN_REACH_PX = 3.0  # to either side of an edge
REACH_BLURS = 3.0  # the same, in widths of a blurred edge
ACROSS = 13  # samples in a profile
MIN_CONTRAST = 0.04  # between ink and paper, over the paper's brightness
MIN_SHARE = 0.02  # of the well-lit points' contrast; those outside the light are too noisy
MAX_ASYMMETRY = 0.12  # between opposite profiles, over their contrast
MAX_LIGHT_SLOPE = 0.6  # relative, across one square; more is the edge of the light or of a shadow
SIDES = np.array([1.0, -1.0])


@dataclass(frozen=True, eq=False)
class Smoothed:
    image: np.ndarray
    factor: int  # by which it was binned

    @classmethod
    def of(cls, grey: np.ndarray, square_px: float) -> "Smoothed":
        factor = int(square_px // SQUARE_PX) + 1
        return cls(cv2.GaussianBlur(bin_pixels(grey, factor), (0, 0), SMOOTHING_PX), factor)

    def binned_maps(self, maps: np.ndarray) -> np.ndarray:
        """Scale local maps (n, 6, 2) so that they lead to this image's pixels."""
        return (maps - np.eye(6, 1) * (self.factor - 1) / 2) / self.factor


@dataclass(frozen=True, eq=False)
class Edges:
    """These are the edges on one side of a symmetric point. Those on the other side are opposite."""

    points: np.ndarray  # (edge, along, xy) from the symmetric point, or (n, edge, along, xy)
    normals: np.ndarray  # (edge, along, xy)
    min_reach: float  # of the profiles, to either side of the edge
    clear_reach: float  # up to which the print is surely symmetric

    @classmethod
    def straight(cls, start: float, end: float, clear_reach: float, out: float = 0.0) -> "Edges":
        """Make one edge along each axis from `start` to `end`, which passes the point at the distance `out`."""
        along = np.linspace(start, end, max(round(56 * (end - start)), 16))
        points = np.stack([np.c_[0 * along + out, along], np.c_[along, 0 * along + out]])
        return cls(points, np.broadcast_to(np.eye(2)[:, None], points.shape), min(clear_reach, 0.09), clear_reach)

    @classmethod
    def arcs(cls, radii: np.ndarray) -> "Edges":
        """Make the arcs of circles whose neighbours are one square away."""
        angles = np.pi * np.arange(48).reshape(6, -1) / 48
        normals = np.stack([np.cos(angles), np.sin(angles)], -1)
        radius = float(np.median(radii))
        clear_reach = min(radius, 0.5 - radius, 0.2)
        return cls(np.multiply.outer(radii, normals), normals, min(clear_reach, 0.09), clear_reach)


@dataclass(frozen=True, eq=False)
class Located:
    pixels: np.ndarray  # (n, 2)
    good: np.ndarray  # (n,) whether the image is symmetric there
    blur_px: np.ndarray  # (n,) the edges' width, as a Gaussian's sigma
    asymmetry: np.ndarray  # (n,)


def locate(smooth: Smoothed, maps: np.ndarray, edges: Edges, blur_px: float = 0.0) -> Located:
    """Refine the points at the origins of local maps (n, 6, 2), which are right to within a pixel or two."""
    count, ours = len(maps), smooth.binned_maps(maps)
    axes = ours[:, 1:3]
    normals = edges.normals.mean(1)
    px_per_square = 1 / np.linalg.norm(np.linalg.pinv(axes) @ normals.T, axis=1)  # (n, edge), across each edge
    blurred = np.minimum(REACH_BLURS * blur_px / smooth.factor / px_per_square, edges.clear_reach)
    reach = np.clip(np.maximum(MIN_REACH_PX / px_per_square, blurred), edges.min_reach, 0.25)
    across = reach[..., None] * np.linspace(-1, 1, ACROSS)  # (n, edge, across)

    points = np.broadcast_to(edges.points, (count, *edges.normals.shape))
    lines = quadratic_terms(points[:, :, None] * SIDES[:, None, None]) @ ours[:, None, None]
    sideways = (edges.normals @ axes[:, None])[:, :, None, None] * SIDES[:, None, None, None]
    samples = sideways.astype(np.float32) * across[:, :, None, :, None, None].astype(np.float32)
    samples += lines[:, :, :, None].astype(np.float32)  # (n, edge, side, across, along, xy)
    ends = samples[:, :, :, [0, -1]]
    inside = ((ends > 2) & (ends < np.array(smooth.image.shape[::-1]) - 3)).all((2, 3, 5))
    shares = (inside / np.maximum(inside.sum(-1, keepdims=True), 1)).astype(np.float32)
    offsets = shares[:, :, None] @ points + across[..., None] * normals[:, None]  # (n, edge, across, xy)

    shift, step, light_slope = np.zeros((3, count, 2))
    profiles, asymmetry = np.zeros(samples.shape[:-2]), np.zeros(count)
    moving = np.arange(count)
    for _ in range(6):
        moved = samples[moving]
        moved.view(np.complex64)[...] += (shift[moving, None] @ axes[moving] @ [1, 1j]).reshape(-1, 1, 1, 1, 1, 1)
        values = cv2.patchNaNs(sample(smooth.image, moved).reshape(len(moved), -1)).reshape(moved.shape[:-1])
        profiles[moving] = (values @ shares[moving, :, None, :, None])[..., 0]
        mirrored = _mirror(profiles[moving], offsets[moving], reach[moving], normals)
        step[moving], light_slope[moving], asymmetry[moving] = mirrored
        limit = reach[moving].min(1, keepdims=True)
        shift[moving] += np.clip(step[moving], -limit, limit)
        moving = np.flatnonzero(np.abs(step).max(1) * px_per_square.max(1) > 0.01)
        if not len(moving):
            break

    steepest = np.abs(np.diff(profiles)).max(-1) / np.diff(across)[..., :1]
    variance = np.mean((np.ptp(profiles, axis=-1) / (steepest + 1e-30)) ** 2, -1) / (2 * np.pi)
    blur = np.sqrt(variance * px_per_square**2).max(1)
    # Blur carries light from the brighter side, and the edge with it.
    pixels = ours[:, 0] + (shift[:, None] @ axes)[:, 0]
    pixels += blur[:, None] ** 2 * (np.linalg.pinv(axes) @ light_slope[..., None])[..., 0]
    # On a small or steep print a profile ends on a marker, and only its middle shows the edge.
    rises = np.stack([profiles[..., -1 - inset] - profiles[..., inset] for inset in (0, ACROSS // 3)])
    contrast = (rises * np.sign(rises[..., :1, :1])).min((2, 3)).max(0)  # negative unless all edges run the same way
    good = (inside.mean(-1).min(1) > 0.15) & (contrast > MIN_CONTRAST * profiles.max((1, 2, 3)))
    good &= contrast > 0.25 * np.ptp(profiles, axis=-1).max((1, 2))
    good &= (asymmetry < MAX_ASYMMETRY) & (np.abs(step).max(1) < 0.003) & (np.abs(shift).max(1) < 0.2)
    good &= contrast > MIN_SHARE * np.percentile(contrast, 90)
    good &= np.abs(light_slope).max(1) < MAX_LIGHT_SLOPE
    return Located((pixels + 0.5) * smooth.factor - 0.5, good, blur * smooth.factor, asymmetry)


def _mirror(
    profiles: np.ndarray, offsets: np.ndarray, reach: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Fit the shift (n, 2) and light's relative slope (n, 2) that make opposite profiles equal, and the misfit."""
    count = len(profiles)
    scaled = profiles / (np.ptp(profiles, axis=(1, 2, 3), keepdims=True) + 1e-30)
    total, difference = scaled.sum(2), (scaled[:, :, 0] - scaled[:, :, 1]).reshape(count, -1, 1)
    slope = np.gradient(total, axis=-1) * ((ACROSS - 1) / 2 / reach[..., None])
    by_shift, by_light = -slope[..., None] * normals[:, None], total[..., None] * offsets
    design = np.concatenate([by_shift, by_light], -1).reshape(count, -1, 4)
    solution = np.linalg.pinv(design.mT @ design, hermitian=True) @ design.mT @ difference
    remainder = np.sqrt(np.mean((difference - design @ solution) ** 2, (1, 2)))
    return solution[:, :2, 0], solution[:, 2:, 0], remainder
