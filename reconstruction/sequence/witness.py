"""Checking the last frame's surface against a quick search of this frame that knows nothing of it.

A pattern nearly repeats, so a surface one stripe off fits fairly well, and would be handed on from frame to frame.
"""

from dataclasses import fields

import cv2
import numpy as np

from reconstruction.ambient import Ambient
from reconstruction.calibration import Calibration
from reconstruction.fast_solve import ROUGH_COLOUR_ERROR, screened
from reconstruction.matching import match
from reconstruction.opinions import Opinions
from reconstruction.polishing import Estimate, polish
from reconstruction.scene import Scene
from reconstruction.screening import Fate
from reconstruction.view import View

_SAME_SURFACE = 2.0  # steps of the search
_MOST_SAY = 3.0  # squared sigmas that one reading may put against either surface


def coarser(calibration: Calibration) -> Calibration:
    """The same calibration with readings of twice the width, which make a search cost a quarter."""
    coarse = Calibration(*(getattr(calibration, field.name) for field in fields(calibration)))
    vars(coarse).update(camera=calibration.camera, table=calibration.table, binning=2 * calibration.binning)
    return coarse


def cross_examine(
    scene: Scene, view: View, fate_so_far: np.ndarray, last_w: np.ndarray
) -> tuple[Estimate, np.ndarray, np.ndarray]:
    """The surface, the fate of each reading, and the readings at which it is the last frame's surface, moved."""
    lit = fate_so_far == Fate.measured
    found, lead = match(view, lit)
    no_ambient = Ambient.none(view)

    def opinions(w: np.ndarray) -> Opinions:
        return Opinions.of(view, w, no_ambient, ROUGH_COLOUR_ERROR)

    ours, theirs = opinions(opinions(opinions(np.where(lit, last_w, np.nan)).w).w), opinions(found)
    differs = np.abs(ours.w - found) > _SAME_SURFACE * view.binning
    worse = np.clip(ours.misfit - theirs.misfit, -_MOST_SAY, _MOST_SAY) * (differs & np.isfinite(theirs.w))
    followed = np.isfinite(ours.w) & ~(differs & (cv2.blur(worse, (5, 5)) >= 0))  # a tie goes to the search
    surface = polish(view, np.where(followed, ours.w, found), no_ambient, 0.4 * ROUGH_COLOUR_ERROR, settled=False)
    return surface, screened(scene, surface, np.where(followed, np.float32(1), lead), fate_so_far), followed
