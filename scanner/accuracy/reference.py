"""How the light on the background has changed since the empty scene was captured.

Patterns that slide along the baseline look exactly like an object at another depth, so no scan can notice them by
itself. The background is known not to have moved.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from nelu3d.scanner.acquisition.brackets import light_ratio
from numpy.lib.stride_tricks import sliding_window_view

from nelu3d.core.capture import Capture
from nelu3d.core.images import binned

_GRID_WIDTH_PX = 480
_TILE_PX, _TILE_STEP_PX = 18, 26  # with one pixel all round for the gradient
_LEVELS = (0.03, 0.97)  # of the sensor's range, between which white is of use
_WHITE_CHANGE, _WHITE_UNEVENNESS = 0.15, 0.06  # lamps age, and an object throws light on its surroundings
_LEAST_CONTRAST = 0.05
_FEWEST_TILES, _LEAST_SHARE = 8, 0.15  # of the tiles that are lit in the empty scene


@dataclass(frozen=True)
class Drift:
    """Medians over the tiles of background."""

    shift_mm: float  # the error in depth that the patterns' movement would cause in the middle of the volume
    change: float  # what neither that movement nor a change of brightness explains, as a share of white


def measure_drift(capture: Capture, empty: Capture, parallax_px_per_mm: tuple[float, float]) -> Drift | None:
    """None if too little of the empty scene is lit and still in view."""
    factor = max(1, round(capture.white.shape[1] / _GRID_WIDTH_PX))
    (span, lit, light), (span_then, lit_then, light_then) = _tiles(capture, factor), _kept_tiles(empty, factor)
    same = lit & lit_then
    blocks, blocks_then = (s[same].mean(1).reshape(-1, 3, _TILE_PX // 3, 3, _TILE_PX // 3) for s in (span, span_then))
    ratio = blocks.mean((2, 4)) / blocks_then.mean((2, 4)) / light_ratio(capture, empty)
    level = ratio.mean((1, 2))
    same[same] = (np.abs(level - 1) < _WHITE_CHANGE) & (np.ptp(ratio, axis=(1, 2)) < _WHITE_UNEVENNESS)
    now, then = _colours(light[same], span[same]), _colours(light_then[same], span_then[same])
    striped = then.std((2, 3)).max(1, initial=0) > _LEAST_CONTRAST
    if striped.sum() < max(_FEWEST_TILES, _LEAST_SHARE * lit_then.sum()):
        return None
    shift_mm, change = _explain(now[striped], then[striped], np.divide(parallax_px_per_mm, factor).tolist())
    return Drift(float(np.median(np.abs(shift_mm))), change)


def _tiles(capture: Capture, factor: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """White (tiles, bands, y, x), whether it is usable, and the patterns (tiles, patterns, bands, y, x), less black."""
    dark = capture.info.black_level or 0

    def cut(frame: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(np.atleast_3d(binned(frame, factor)), (_TILE_PX, _TILE_PX), (0, 1))
        tiles = windows[::_TILE_STEP_PX, ::_TILE_STEP_PX].astype(np.float32)
        return (tiles.reshape(-1, *tiles.shape[2:]) - np.float32(dark)) / np.float32(capture.clip_level - dark)

    white, black = cut(capture.white), np.float32(0) if capture.black is None else cut(capture.black)
    span = white - black
    lit = (span.min((1, 2, 3)) > _LEVELS[0]) & (white.max((1, 2, 3)) < _LEVELS[1])
    return span, lit, np.stack([cut(pattern) - black for pattern in capture.patterns], 1)


_kept_tiles = lru_cache(1)(_tiles)  # one empty scene serves scan after scan


def _colours(light: np.ndarray, span: np.ndarray) -> np.ndarray:
    return (light / span[:, None]).reshape(-1, light.shape[1] * light.shape[2], _TILE_PX, _TILE_PX)


def _explain(now: np.ndarray, then: np.ndarray, parallax: list[float]) -> tuple[np.ndarray, float]:
    """Each tile's difference as a change of depth, a gain and an offset; and the median of what remains."""
    mean, difference = (now + then) / 2, (now - then)[..., 1:-1, 1:-1]
    across, down = mean[..., 1:-1, 2:] - mean[..., 1:-1, :-2], mean[..., 2:, 1:-1] - mean[..., :-2, 1:-1]
    by_depth = -(across * parallax[0] + down * parallax[1]) / 2
    design = np.stack([by_depth, mean[..., 1:-1, 1:-1], np.ones_like(by_depth)], 1).reshape(len(now), 3, -1)
    normal = design @ design.mT + np.float32(1e-4) * np.eye(3, dtype=np.float32)
    solution = np.linalg.solve(normal, design @ difference.reshape(len(now), -1, 1))
    left = difference - (solution.mT @ design).reshape(difference.shape)
    # Noise differs from pixel to pixel, even after demosaicing at two pixels apart. A change of the light does not.
    pairs = (left[..., 2:] * left[..., :-2], left[..., 2:, :] * left[..., :-2, :])
    variance = max(float(np.median(pair.mean((1, 2, 3)))) for pair in pairs)
    return solution[:, 0, 0], max(variance, 0) ** 0.5
