"""Telling a scan that was mirrored or turned over from one that matches its calibration in no way."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.result import Result

_STEPS = ((1, -1), (-1, 1), (-1, -1))  # down and across
_MIN_MATCHED = 3.0  # pixels measured for each one that matched nothing


def require_unflipped(capture: Capture, preview: Callable[[Capture], Result]) -> None:
    """For a scan that has been refused. Stripes look alike along their length, so which flip it was stays unknown."""
    if any(_matches(_flipped(capture, *steps), preview) for steps in _STEPS):
        raise Refusal(
            "The scan matches its calibration only when it is flipped: its pictures are mirrored or upside down.",
            "Give the camera the mirror, flip and rotation settings of the sweep, and scan again.",
        )


def _matches(capture: Capture, preview: Callable[[Capture], Result]) -> bool:
    with suppress(Refusal):
        report = preview(capture).report
        return report["measured"]["pixels"] > _MIN_MATCHED * report["left_out"].get("no match", 0)
    return False


def _flipped(capture: Capture, down: int, across: int) -> Capture:
    def flip(image: np.ndarray) -> np.ndarray:
        return image[::down, ::across].copy()

    return Capture(
        flip(capture.white),
        tuple(map(flip, capture.patterns)),
        None if capture.black is None else flip(capture.black),
        None if capture.mask is None else flip(capture.mask),
        capture.empty and _flipped(capture.empty, down, across),
        capture.info,
    )
