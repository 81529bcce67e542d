"""Checking the last frame's surface against a quick search of this frame that knows nothing of it.

A pattern nearly repeats, so a surface one stripe off fits fairly well, and would be handed on from frame to frame.
"""

from dataclasses import fields

import cv2
import numpy as np
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.meshing.screening import PixelStatus
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, polish
from nelu3d.reconstruction.refinement.linearisation import Linearisation
from nelu3d.reconstruction.stereo.fast_solve import ROUGH_COLOUR_ERROR, screened
from nelu3d.reconstruction.stereo.matching import match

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
    lit = fate_so_far == PixelStatus.measured
    found, lead = match(view, lit)
    no_ambient = Ambient.none(view)

    def opinions(w: np.ndarray) -> Linearisation:
        return Linearisation.of(view, w, no_ambient, ROUGH_COLOUR_ERROR)

    ours, theirs = opinions(opinions(opinions(np.where(lit, last_w, np.nan)).w).w), opinions(found)
    differs = np.abs(ours.w - found) > _SAME_SURFACE * view.binning
    worse = np.clip(ours.misfit - theirs.misfit, -_MOST_SAY, _MOST_SAY) * (differs & np.isfinite(theirs.w))
    followed = np.isfinite(ours.w) & ~(differs & (cv2.blur(worse, (5, 5)) >= 0))  # a tie goes to the search
    surface = polish(view, np.where(followed, ours.w, found), no_ambient, 0.4 * ROUGH_COLOUR_ERROR, settled=False)
    return surface, screened(scene, surface, np.where(followed, np.float32(1), lead), fate_so_far), followed
