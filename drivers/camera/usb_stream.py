"""This takes fresh frames from a camera with no trigger, a queue of unknown length and a rolling shutter."""

import math
from collections import deque

import cv2
import numpy as np

from nelu3d.core.errors import DeviceError
from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.drivers.clock import Clock

_MAX_QUEUE = 32  # V4L2 allows no more
_WAITED = 0.5  # of a frame period. A frame that took this long to come was not in the queue
_IN_FLIGHT = 4  # frames under way when one arrives: one exposing, one being read out, two in the camera's processing
_CONTROL_DELAY = 3  # frames until a new setting reaches the sensor
_MAX_UNSETTLED = 9
_MAX_LOST = 3
_CELL_PX = 6
_STILL_COUNTS, _NOISY_COUNTS = 1.0, 6.0


class Stream:
    def __init__(self, capture: cv2.VideoCapture, grab_waits: bool, period_s: float, clock: Clock) -> None:
        self._capture, self._grab_waits, self._period_s, self._clock = capture, grab_waits, period_s, clock
        self.setting_changed = True
        self._noise_counts: deque[float] = deque(maxlen=3)  # the change between frames, when it last stopped falling

    def grab_fresh(self, progress: Progress) -> np.ndarray:
        """Return a BGR frame, every row of which was exposed after this call began."""
        began_s = self._clock.now()
        period_s = max(self._period_s, self._drain(progress))
        arrived = max(math.ceil((self._clock.now() - began_s) / period_s - 0.05), 2)  # since the call
        for _ in range(max(_IN_FLIGHT - 1 - arrived, 0) + _CONTROL_DELAY * self.setting_changed):
            progress.check()
            self._grab_next(decode=False)
        self.setting_changed = False
        return self._grab_settled(progress)

    def require_alive(self) -> None:
        self._grab_next(decode=False)

    def _drain(self, progress: Progress) -> float:
        """Drop frames until two in a row had to be waited for, and return the last wait.

        One wait may only mean that the computer was busy.
        """
        waits = 0
        for _ in range(_MAX_QUEUE + 2):
            progress.check()
            began_s = self._clock.now()
            self._grab_next(decode=False)
            waited_s = self._clock.now() - began_s
            waits = waits + 1 if waited_s > _WAITED * self._period_s else 0
            if waits == 2:
                break
        return waited_s

    def _grab_settled(self, progress: Progress) -> np.ndarray:
        """Return the first frame that repeats the one before, since noise reduction blends old frames into new ones.

        The first to be compared is the last that may hold old light. A scene that moves never repeats. Its last
        frame is returned, by when any blending has died away.
        """
        frame, before = self._grab_next(), math.inf
        for _ in range(_MAX_UNSETTLED):
            progress.check()
            previous, frame = frame, self._grab_next()
            change = _measure_change(previous, frame)
            if change <= max(_STILL_COUNTS, 1.25 * min(self._noise_counts, default=0)):
                break
            if 0.8 * before < change <= _NOISY_COUNTS:
                self._noise_counts.append(change)
                break
            before = change
        return frame

    def _grab_next(self, decode: bool = True) -> np.ndarray:
        """Under DirectShow, `read` passes off an unfilled frame as a picture, so its two halves are asked apart."""
        for _ in range(_MAX_LOST):
            if not self._capture.grab():
                continue
            if self._grab_waits and not decode:
                return np.empty(0)
            filled, frame = self._capture.retrieve()
            if filled and frame is not None and frame.size:
                return frame
        raise DeviceError(
            "The camera sends no pictures.",
            "Close any other program that uses it, and plug it straight into the computer, with no hub.",
        )


def _measure_change(first: np.ndarray, second: np.ndarray) -> float:
    """Return the 99th percentile of the change between two frames, in counts."""
    if first.shape != second.shape:
        return math.inf
    return float(np.percentile(np.abs(bin_pixels(cv2.subtract(first, second, dtype=cv2.CV_32F), _CELL_PX)), 99))
