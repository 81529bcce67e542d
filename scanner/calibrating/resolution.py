"""Finding the finest wave that the projector and the camera together resolve on the board."""

import logging
from typing import NamedTuple

import cv2
import numpy as np

from nelu3d.calibration.target.detection import as_grey, find_board
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.calibration import search_binning
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.screen_photographer import LONGEST_LAG_FRAMES, ScreenPhotographer
from nelu3d.scanner.patterns.families import single_wave
from nelu3d.scanner.patterns.sets import MIN_PERIOD_PX, paint, stripe_index

_MIN_CONTRAST = 0.6  # against the usual waves'; it leaves a margin for the rest of the volume
_MIN_CAMERA_PX, _MIN_BINNED_PX = 5.0, 2.7  # in a period, for the fit and for the search
_STEP = 1.2  # from one trial period to the next

log = logging.getLogger(__name__)


class _Stripes(NamedTuple):
    amplitude: float  # in counts
    period_px: float  # of the camera


def find_finest_period_px(photographer: Photographer, progress: Progress) -> float | None:
    """In projector pixels. None if the rig takes no thorough scans, or resolves nothing finer than its usual waves."""
    if not (photographer.can_be_thorough and isinstance(photographer, ScreenPhotographer)):
        return None
    photographer.expose(progress)
    mode, settings = photographer.slides.mode, photographer.profile.patterns
    white = photographer.photograph(photographer.slides.white, progress, LONGEST_LAG_FRAMES)
    corners = find_board(white, photographer.profile.printed_board)
    on_board = corners.region(white.shape) if corners else np.ones(white.shape[:2], bool)
    columns = stripe_index(mode.width, mode.height, settings.angle_deg)
    length = int(columns.max()) + 1

    def photographed(period_px: float) -> _Stripes:
        # The lag may not be known yet, and a late frame would pass for lost contrast.
        images = paint(np.stack([single_wave(period_px, length, phase) for phase in (0, 0.5)]), columns)
        wave, inverse = (as_grey(photographer.photograph(image, progress, LONGEST_LAG_FRAMES)) for image in images)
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
