"""Telling pattern from flash by what the images show, for a burst in which a trigger may have been lost or added."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nelu3d.core.images import bin_pixels

_MIN_CHANGE = 0.06  # between two signatures; a scene that merely moves changes less from one image to the next
_NEIGHBOURS = 4
_SIGNATURE_WIDTH_PX = 240


@dataclass(frozen=True)
class Pairing:
    firsts: dict[int, int]  # for each frame's number, the index of its pattern image; the flash is the next
    timed: bool  # whether every trigger is accounted for, which proves the numbers


def measure_signature(image: np.ndarray, black_level: float) -> np.ndarray:
    """Return the logarithms of each channel's brightness and of the stripes' contrast. Motion hardly changes them."""
    small = np.atleast_3d(bin_pixels(image.astype(np.float32), max(1, image.shape[1] // _SIGNATURE_WIDTH_PX)))
    brightness = np.maximum(small.mean((0, 1)) - black_level, 0) + 1
    stripes = sum(np.abs(np.diff(small, axis=axis)).mean() for axis in (0, 1)) + 0.1
    return np.log([*brightness, stripes / brightness.mean()])


def pair_up(signatures: np.ndarray, to_flash: np.ndarray, asked: int, counted: bool) -> Pairing:
    """`to_flash` is the signature's change in a trial pair. `counted` says that images and triggers were as many."""
    if len(signatures) < 2:
        return Pairing({}, False)
    known = float(np.linalg.norm(to_flash))
    # A trial on a dark scene shows nothing, but a flash is always the less striped.
    direction = to_flash / known if known > 2 * _MIN_CHANGE else -np.eye(len(to_flash))[-1]
    changes = np.diff(signatures, axis=0)
    along = changes @ direction
    oriented = np.pad(changes * np.sign(along)[:, None], ((_NEIGHBOURS, _NEIGHBOURS), (0, 0)), mode="reflect")
    usual = np.median(sliding_window_view(oriented, 2 * _NEIGHBOURS + 1, axis=0), axis=-1)
    typical = np.linalg.norm(oriented[_NEIGHBOURS:-_NEIGHBOURS] - usual, axis=1) < 0.5 * np.linalg.norm(usual, axis=1)
    clear = typical & (np.abs(along) > max(_MIN_CHANGE, 0.2 * known))
    # One trigger lost and another added leave the count right, and swap everything between them.
    if counted and not (clear & (along < 0))[::2].any():
        return Pairing({number: 2 * number for number in range(asked)}, True)
    rising = np.pad(clear & (along > 0), 1)
    firsts, number, next_image = {}, 0, 0
    for first in map(int, np.flatnonzero(rising[1:-1] & ~rising[:-2] & ~rising[2:])):
        number += (first - next_image + 1) // 2  # a lone image is a frame that lost its other half
        firsts[number] = first
        number, next_image = number + 1, first + 2
    return Pairing(firsts, not counted and number + (len(signatures) - next_image + 1) // 2 == asked)
