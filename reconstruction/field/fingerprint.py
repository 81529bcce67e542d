"""The fixed grain of a camera's sensor shows whose a picture is and which way round, when nothing in the scene can.

Stripes look alike along their length, so a scan that is flipped along them still matches its calibration.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from nelu3d.core.errors import Refusal

_RUNS, _RUN_PX = 8, 128  # a large picture is sampled in runs along each side, which bounds the cost
_PERIOD_PX = 16  # of whatever repeats on every sensor: the colour mosaic, and JPEG's blocks
_HIGH_PASS = np.array([-1, -1, 4, -1, -1], np.float32)
_ROUNDING = 100  # a few times the variance that whole counts give the detail
_LEVELS = 32  # steps of the stored int8 to one sigma
_MIN_LIKENESS = 9.0  # normalised correlation; chance gives it a sigma of 1.5
_MAX_CHANCE = 4.5  # three of those sigmas
_MIN_REPEATABILITY = 0.1  # correlation; an uncompressed camera's is about 0.2, and JPEG leaves under 0.05
_FLIPS = {"mirrored left to right": (1, -1), "flipped top to bottom": (-1, 1), "turned upside down": (-1, -1)}


@dataclass(frozen=True, eq=False)
class Fingerprint:
    grain: np.ndarray  # int8 (rows, columns)
    repeatability: float = 0.0  # how alike the grain is in two halves of the sweep; older files do not say

    @classmethod
    def of(cls, flashes: Iterable[np.ndarray]) -> "Fingerprint":
        """Estimate the grain from flash photographs of different scenes."""
        grains = list(map(_extract_grain, flashes))
        halves = [reduce(np.add, grains[start::2], np.zeros_like(grains[0])) for start in (0, 1)]
        one, other = (half - np.roll(half, (_PERIOD_PX, _PERIOD_PX), (0, 1)) for half in halves)
        grain, alike = one + other, np.vdot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9)
        return cls(np.rint(_LEVELS * grain / (grain.std() + 1e-9)).clip(-127, 127).astype(np.int8), float(alike))

    def check(self, flash: np.ndarray) -> bool:
        """Refuse a flipped picture. Return False if the grain is missing from it, though the sweep showed it well."""
        if (grain := _extract_grain(flash)).shape != self.grain.shape:
            return True
        as_it_is = self._likeness(grain)
        for flip, (down, across) in _FLIPS.items():
            if self._likeness(grain[::down, ::across]) > max(_MIN_LIKENESS, 2 * as_it_is):
                raise Refusal(
                    f"The scan's pictures are {flip}: the sensor's grain matches the calibration's only that way.",
                    "Give the camera the mirror, flip and rotation settings of the sweep, and scan again.",
                )
        return as_it_is > _MAX_CHANCE or self.repeatability < _MIN_REPEATABILITY

    def _likeness(self, grain: np.ndarray) -> float:
        products = self.grain * grain
        return float(products.sum() / (np.linalg.norm(products) + 1e-9))


def _extract_grain(image: np.ndarray) -> np.ndarray:
    """Extract the finest detail, weighted up by the light and down by edges and texture."""
    rows, columns = map(_choose_places, image.shape[:2])
    sample = image.take(rows, 0).take(columns, 1).astype(np.float32)
    sample = sample if sample.ndim == 2 else cv2.transform(sample, np.ones((1, 3)))
    detail = cv2.sepFilter2D(sample, -1, _HIGH_PASS, _HIGH_PASS)  # blind to rows, columns and the joints between runs
    light = np.maximum(cv2.blur(sample, (5, 5)) - sample[::4, ::4].min(), 0)
    return detail * light / (cv2.blur(detail**2, (7, 7)) + _ROUNDING)


def _choose_places(size: int) -> np.ndarray:
    """Choose places along one side so that a flip maps them onto each other."""
    if size <= _RUNS * _RUN_PX:
        return np.arange(size)
    starts = np.arange(_RUNS // 2) * (size // _RUNS // _PERIOD_PX * _PERIOD_PX)
    half = (starts[:, None] + np.arange(_RUN_PX)).ravel()
    half += size // 2 - 1 - half[-1]
    return np.r_[half, size - 1 - half[::-1]]
