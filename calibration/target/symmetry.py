"""Points about which the print is symmetric, located to a few thousandths of a pixel.

Turned by half a turn about a chessboard corner, the print looks the same. So does its photograph, whatever the blur,
the camera's response or the spread of the ink. Each edge that meets the corner is averaged along its length into one
profile, and the corner moves until opposite profiles mirror each other. Lengths on the board are in squares.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.board_print import marker_squares, printed_squares
from nelu3d.core.images import binned

SQUARE_PX = 80  # larger squares are binned
SMOOTHING_PX = 0.7  # keeps the interpolation from favouring pixel centres
LEAST_REACH_PX = 3.0  # to either side of an edge
ALONG, ACROSS = 32, 13  # samples on each edge
SIDES = np.array([1.0, -1.0])


@dataclass(frozen=True, eq=False)
class Smoothed:
    image: np.ndarray
    factor: int  # by which it was binned
    square_px: float  # before binning

    @classmethod
    def of(cls, grey: np.ndarray, square_px: float) -> "Smoothed":
        factor = int(square_px // SQUARE_PX) + 1
        return cls(cv2.GaussianBlur(binned(grey, factor), (0, 0), SMOOTHING_PX), factor, square_px)


@dataclass(frozen=True, eq=False)
class Located:
    pixels: np.ndarray  # (n, 2)
    good: np.ndarray  # (n,) whether the image is symmetric there
    blur_px: np.ndarray  # (n,) the edges' width, as a Gaussian's sigma


def symmetric_points(board: Board) -> tuple[np.ndarray, np.ndarray]:
    """Ids (n,) and places (n, 2) of the corners between four printed squares, numbered as OpenCV does.

    A single ring has none, and the middles of its black squares serve instead, numbered by square.
    """
    usable = printed_squares(board)
    if board.border == 1:
        usable[tuple(marker_squares(board).T[::-1])] = False
        usable[:: board.rows - 1, :: board.columns - 1] = False  # these have markers on one side only
        return np.flatnonzero(usable), np.argwhere(usable)[:, ::-1] + 0.5
    usable = usable[:-1, :-1] & usable[1:, :-1] & usable[:-1, 1:] & usable[1:, 1:]
    return np.flatnonzero(usable), np.argwhere(usable)[:, ::-1] + 1.0


def locate(smooth: Smoothed, board: Board, places: np.ndarray, to_pixels: Callable) -> Located:
    """Refine `places` (n, 2). `to_pixels` maps the board to the image, to within a pixel or two."""
    pixels = to_pixels(places)
    axes = np.stack([to_pixels(places + step) - to_pixels(places - step) for step in np.eye(2) / 2], 1)
    image, factor, square_px = smooth.image, smooth.factor, smooth.square_px
    margin = (1 - board.marker_share) / 2
    across = np.linspace(-1, 1, ACROSS) * np.clip(LEAST_REACH_PX * factor / square_px, min(0.6 * margin, 0.09), 0.25)

    # Sampling along the edges as the lens and perspective bend them keeps the symmetry exact.
    edges = _edges(board, min(max(margin, 0.12), 0.25))
    lines = to_pixels((places[:, None, None, None] + edges).reshape(-1, 2)).reshape(-1, *edges.shape)
    sideways = axes[:, :, None, None] * np.multiply.outer(SIDES, across)[..., None]
    samples = ((lines[:, :, :, None] + sideways[..., None, :] + 0.5) / factor - 0.5).astype(np.float32)
    ends = samples[:, :, :, [0, -1]]  # samples are (n, axis, side, across, along, xy)
    inside = ((ends > 2) & (ends < np.array(image.shape[::-1]) - 3)).all((2, 3, 5))
    shares = (inside / np.maximum(inside.sum(-1, keepdims=True), 1)).astype(np.float32)
    offsets = (shares[:, :, None] @ edges[:, 0]) + across[:, None] * np.eye(2)[:, None]  # (n, axis, across, xy)

    shift = np.zeros_like(places)
    for _ in range(5):
        moved = samples.reshape(len(places), -1, 2) + (shift[:, None] @ axes / factor).astype(np.float32)
        values = cv2.remap(image, moved, None, cv2.INTER_LINEAR).reshape(samples.shape[:-1])
        profiles = (values @ shares[:, :, None, :, None])[..., 0].astype(float)
        step, light_slope, asymmetry = _mirror(profiles, offsets, across)
        shift += np.clip(step, -across[-1], across[-1])
        if np.percentile(np.abs(step), 95) * square_px < 0.01:
            break

    steepest = np.abs(np.diff(profiles)).max(-1) / (across[1] - across[0])
    variance = np.mean((np.ptp(profiles, axis=-1) / (steepest + 1e-9)) ** 2, -1) / (2 * np.pi)
    shift += variance * light_slope  # blur carries light from the brighter side, and the edge with it
    contrast = np.abs(profiles[..., 0] - profiles[..., -1]).min((1, 2)) / (profiles.max((1, 2, 3)) + 1e-9)
    good = (inside.mean(-1).min(1) > 0.15) & (contrast > 0.15) & (asymmetry < 0.08)
    good &= (np.abs(step).max(1) < 0.003) & (np.abs(shift).max(1) < 0.2)
    if good.any():  # dirt or a shadow on one edge
        good &= asymmetry < max(5 * np.median(asymmetry[good]), 0.01)
    return Located(pixels + (shift[:, None] @ axes)[:, 0], good, np.sqrt(variance.max(1)) * square_px)


def _edges(board: Board, margin: float) -> np.ndarray:
    """Points on the edges around a symmetric point: (axis that the edge crosses, side, along, xy)."""
    along, out = np.linspace(margin, 1 - margin, ALONG), np.zeros(ALONG)
    if board.border == 1:
        along, out = along - 0.5, out + 0.5
    return np.stack([np.c_[out, along], np.c_[along, out]])[:, None] * SIDES[:, None, None]


def _mirror(profiles: np.ndarray, offsets: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, ...]:
    """The shift (n, 2) and the light's relative slope (n, 2) that make opposite profiles equal, and what remains."""
    count = len(profiles)
    scaled = profiles / (np.ptp(profiles, axis=(1, 2, 3), keepdims=True) + 1e-9)
    total, difference = scaled.sum(2), (scaled[:, :, 0] - scaled[:, :, 1]).reshape(count, -1, 1)
    by_shift = -np.gradient(total, across, axis=-1)[..., None] * np.eye(2)[:, None]
    design = np.concatenate([by_shift, total[..., None] * offsets], -1).reshape(count, -1, 4)
    solution = np.linalg.solve(design.mT @ design + 1e-9 * np.eye(4), design.mT @ difference)
    remainder = np.sqrt(np.mean((difference - design @ solution) ** 2, (1, 2)))
    return solution[:, :2, 0], solution[:, 2:, 0], remainder
