"""The camera's sensor turns light into counts. A webcam adds a mosaic, a tone curve, sharpening and JPEG."""

import cv2
import numpy as np

from nelu3d.profiles.virtual import VirtualSettings

_FULL_WELL_E = 20_000
_READ_NOISE_E = 6
_UNEVEN_RESPONSE = 0.003
_RAW_TOP = 1023
_SHARPENING_PX = 1.2
_TOE = 0.01  # of the range; the curve's slope at black is finite


def count_levels(settings: VirtualSettings) -> tuple[int, int]:
    """Return the counts in the dark and at saturation."""
    return 0 if settings.webcam else 2 ** (settings.bits - 7), 2**settings.bits - 1


class Sensor:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._rng = np.random.Generator(np.random.SFC64([seed, 2]))
        self._unevenness = np.empty(0, np.float32)

    def read(self, wells: np.ndarray, gain_db: float, settings: VirtualSettings) -> np.ndarray:
        """Make a frame from each pixel's light, which is given as a share of its full well."""
        if settings.colour:
            neighbours = np.array([[-1, 1, 0], [1, -2, 1], [0, 1, -1]])
            wells = cv2.transform(wells, np.eye(3) + settings.crosstalk * neighbours)
        if settings.webcam:
            wells = _apply_mosaic(wells)
        if settings.noise:
            if self._unevenness.shape != wells.shape:
                self._unevenness = np.random.default_rng([self._seed, 3]).standard_normal(wells.shape, np.float32)
                self._unevenness *= _UNEVEN_RESPONSE
            sigma = np.sqrt(wells / _FULL_WELL_E + (_READ_NOISE_E / _FULL_WELL_E) ** 2)
            errors = sigma * self._rng.standard_normal(wells.shape, np.float32) + wells * self._unevenness
            wells = wells + settings.noise * errors
        signal = wells * 10 ** (float(gain_db) / 20)
        if settings.webcam:
            return _develop(signal, settings)
        if settings.camera_gamma != 1:
            signal = np.maximum(signal, 0) ** (1 / settings.camera_gamma)
        black, clip = count_levels(settings)
        counts = np.clip(signal * (clip - black) + (black + 0.5), 0, clip)
        return counts.astype(np.uint8 if settings.bits == 8 else np.uint16)


def _apply_mosaic(light: np.ndarray) -> np.ndarray:
    """Return what the pixels under an RGGB filter gather of RGB light."""
    raw = light[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    return raw


def tone_curve(light: np.ndarray, contrast: float) -> np.ndarray:
    """Apply a gamma with an S on top, from 0 to 1, as makers tune them. It is deliberately not sRGB."""
    low, high = _TOE**0.45, (1 + _TOE) ** 0.45
    encoded = ((light + _TOE) ** 0.45 - low) / (high - low)
    return encoded - contrast * np.sin(2 * np.pi * encoded) / (2 * np.pi)


def _develop(raw: np.ndarray, settings: VirtualSettings) -> np.ndarray:
    """Return the RGB uint8 frame that the computer receives, from the mosaic's signal as a share of its range."""
    counts = np.clip(raw * _RAW_TOP + 0.5, 0, _RAW_TOP).astype(np.uint16)
    curve = 255 * tone_curve(np.linspace(0, 1, _RAW_TOP + 1, dtype=np.float32), settings.tone_contrast)
    bgr = curve.take(cv2.cvtColor(counts, cv2.COLOR_BayerRGGB2BGR))
    soft = cv2.GaussianBlur(bgr, (0, 0), _SHARPENING_PX)
    sharp = np.clip(bgr + settings.sharpening * (bgr - soft) + 0.5, 0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", sharp, [cv2.IMWRITE_JPEG_QUALITY, settings.jpeg_quality])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
