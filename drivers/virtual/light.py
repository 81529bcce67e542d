"""How much light the lamp and the room give the sensor during an exposure, and when a DLP gives it.

An exposure starts at one time, or at one for each row, (rows, 1, 1), under a rolling shutter.
"""

import math

import numpy as np

from nelu3d.drivers.virtual.optics import LUMINANCE, ProjectorLens
from nelu3d.profiles.virtual import VirtualSettings

_WELLS_PER_FRAME = 0.8  # from a perfect matt white in the middle of the volume, at f/2, if no lumens are given
_ANALOG_FLASH_S = 1.5e-3  # the flash that gives as much
_FULL_WELL_LUX_S = 0.78  # on a sensor of ISO 100
_TRANSMISSION = 0.9  # of the camera's lens
_WHEEL_TURNS = 2  # in each frame, of a red, a green and a blue segment

Start = float | np.ndarray


def count_wells_per_s(settings: VirtualSettings, lens: ProjectorLens) -> float:
    """Return how fast a perfect matt white in the middle of the volume fills a pixel."""
    aperture = 2**-settings.filter_stops / (4 * settings.f_number**2)
    if settings.lumens:
        return settings.lumens / lens.picture_m2 * _TRANSMISSION * aperture / _FULL_WELL_LUX_S
    return (
        16 * aperture * _WELLS_PER_FRAME * (1 / _ANALOG_FLASH_S if settings.kind == "analog" else settings.refresh_hz)
    )


def lamp_output(settings: VirtualSettings, image: np.ndarray, time_s: float) -> float:
    output = settings.brightness * (1 - settings.warm_up_drift * math.exp(-time_s / settings.warm_up_s))
    output *= 1 + settings.lamp_drift * math.sin(2 * math.pi * time_s / settings.lamp_drift_period_s)
    if settings.dynamic_contrast:
        output *= 1 - settings.dynamic_contrast * (1 - float(image.mean()) / 255)
    return output


def room_output(settings: VirtualSettings, start_s: Start, duration_s: float) -> np.ndarray:
    """A cosine's mean over the exposure is zero over whole periods."""
    hz = 2 * settings.mains_hz
    flicker = settings.flicker * np.cos(2 * np.pi * hz * (start_s + duration_s / 2)) * np.sinc(hz * duration_s)
    return np.asarray(settings.room_light * (1 + flicker), np.float32)


def cuts_wheel(settings: VirtualSettings, duration_s: float) -> bool:
    """Return whether this exposure sees a DLP's colours and greys in the making."""
    turns = _WHEEL_TURNS * settings.refresh_hz * duration_s
    return settings.kind == "dlp" and abs(math.remainder(turns, 1)) > 1e-3 * turns


def pulse_light(
    settings: VirtualSettings, mean: np.ndarray, white: np.ndarray, start_s: Start, duration_s: float
) -> np.ndarray:
    """Return a DLP's light in an exposure, from its mean over a frame and that of white, all (rows, columns, bands).

    Each mirror is on for the first part of each segment, for as long as its grey asks.
    """
    duty = (mean / np.maximum(white, 1e-9)).clip(0, 1)
    turns_per_s = _WHEEL_TURNS * settings.refresh_hz
    first = start_s * turns_per_s % 1

    def segments_lit(turns: Start) -> np.ndarray:
        whole, part = np.divmod(np.asarray(turns, np.float32), 1)
        return whole * duty + np.minimum(np.maximum(3 * part - np.arange(3, dtype=np.float32), 0), duty)

    shares = (segments_lit(first + duration_s * turns_per_s) - segments_lit(first)) / (duration_s * turns_per_s)
    return white * (shares if settings.colour else shares @ LUMINANCE.T)
