"""The camera's sensor: from light to counts."""

import cv2
import numpy as np

from nelu3d.drivers.virtual.webcam import developed, mosaic
from nelu3d.profiles.virtual import VirtualSettings

_FULL_WELL_E = 20_000
_READ_NOISE_E = 6
_UNEVEN_RESPONSE = 0.003


def count_levels(settings: VirtualSettings) -> tuple[int, int]:
    """The counts in the dark and at saturation."""
    return 0 if settings.webcam else 2 ** (settings.bits - 7), 2**settings.bits - 1


class Sensor:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._rng = np.random.Generator(np.random.SFC64([seed, 2]))
        self._unevenness = np.empty(0, np.float32)

    def read(self, wells: np.ndarray, gain_db: float, settings: VirtualSettings) -> np.ndarray:
        """A frame, from each pixel's light as a share of what fills its well."""
        if settings.colour:
            neighbours = np.array([[-1, 1, 0], [1, -2, 1], [0, 1, -1]])
            wells = cv2.transform(wells, np.eye(3) + settings.crosstalk * neighbours)
        if settings.webcam:
            wells = mosaic(wells)
        if settings.noise:
            if self._unevenness.shape != wells.shape:
                self._unevenness = np.random.default_rng([self._seed, 3]).standard_normal(wells.shape, np.float32)
                self._unevenness *= _UNEVEN_RESPONSE
            sigma = np.sqrt(wells / _FULL_WELL_E + (_READ_NOISE_E / _FULL_WELL_E) ** 2)
            errors = sigma * self._rng.standard_normal(wells.shape, np.float32) + wells * self._unevenness
            wells = wells + settings.noise * errors
        signal = wells * 10 ** (float(gain_db) / 20)
        if settings.webcam:
            return developed(signal, settings)
        if settings.camera_gamma != 1:
            signal = np.maximum(signal, 0) ** (1 / settings.camera_gamma)
        black, clip = count_levels(settings)
        counts = np.clip(signal * (clip - black) + (black + 0.5), 0, clip)
        return counts.astype(np.uint8 if settings.bits == 8 else np.uint16)
