"""These faults of a capture's frames would otherwise be blamed on the board, the patterns or the exposure."""

from collections.abc import Sequence

import numpy as np

from nelu3d.core.errors import Refusal

_TILE_PX, _TILES = 32, 12  # along each side
_MIN_MOSAIC = 0.015  # the amplitude of the 2 x 2 pattern, over the brightness
_MIN_MOSAIC_IN_COLOURS = 0.08


class FrameFault(Refusal):
    """The frames can be read, but are not what their names say."""


def require_demosaicked(white: np.ndarray, patterns: Sequence[np.ndarray], what: str) -> None:
    if is_bayer_mosaic(white, patterns):
        raise FrameFault(
            f"{what} holds a colour camera's raw Bayer mosaic, not finished pictures.",
            "Demosaic (debayer) the frames, or set the camera's software to save RGB or mono.",
        )


def require_white_brightest(white: np.ndarray, patterns: Sequence[np.ndarray], black: np.ndarray, what: str) -> None:
    step = len(white) // 100 + 1
    white_level, *levels, black_level = (image[::step, ::step].mean() for image in (white, *patterns, black))
    if 1.05 * white_level < np.mean(levels) < black_level / 1.05:
        raise FrameFault(
            f"The white and black images of {what} are swapped: black is the brightest and white the darkest.",
            "Exchange their names. White is taken with the projector fully on.",
        )


def is_bayer_mosaic(white: np.ndarray, patterns: Sequence[np.ndarray] = ()) -> bool:
    """A projector's pixels can also repeat every two of the camera's, but they do not stay in step across the image."""
    if white.ndim == 3 or min(white.shape) < _TILE_PX:
        return False
    waves = _shortest_waves(white)
    in_step, present = _mosaic_strength(np.abs(waves.sum(0))), _mosaic_strength(np.abs(waves).sum(0))
    if in_step > max(_MIN_MOSAIC, 0.7 * present):
        return True
    # After white balance only coloured patterns show the mosaic.
    threshold = max(_MIN_MOSAIC_IN_COLOURS, 8 * present)
    return any(_mosaic_strength(np.abs(_shortest_waves(image)).sum(0)) > threshold for image in patterns[:3])


def _shortest_waves(image: np.ndarray) -> np.ndarray:
    """Return each tile's mean and its waves that alternate across, down and both ways, as (tiles, 2, 2)."""
    within = np.arange(_TILE_PX)
    rows, columns = (2 * np.linspace(0, (side - _TILE_PX) // 2, _TILES, dtype=int) for side in image.shape)
    tiles = np.lib.stride_tricks.sliding_window_view(image, (_TILE_PX, _TILE_PX))[rows[:, None], columns]
    basis = (np.hanning(_TILE_PX) * [np.ones(_TILE_PX), (-1.0) ** within]).astype(np.float32)
    return (basis @ tiles.astype(np.float32) @ basis.T).reshape(-1, 2, 2)


def _mosaic_strength(waves: np.ndarray) -> float:
    """Green against red and blue alternates both ways at once. Red against blue alternates across and down alike."""
    return float(max(waves[1, 1], min(waves[0, 1], waves[1, 0])) / (waves[0, 0] + 1e-9))
