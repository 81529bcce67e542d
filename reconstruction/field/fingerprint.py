"""The fixed grain of a camera's sensor, which shows which way round a picture is when nothing in the scene can.

Stripes look alike along their length, so a scan that is flipped along them still matches its calibration.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from nelu3d.core.errors import Refusal

_RUNS, _RUN_PX = 8, 128  # along each side of a large picture, so that its size costs nothing
_PERIOD_PX = 16  # of whatever repeats on every sensor: the colour mosaic, and JPEG's blocks
_HIGH_PASS = np.array([-1, -1, 4, -1, -1], np.float32)
_ROUNDING = 100  # a few times the variance that whole counts give the detail
_LEVELS = 32  # to one sigma, as stored
_MIN_LIKENESS = 9.0  # chance gives 1.5, one sigma
_FLIPS = {"mirrored left to right": (1, -1), "flipped top to bottom": (-1, 1), "turned upside down": (-1, -1)}


@dataclass(frozen=True, eq=False)
class Fingerprint:
    grain: np.ndarray  # int8 (rows, columns)

    @classmethod
    def of(cls, flashes: Iterable[np.ndarray]) -> "Fingerprint":
        """From photographs of different scenes."""
        grain = reduce(np.add, map(_grain, flashes))
        grain -= np.roll(grain, (_PERIOD_PX, _PERIOD_PX), (0, 1))
        return cls(np.rint(_LEVELS * grain / (grain.std() + 1e-9)).clip(-127, 127).astype(np.int8))

    def require_unflipped(self, flash: np.ndarray) -> None:
        """A picture that matches in no way passes, since a compressed one may show no grain."""
        if (grain := _grain(flash)).shape != self.grain.shape:
            return
        as_it_is = self._likeness(grain)
        for flip, (down, across) in _FLIPS.items():
            if self._likeness(grain[::down, ::across]) > max(_MIN_LIKENESS, 2 * as_it_is):
                raise Refusal(
                    f"The scan's pictures are {flip}: the sensor's grain matches the calibration's only that way.",
                    "Give the camera the mirror, flip and rotation settings of the sweep, and scan again.",
                )

    def _likeness(self, grain: np.ndarray) -> float:
        products = self.grain * grain
        return float(products.sum() / (np.linalg.norm(products) + 1e-9))


def _grain(image: np.ndarray) -> np.ndarray:
    """The finest detail, weighted by the light, with which the grain grows, and against edges and texture."""
    rows, columns = map(_sampled, image.shape[:2])
    sample = image.take(rows, 0).take(columns, 1).astype(np.float32)
    sample = sample if sample.ndim == 2 else cv2.transform(sample, np.ones((1, 3)))
    detail = cv2.sepFilter2D(sample, -1, _HIGH_PASS, _HIGH_PASS)  # blind to rows, columns and the joints between runs
    light = np.maximum(cv2.blur(sample, (5, 5)) - sample[::4, ::4].min(), 0)
    return detail * light / (cv2.blur(detail**2, (7, 7)) + _ROUNDING)


def _sampled(size: int) -> np.ndarray:
    """Places along one side that a flip maps on to each other."""
    if size <= _RUNS * _RUN_PX:
        return np.arange(size)
    starts = np.arange(_RUNS // 2) * (size // _RUNS // _PERIOD_PX * _PERIOD_PX)
    half = (starts[:, None] + np.arange(_RUN_PX)).ravel()
    half += size // 2 - 1 - half[-1]
    return np.r_[half, size - 1 - half[::-1]]
