"""The fast solve: search on binned pixels, polish with the ambient light, screen, and finish at full resolution."""

import cv2
import numpy as np

from core.progress import Progress
from reconstruction.ambient import Ambient, fit_ambient
from reconstruction.empty_scene import was_there_before
from reconstruction.matching import match
from reconstruction.measuring import nothing_measured
from reconstruction.opinions import Opinions, continue_surfaces
from reconstruction.polishing import COLOUR_ERROR, Estimate, polish
from reconstruction.readings import Readings
from reconstruction.scene import Scene, bounds
from reconstruction.screening import Fate, screen_matches

_TASK = "Finding the surface"
_COLOUR_ERRORS = (0.025, 0.008, COLOUR_ERROR)  # allowed in each round, as the ambient light becomes known
_LEAST_PIXEL_SIGNAL_TO_NOISE = 2.5


def fast_solve(scene: Scene, progress: Progress) -> Estimate:
    """The surface at full resolution. What is left out on the way is marked in `scene.fate`."""
    steps, calibration = len(_COLOUR_ERRORS) + 2, scene.calibration
    progress.report(_TASK, 0, steps)
    window = bounds(scene.fate == Fate.measured)
    view, fate = scene.view(window, calibration.binning), scene.fate[window]
    lit = fate == Fate.measured
    w, lead = match(view, lit)

    sure = calibration.volume.contains(view.rays, calibration.light_rays.depth_mm(view.rays, w)) & (lead > 0.5)
    ambient = Ambient.none(view)
    for step, colour_error in enumerate(_COLOUR_ERRORS):
        progress.report(_TASK, step + 1, steps)
        ambient = fit_ambient(view, w, Opinions.of(view, w, ambient, colour_error).trust, sure, ambient)
        coarse = polish(view, w, ambient, max(0.4 * colour_error, COLOUR_ERROR), settled=step > 1)
        w = coarse.w
    verdict = screen_matches(coarse, lead, lit)
    verdict[(verdict == Fate.measured) & ~scene.volume.contains(view.rays, coarse.depth_mm(), 0.03)] = (
        Fate.outside_the_volume
    )
    if scene.capture.empty is not None:
        then = Readings.of(scene.capture.empty, scene.noise, view.window, view.binning)
        verdict[was_there_before(view, w, then)] = Fate.in_the_empty_scene
    fate[lit] = verdict[lit]
    kept = fate == Fate.measured
    if not kept.any():
        raise nothing_measured(verdict[lit])

    progress.report(_TASK, steps - 1, steps)
    part = bounds(kept)
    rows, columns = (
        slice(outer.start + inner.start, outer.start + inner.stop) for outer, inner in zip(window, part, strict=True)
    )
    fine, ambient = scene.view((rows, columns), 1), ambient.enlarged(part, calibration.binning)
    # The other side of an edge is offered too, so that the pixels along it can choose.
    offered = np.where(
        np.isin(verdict, (Fate.measured, Fate.outside_the_volume))
        & (cv2.dilate(kept.view(np.uint8), None, iterations=3) > 0),
        w,
        np.nan,
    )
    w = continue_surfaces(fine, offered[part].copy(), coarse.gradient[part].copy(), ambient)
    w[fine.readings.signal_to_noise < _LEAST_PIXEL_SIGNAL_TO_NOISE] = np.nan
    estimate = polish(fine, w, ambient, settled=False)
    progress.report(_TASK, steps, steps)
    return estimate
