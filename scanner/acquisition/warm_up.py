"""Waiting for a projector to stop drifting. A lamp that warms changes its brightness, and its optics shift."""

import logging
from collections import deque

import numpy as np

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.camera_proof import prove_camera
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.steadiness import bin_to_grid, compare_frames

TASK = "Warming up the projector"
MAX_GAIN_DRIFT = 0.003  # over the profile's warm_up_s
PATIENCE_S = 1800
_LOOKS = 3  # in each warm_up_s

log = logging.getLogger(__name__)


def wait_until_steady(photographer: Photographer, progress: Progress) -> float:
    """Return the seconds waited. The scene must stay still meanwhile.

    The camera is proven first, since one that adjusts itself would hide a drift, or pass for one.
    """
    prove_camera(photographer, progress)
    devices, steady_s = photographer.devices, photographer.profile.sweep.warm_up_s
    if not (photographer.warms_up and steady_s and devices.camera.info.live):
        return 0
    began_s = devices.clock.now()
    photographer.expose(progress).require_usable()
    looks: deque[np.ndarray] = deque(maxlen=_LOOKS + 1)
    while True:
        progress.report(TASK, min(len(looks), _LOOKS), _LOOKS + 1)
        looks.append(bin_to_grid(photographer.pattern(progress), devices.camera.info))
        waited_s = devices.clock.now() - began_s
        if len(looks) > _LOOKS:
            change = compare_frames(looks[0], looks[-1])
            log.info("After %.0f s: %s", waited_s, change)
            if abs(change.gain - 1) < MAX_GAIN_DRIFT and not change.moved:
                photographer.allow_for_lag(progress)
                progress.report(TASK, _LOOKS + 1, _LOOKS + 1)
                return waited_s
            if waited_s > PATIENCE_S + steady_s:
                raise Refusal(
                    f"The projector's picture is still changing after {waited_s / 60:.0f} minutes.",
                    "Turn off its energy saving and dynamic contrast, keep daylight and people out of "
                    "view, and test the rig.",
                    Action.test_rig,
                )
        devices.clock.sleep(steady_s / _LOOKS, progress)
