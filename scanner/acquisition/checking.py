"""A take that has been judged against the reference, with whatever further photographs a fair verdict needs."""

import logging

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.drift.verdict import Drift, Verdict
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor
from nelu3d.scanner.acquisition.brackets import light_ratio, steady_bracketed_take, with_bracket_at
from nelu3d.scanner.acquisition.photographer import OnFrame, Photographer
from nelu3d.scanner.acquisition.take import Take

_TRIES = 2  # one late or blended frame looks like a moved projector, but will not come twice
_DARKER = 3  # the reference needed this many times the scan's light, so the backdrop may only be too dark to see

log = logging.getLogger(__name__)


def checked_take(
    photographer: Photographer,
    monitor: DriftMonitor,
    progress: Progress,
    on_frame: OnFrame = lambda stem, frame: None,
    needs_light: bool = True,
) -> tuple[Take, Drift, Refusal | None]:
    """With what spoils the take, if anything does. The verdict is not noted."""
    for _ in range(_TRIES):
        take, problem = steady_bracketed_take(photographer, progress, on_frame, monitor.kept.empty, needs_light)
        drift = Drift(Verdict.unseen, monitor.limit_mm)
        if problem or (needs_light and take.exposure.problem):
            break
        drift = monitor.measure(take.capture)
        if drift.verdict is Verdict.unseen and (exposure_us := _for_the_backdrop_us(photographer, monitor, take)):
            take, problem = with_bracket_at(photographer, take, exposure_us, progress)
            drift = drift if problem else monitor.measure(take.capture)
        if not (drift.failed or problem):
            break
        log.warning("%s", problem.cause if problem else drift.text)
    return take, drift, problem


def require_no_drift(photographer: Photographer, monitor: DriftMonitor, progress: Progress) -> None:
    """For a scene that may be moving, so the take need not be steady. The verdict is noted."""
    for _ in range(_TRIES):
        if not (drift := monitor.measure(photographer.take(progress, adapt=True).capture)).failed:
            break
    monitor.note(drift)
    monitor.require_no_failure()


def _for_the_backdrop_us(photographer: Photographer, monitor: DriftMonitor, take: Take) -> float | None:
    if photographer.profile.exposure.exposure_us or (empty := monitor.reference()) is None:
        return None
    ours, theirs = (max(light_ratio(each, take.capture) for each in (c, *c.brackets)) for c in (take.capture, empty))
    now_us = take.exposure.exposure_us
    wanted_us = photographer.rules.allowed(now_us * theirs)
    return wanted_us if wanted_us >= _DARKER * ours * now_us else None
