"""How much light the projector and the room give during an exposure, as shares of a pixel's well."""

import math

import numpy as np

from nelu3d.profiles.virtual import VirtualSettings

_WELLS_PER_FRAME = 0.8  # from a perfect matt white in the middle of the volume
_ANALOG_FLASH_S = 1.5e-3  # the flash that gives as much
_DLP_RIPPLE = 0.5  # a DLP's mirrors and colours spread the light unevenly over each frame


def projector_dose(settings: VirtualSettings, image: np.ndarray, start_s: float, duration_s: float) -> float:
    middle_s = start_s + duration_s / 2
    output = settings.brightness * (1 - settings.warm_up_drift * math.exp(-middle_s / settings.warm_up_s))
    output *= 1 + settings.lamp_drift * math.sin(2 * math.pi * middle_s / settings.lamp_drift_period_s)
    if settings.dynamic_contrast:
        output *= 1 - settings.dynamic_contrast * (1 - float(image.mean()) / 255)
    if settings.kind == "dlp":
        output *= 1 + _DLP_RIPPLE * _mean_wave(settings.refresh_hz, middle_s, duration_s)
    return _dose(settings, duration_s) * output


def room_dose(settings: VirtualSettings, start_s: float, duration_s: float) -> float:
    flicker = settings.flicker * _mean_wave(2 * settings.mains_hz, start_s + duration_s / 2, duration_s)
    return _dose(settings, duration_s) * settings.room_light * (1 + flicker)


def _dose(settings: VirtualSettings, duration_s: float) -> float:
    return _WELLS_PER_FRAME * duration_s * (1 / _ANALOG_FLASH_S if settings.kind == "analog" else settings.refresh_hz)


def _mean_wave(frequency_hz: float, middle_s: float, duration_s: float) -> float:
    """A cosine's mean over the exposure, which is zero over whole periods."""
    return math.cos(2 * math.pi * frequency_hz * middle_s) * float(np.sinc(frequency_hz * duration_s))
