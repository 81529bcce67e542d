"""From a camera's counts to rough amounts of light, for the decisions that are made while photographing.

A camera that is not linear is taken to follow sRGB. That is near enough to expose and to compare two frames by. The
calibration measures the true curve, and measurements use only that.
"""

from functools import lru_cache

import cv2
import numpy as np

from nelu3d.drivers.camera.contract import CameraInfo

_SHOULDER = 0.97  # of the range. Above it a tone curve is nearly flat, and compression blurs what has clipped


def clip_counts(camera: CameraInfo) -> float:
    """Counts at or above this have clipped."""
    if camera.linear:
        return camera.clip_level
    return camera.black_level + _SHOULDER * (camera.clip_level - camera.black_level)


def light_of(counts: np.ndarray, camera: CameraInfo) -> np.ndarray:
    """float32, from 0 at black to 1 at clipping."""
    black, clip = np.float32(camera.black_level), np.float32(clip_counts(camera))
    if camera.linear:
        return (counts.astype(np.float32) - black) / (clip - black)
    if counts.dtype == np.uint8 and counts.ndim > 1:
        return cv2.LUT(counts, _table(camera))
    encoded = (counts.astype(np.float32) - black) / (clip - black)
    return np.where(encoded < 0.04045, encoded / 12.92, ((np.maximum(encoded, 0) + 0.055) / 1.055) ** 2.4)


@lru_cache(maxsize=2)
def _table(camera: CameraInfo) -> np.ndarray:
    return light_of(np.arange(256), camera)
