"""Why a pixel was or was not measured. `report.json` counts the pixels under these names."""

from enum import IntEnum

import numpy as np


class PixelStatus(IntEnum):
    measured = 0
    outside_the_volume = 1
    masked = 2
    too_dark = 3
    in_the_empty_scene = 4
    clipped = 5
    no_match = 6
    ambiguous = 7
    too_steep = 8
    on_an_edge = 9
    too_uncertain = 10


def dropped(status: np.ndarray, where: np.ndarray, reason: PixelStatus) -> np.ndarray:
    """A pixel that is already left out keeps its first reason."""
    return np.where(where & (status == PixelStatus.measured), np.uint8(reason), status)
