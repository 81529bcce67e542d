"""Telling a camera that mirrors its picture, which a chessboard or a grid of circles cannot show.

A surface that is lit and seen from the same side shows the projector's picture the right way round.
"""

import cv2
import numpy as np

from nelu3d.calibration.target.detection import as_grey
from nelu3d.core.errors import Refusal
from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.screen_photographer import LONGEST_LAG_FRAMES, ScreenPhotographer

_CELLS = 40  # along the shorter side of the picture
_LIT_SHARE = 0.1  # of the brightest cell
_MIN_CELLS, _MAJORITY = 20, 0.75


def require_unmirrored(photographer: Photographer, progress: Progress) -> None:
    """A ChArUco board's markers tell by themselves, and an analog projector has only its film to show."""
    if photographer.profile.printed_board.type == "charuco" or not isinstance(photographer, ScreenPhotographer):
        return
    photographer.expose(progress)
    slides = photographer.slides
    down, across = np.indices(slides.white.shape)
    ramps = [(64 + 191 * (place / place.max())).astype(np.uint8) for place in (across, down)]
    # The lag may not be known yet, and late frames would swap the ramps.
    frames = [
        photographer.photograph(image, progress, LONGEST_LAG_FRAMES) for image in (slides.black, slides.white, *ramps)
    ]
    if _is_mirrored(*(bin_pixels(as_grey(frame), max(min(frame.shape[:2]) // _CELLS, 1)) for frame in frames)):
        raise Refusal(
            "The camera sees the projector's picture mirrored, so scans could come out as mirror images.",
            "Turn off the camera's mirror setting, and set the projector to front projection. If the light must pass "
            "by way of a mirror, calibrate with a ChArUco board.",
        )


def _is_mirrored(black: np.ndarray, white: np.ndarray, across: np.ndarray, down: np.ndarray) -> bool:
    signal = white - black
    lit = cv2.erode((signal > _LIT_SHARE * signal.max()).view(np.uint8), None).view(np.bool_)
    (u_y, u_x), (v_y, v_x) = (np.gradient((ramp - black) / np.maximum(signal, 1e-3)) for ramp in (across, down))
    backwards = (u_x * v_y < u_y * v_x)[lit]
    return backwards.size >= _MIN_CELLS and bool(backwards.mean() > _MAJORITY)
