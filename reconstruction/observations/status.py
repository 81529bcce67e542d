"""A status says why a pixel was or was not measured. `report.json` counts the pixels under these names."""

from enum import IntEnum

import numpy as np

from nelu3d.core.errors import Action, Refusal

OVEREXPOSED = "The scan is overexposed: its flash photograph is clipped.", "Shorten the exposure, or dim the light."
ONLY_THE_EMPTY_SCENE = "The scan shows only the empty scene.", "Put the object in the calibrated volume."
_MAX_CLIPPED = 0.03  # share of the tried pixels, most of which may be a wall, past which overexposure is blamed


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


def mark_dropped(status: np.ndarray, where: np.ndarray, reason: PixelStatus) -> np.ndarray:
    """Give those pixels this reason for being left out. One that is already left out keeps its first reason."""
    return np.where(where & (status == PixelStatus.measured), np.uint8(reason), status)


def nothing_measured(statuses: np.ndarray) -> Refusal:
    """Build the refusal for an empty result, from the statuses of the pixels that were tried."""
    commonest = np.bincount(statuses.ravel()).argmax()
    if np.count_nonzero(statuses == PixelStatus.clipped) > _MAX_CLIPPED * statuses.size:
        return Refusal(*OVEREXPOSED)
    if commonest == PixelStatus.outside_the_volume:
        return Refusal("Everything that is lit lies outside the calibrated volume.", "Move the object into it.")
    if commonest == PixelStatus.in_the_empty_scene:
        return Refusal(*ONLY_THE_EMPTY_SCENE)
    return Refusal(
        "The patterns in the scan match no surface in the calibration.",
        "Check that they are the sweep's patterns in the same order, that they neither blend, clip nor repeat "
        "within the volume, that the scan has the sweep's gamma (linear or sRGB), that the rig is in focus, and that "
        "the object is in the volume. If the camera or projector has been moved or changed, recalibrate.",
        Action.calibrate,
    )
