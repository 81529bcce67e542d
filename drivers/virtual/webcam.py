"""A webcam's sensor and processing: Bayer mosaic, demosaicking, tone curve, sharpening and JPEG."""

import cv2
import numpy as np

from nelu3d.profiles.virtual import VirtualSettings

_RAW_TOP = 1023
_SHARPENING_PX = 1.2
_TOE = 0.01  # of the range; the curve's slope at black is finite


def mosaic(light: np.ndarray) -> np.ndarray:
    """What the pixels under an RGGB filter gather of RGB light."""
    raw = light[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    return raw


def tone_curve(light: np.ndarray, contrast: float) -> np.ndarray:
    """From 0 to 1: a gamma with an S on top, as makers tune them. It is deliberately not sRGB."""
    low, high = _TOE**0.45, (1 + _TOE) ** 0.45
    encoded = ((light + _TOE) ** 0.45 - low) / (high - low)
    return encoded - contrast * np.sin(2 * np.pi * encoded) / (2 * np.pi)


def developed(raw: np.ndarray, settings: VirtualSettings) -> np.ndarray:
    """The RGB uint8 frame that the computer receives, from the mosaic's signal as a share of its range."""
    counts = np.clip(raw * _RAW_TOP + 0.5, 0, _RAW_TOP).astype(np.uint16)
    curve = 255 * tone_curve(np.linspace(0, 1, _RAW_TOP + 1, dtype=np.float32), settings.tone_contrast)
    bgr = curve.take(cv2.cvtColor(counts, cv2.COLOR_BayerRGGB2BGR))
    soft = cv2.GaussianBlur(bgr, (0, 0), _SHARPENING_PX)
    sharp = np.clip(bgr + settings.sharpening * (bgr - soft) + 0.5, 0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", sharp, [cv2.IMWRITE_JPEG_QUALITY, settings.jpeg_quality])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
