"""A wrong flash or a flickering room spoils every pixel's colour. Both are looked for after a refusal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import pairwise

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.derived_frames import DERIVED
from nelu3d.core.errors import Refusal
from nelu3d.core.frame_faults import FrameFault
from nelu3d.core.images import bin_pixels

_WIDTH_PX = 200  # of the grid on which light is compared, where noise no longer matters
_MIN_SHARE = 0.01  # of the picture, in which a fault must show
_MAX_OVERSHOOT = 1.15  # of the patterns over the flash
_MAX_UNEVENNESS = 2.5  # of that ratio from one part of the picture to another
_NO_FLASH = 20  # times dimmer than the patterns, a flash is mostly noise
_PATCH = 9, 9  # on the grid
_MIN_AGREEMENT = 0.9  # the mean sign of a change
_MAX_FLICKER = 0.02  # of the projector's light
_FLASH_REMEDY = (
    "Take white with the projector itself showing full white, at the same exposure and gain as the patterns."
)
_MIN_PATTERNS, _MIN_LIGHT = 3, 0.02  # of the sensor's range; with less, nothing can be told


def explain_flicker(capture: Capture) -> Refusal | None:
    if len(capture.patterns) < _MIN_PATTERNS or capture.black is None:
        return None
    white, black, *patterns = map(_shrink, (capture.white, capture.black, *capture.patterns[:4]))
    changes = [black - frame for frame in patterns]  # the projector only adds, so no pattern is darker than black
    in_shadow = np.abs(white - black) < 2 * (black - (capture.info.black_level or 0))
    for one, other in pairwise(patterns):  # where the room's light rules, it moves every pixel the same way
        if in_shadow.any() and abs(np.sign(one - other)[in_shadow].mean()) > _MIN_AGREEMENT:
            change = np.abs(one - other)  # the projector's stray light does that too, but by less than its white
            changes.append(change * in_shadow * (change > white - black))
    counts = max(np.percentile(change, 100 * (1 - _MIN_SHARE)) for change in changes)
    depth = counts / max(np.percentile(np.max([white, *patterns], 0) - black, 99), _MIN_LIGHT * capture.clip_level)
    if depth < _MAX_FLICKER:
        return None
    return Refusal(
        f"The room light seems to flicker with the mains: it changes by {depth:.0%} of the projector's light from one "
        "photograph to the next.",
        "Turn it off, or expose for a whole number of its flickers, which are 10 ms at 50 Hz and 8.33 ms at 60 Hz. "
        "A rig's exposure.mains_hz does that.",
    )


@contextmanager
def blaming_the_light(captures: Iterable[Capture]) -> Iterator[None]:
    """Put a fault of the light before a refusal that may be only its symptom. The captures are read only then."""
    try:
        yield
    except FrameFault:
        raise
    except Refusal as symptom:
        cause = None
        with suppress(Refusal):
            cause = next(filter(None, (explain_flicker(each) or _explain_flash(each) for each in captures)), None)
        if cause is None:
            raise
        raise Refusal(cause.cause, f"{cause.remedy} It ended in this: {symptom.cause}") from symptom


def _explain_flash(capture: Capture) -> Refusal | None:
    """Within any patch of a few stripes, the brightest pattern about reaches the projector's own white."""
    if DERIVED in capture.info.rig:
        return _explain_derived_flash(capture)
    black = _shrink(reduce(np.minimum, capture.patterns) if capture.black is None else capture.black)
    flash, patterns = (
        cv2.dilate(_shrink(each) - black, np.ones(_PATCH, np.uint8))
        for each in (capture.white, reduce(np.maximum, capture.patterns))
    )
    if len(capture.patterns) < _MIN_PATTERNS or np.percentile(patterns, 99) < _MIN_LIGHT * capture.clip_level:
        return None
    lit = np.logical_or(*(each > 0.2 * np.percentile(each, 99) for each in (flash, patterns)))
    low, middle, high = np.percentile(patterns[lit] / np.maximum(flash[lit], 0.5), [2, 50, 98])
    # Slow patterns are dim over whole patches too, but they never outshine their flash, nor leave its light unlit.
    is_impossible = high > _MAX_OVERSHOOT or _NO_FLASH * low < high
    if is_impossible and high > _MAX_UNEVENNESS * low and middle < _NO_FLASH:
        return Refusal(
            "The white photograph seems to be lit by another lamp: its shading and shadows are not the patterns'.",
            _FLASH_REMEDY,
        )
    if middle > _MAX_OVERSHOOT:
        return Refusal(
            f"The white photograph is dimmer than the patterns: it has about {1 / middle:.0%} of their light.",
            _FLASH_REMEDY,
        )
    return None


def _explain_derived_flash(capture: Capture) -> Refusal:
    return Refusal(
        f"There is no white photograph, so one was derived from the {len(capture.patterns)} patterns.",
        "That suits only phase shifts, or eight or more patterns that reach white and black. Otherwise add white.png.",
    )


def _shrink(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(bin_pixels(image.astype(np.float32), max(image.shape[1] // _WIDTH_PX, 1))).mean(-1)
