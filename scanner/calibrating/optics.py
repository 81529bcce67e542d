"""Probe the optics before a calibration: whether the camera mirrors its picture, and how fine a wave it resolves."""

import logging
from typing import NamedTuple

import cv2
import numpy as np

from nelu3d.calibration.target.detection import as_grey, find_board
from nelu3d.core.errors import Refusal
from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.screen_photographer import MAX_LAG_FRAMES, ScreenPhotographer
from nelu3d.scanner.patterns.families import single_wave
from nelu3d.scanner.patterns.sets import MIN_PERIOD_PX, paint, stripe_index

_CELLS = 40  # along the shorter side of the picture
_LIT_SHARE = 0.1  # of the brightest cell
_MIN_CELLS, _MAJORITY = 20, 0.75
_MIN_CONTRAST = 0.6  # against the usual waves'; it leaves a margin for the rest of the volume
_MIN_CAMERA_PX, _MIN_BINNED_PX = 5.0, 2.7  # in a period, for the fit and for the search
_STEP = 1.2  # from one trial period to the next
log = logging.getLogger(__name__)


def require_unmirrored(photographer: Photographer, progress: Progress) -> None:
    """A chessboard or circle grid cannot show a mirroring camera, as ChArUco does. A strobe cannot show the ramps."""
    if photographer.profile.printed_board.type == "charuco" or not isinstance(photographer, ScreenPhotographer):
        return
    photographer.expose(progress)
    slides = photographer.slides
    down, across = np.indices(slides.white.shape)
    ramps = [(64 + 191 * (place / place.max())).astype(np.uint8) for place in (across, down)]
    # The lag may not be known yet, and late frames would swap the ramps.
    frames = [
        photographer.photograph(image, progress, MAX_LAG_FRAMES) for image in (slides.black, slides.white, *ramps)
    ]
    if _is_mirrored(*(bin_pixels(as_grey(frame), max(min(frame.shape[:2]) // _CELLS, 1)) for frame in frames)):
        raise Refusal(
            "The camera sees the projector's picture mirrored, so scans could come out as mirror images.",
            "Turn off the camera's mirror setting, and set the projector to front projection. If the light must pass "
            "by way of a mirror, calibrate with a ChArUco board.",
        )


def _is_mirrored(black: np.ndarray, white: np.ndarray, across: np.ndarray, down: np.ndarray) -> bool:
    """A surface that is lit and seen from the same side shows the projector's picture the right way round."""
    signal = white - black
    lit = cv2.erode((signal > _LIT_SHARE * signal.max()).view(np.uint8), None).view(np.bool_)
    (u_y, u_x), (v_y, v_x) = (np.gradient((ramp - black) / np.maximum(signal, 1e-3)) for ramp in (across, down))
    backwards = (u_x * v_y < u_y * v_x)[lit]
    return backwards.size >= _MIN_CELLS and bool(backwards.mean() > _MAJORITY)


class _Stripes(NamedTuple):
    amplitude: float  # in counts
    period_px: float  # of the camera


def find_finest_period_px(photographer: Photographer, progress: Progress) -> float | None:
    """Return it in projector pixels, or None if the rig takes no thorough scans or resolves no finer wave."""
    from nelu3d.reconstruction.field.calibration import search_binning  # which loads the engine

    if not (photographer.can_be_thorough and isinstance(photographer, ScreenPhotographer)):
        return None
    photographer.expose(progress)
    mode, settings = photographer.slides.mode, photographer.profile.patterns
    white = photographer.photograph(photographer.slides.white, progress, MAX_LAG_FRAMES)
    corners = find_board(white, photographer.profile.printed_board)
    on_board = corners.region(white.shape) if corners else np.ones(white.shape[:2], bool)
    columns = stripe_index(mode.width, mode.height, settings.angle_deg)
    length = int(columns.max()) + 1

    def photographed(period_px: float) -> _Stripes:
        # The lag may not be known yet, and a late frame would pass for lost contrast.
        images = paint(np.stack([single_wave(period_px, length, phase) for phase in (0, 0.5)]), columns)
        wave, inverse = (as_grey(photographer.photograph(image, progress, MAX_LAG_FRAMES)) for image in images)
        return _measure_stripes((np.float32(wave) - inverse) * on_board)

    usual_px = length / settings.periods
    usual = photographed(usual_px)
    min_camera_px = max(_MIN_CAMERA_PX, _MIN_BINNED_PX * search_binning(*white.shape[:2]))
    period_px = max(MIN_PERIOD_PX, usual_px * min_camera_px / usual.period_px)
    while period_px < usual_px:
        contrast = photographed(period_px).amplitude / (usual.amplitude + 1e-9)
        log.info("A wave of %.1f projector pixels keeps %.0f%% of its contrast", period_px, 100 * contrast)
        if contrast >= _MIN_CONTRAST:
            return round(period_px, 1)
        period_px *= _STEP
    return None


def _measure_stripes(image: np.ndarray) -> _Stripes:
    """The period is the median of the spectrum, by squared power so that noise hardly counts."""
    power = np.square(cv2.dft(image, flags=cv2.DFT_COMPLEX_OUTPUT), dtype=float).sum(2) + 1e-9
    frequency = np.hypot(np.fft.fftfreq(len(image))[:, None], np.fft.fftfreq(image.shape[1]))
    weights = np.bincount(np.intp(frequency * image.shape[1]).ravel(), np.square(power).ravel())
    median = np.searchsorted(weights.cumsum(), weights.sum() / 2) + 0.5
    return _Stripes(float(image.std()), image.shape[1] / float(median))
