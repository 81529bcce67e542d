"""Further exposures, taken only where one cannot hold both the dark and the glossy parts of an object."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.scanner.acquisition.exposure import TARGET_LEVEL, brightest_channel, clip_counts, linearise
from nelu3d.scanner.acquisition.photographer import TRIES, OnFrame, Photographer
from nelu3d.scanner.acquisition.steadiness import Take, bin_to_grid, compare_frames

MAX_BRACKETS = 3
_WEAK_LEVEL = 0.06  # of the sensor's range
_MAX_STEP = 14  # whatever clips in one exposure is then not weak in the next shorter one
_MIN_STEP = 1.9
_WEAK_SHARE, _CLIPPED_SHARE = 0.04, 0.005  # of the object. Every outline fades, and a few glints cost nothing
_STRIPE_CONTRAST = 0.12  # standard deviation, as a share of white. Light that has bounced into a shadow has less
_FADING = 0.25  # the spread of white, beyond which a dark patch is only the edge of a shadow
_GRID_WIDTH_PX = 400
_WINDOW_PX = (9, 9)

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Survey:
    """A survey shows how well one take exposes the object, on a small grid."""

    size: int  # of the object, in the grid's pixels
    weak_white: np.ndarray  # the white level of each pixel that the stripes reach but that is too dark

    @classmethod
    def of(cls, take: Take, empty: Capture | None) -> "_Survey":
        capture, camera = take.capture, take.camera
        (first, white, black), again = _downsample_frames(capture, take), _downsample(take.repeat, camera)
        span = cv2.blur(white - black, (3, 3))
        dark = cv2.erode(np.uint8(span < _WEAK_LEVEL), np.ones((3, 3), np.uint8)).astype(bool)
        noise = float(np.std((first - again)[dark])) / 2**0.5 if dark.any() else 0
        ours = span > max(2 * noise, 1e-3)
        if empty is not None:
            # It is scaled by its flash, since a webcam's counts do not follow its exposure.
            before, was_white, was_black = _downsample_frames(empty, take)
            before = black + span * np.clip((before - was_black) / np.maximum(was_white - was_black, 1e-4), 0, 1)
            ours &= cv2.blur((first - before) * (again - before), _WINDOW_PX) > (0.2 * span) ** 2 + noise**2
        dark &= ours
        weight = dark / np.maximum(span, 1e-3)
        count = np.maximum(cv2.blur(np.float32(dark), _WINDOW_PX), 1e-3)
        one, other = (first - black) * weight, (again - black) * weight

        def mean(values: np.ndarray) -> np.ndarray:
            return cv2.blur(values, _WINDOW_PX) / count

        striped = mean(one * other) - mean(one) * mean(other) > _STRIPE_CONTRAST**2  # the two share no noise
        even = mean(dark * span**2) < (1 + _FADING**2) * mean(dark * span) ** 2
        weak = dark & (count > 0.5) & striped & even
        return cls(int(np.count_nonzero(ours & ~dark | weak)), white[weak])


def add_brackets(
    photographer: Photographer, take: Take, empty: Capture | None, progress: Progress
) -> tuple[Take, Refusal | None]:
    """Return the take with the brackets that it needs, and what spoils them. A fixed exposure gets none."""
    if photographer.profile.exposure.exposure_us:
        return take, None
    takes, survey = [take], _Survey.of(take, empty)
    problem: Refusal | None = None

    def add(exposure_us: float) -> Take:
        nonlocal problem
        takes.append(_take_bracket(photographer, exposure_us, len(takes) - 1, progress))
        problem = takes[-1].problem(needs_light=False)
        return takes[-1]

    def room() -> bool:
        return len(takes) <= MAX_BRACKETS and not problem

    longest = shortest = take
    while room() and (exposure_us := _choose_longer_us(photographer, longest, survey)):
        longest = add(exposure_us)
        survey = replace(_Survey.of(longest, empty), size=survey.size)  # a clipped background would count as object
    while room() and (exposure_us := _find_shorter_us(photographer, shortest, survey.size, progress)):
        shortest = add(exposure_us)
    return _attach_brackets(photographer, take, takes[1:], problem, progress)


def add_bracket_at(
    photographer: Photographer, take: Take, exposure_us: float, progress: Progress
) -> tuple[Take, Refusal | None]:
    bracket = _take_bracket(photographer, exposure_us, 0, progress)
    return _attach_brackets(photographer, take, [bracket], bracket.problem(needs_light=False), progress)


def _take_bracket(photographer: Photographer, exposure_us: float, index: int, progress: Progress) -> Take:
    progress.report("Capturing at other exposures", index, MAX_BRACKETS)
    log.info("Bracket at %.0f us", exposure_us)
    photographer.set_exposure(exposure_us)
    return photographer.take(progress)


def _attach_brackets(
    photographer: Photographer, take: Take, others: list[Take], problem: Refusal | None, progress: Progress
) -> tuple[Take, Refusal | None]:
    if photographer.exposure_us != take.exposure.exposure_us:
        photographer.set_exposure(take.exposure.exposure_us)
    if not others:
        return take, None
    # Each take vouches only for its own span of time.
    first, last = take.capture.patterns[take.repeated], photographer.pattern(progress)
    problem = problem or compare_frames(bin_to_grid(first, take.camera), bin_to_grid(last, take.camera)).problem
    progress.report("Capturing at other exposures", MAX_BRACKETS, MAX_BRACKETS)
    brackets = (*take.capture.brackets, *(each.capture for each in others))
    return replace(take, capture=replace(take.capture, brackets=brackets)), problem


def take_with_brackets(
    photographer: Photographer,
    progress: Progress,
    on_frame: OnFrame = lambda stem, frame: None,
    empty: Callable[[], Capture | None] = lambda: None,
    needs_light: bool = True,
) -> tuple[Take, Refusal | None]:
    """Take a steady capture with its brackets. Whatever also shows in the empty scene gets no bracket."""
    for attempt in range(TRIES):
        take, problem = photographer.take_steady(progress, on_frame, needs_light)
        if problem or take.exposure.problem:
            break
        take, problem = add_brackets(photographer, take, empty(), progress)
        if not problem:
            break
        log.warning("Brackets, try %d: %s", attempt + 1, problem.cause)
    return take, problem


def _choose_longer_us(photographer: Photographer, longest: Take, survey: _Survey) -> float | None:
    if len(survey.weak_white) <= max(_WEAK_SHARE * survey.size, _WINDOW_PX[0] * _WINDOW_PX[1]):
        return None
    now_us = longest.exposure.exposure_us
    step = min(_MAX_STEP, TARGET_LEVEL / float(np.percentile(survey.weak_white, 95)))
    longer_us = photographer.rules.round_down(now_us * step)
    return longer_us if longer_us >= _MIN_STEP * now_us else None


def _find_shorter_us(photographer: Photographer, shortest: Take, object_size: int, progress: Progress) -> float | None:
    """Nothing says how bright a clipped pixel is, so white is tried at ever shorter exposures."""
    camera, now_us = shortest.camera, shortest.exposure.exposure_us
    step = _grid_step(shortest.capture.white)

    def clipped(white: np.ndarray) -> int:
        return int(np.count_nonzero(brightest_channel(white[::step, ::step]) >= clip_counts(camera)))

    allowed, before = _CLIPPED_SHARE * object_size, clipped(shortest.capture.white)
    left, tried_us = before, now_us
    for factor in (4, _MAX_STEP):
        shorter_us = photographer.rules.round_down(now_us / factor)
        if left <= allowed or shorter_us * _MIN_STEP > tried_us:
            break
        photographer.set_exposure(shorter_us)
        left, tried_us = clipped(photographer.white(progress)), shorter_us
    return tried_us if left < before - allowed / 2 else None


def _grid_step(frame: np.ndarray) -> int:
    return max(1, round(frame.shape[1] / _GRID_WIDTH_PX))


def _downsample_frames(capture: Capture, take: Take) -> tuple[np.ndarray, ...]:
    """Bin a capture's white and black, after the pattern that the take repeats."""
    pattern, white = (_downsample(frame, take.camera) for frame in (capture.patterns[take.repeated], capture.white))
    return pattern, white, np.zeros_like(white) if capture.black is None else _downsample(capture.black, take.camera)


def _downsample(frame: np.ndarray, camera: CameraInfo) -> np.ndarray:
    """Bin a frame, from 0 at black to 1 at clipping. One band is kept: a colour film's mean is nearly flat."""
    return linearise(np.atleast_3d(bin_pixels(frame, _grid_step(frame)))[..., 0], camera)
