"""Checking the last frame's surface against a quick search of this frame that knows nothing of it.

A pattern nearly repeats, so a surface one stripe off fits fairly well, and would be handed on from frame to frame.
"""

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, gauss_newton_step
from nelu3d.reconstruction.stereo.fast_solve import screened
from nelu3d.reconstruction.stereo.matching import match

_SAME_SURFACE = 2.0  # steps of the search
_MOST_VOTE = 3.0  # squared sigmas that one binned pixel may put against either surface


def cross_check(
    scene: Scene, view: View, status_so_far: np.ndarray, last_w: np.ndarray
) -> tuple[Estimate, np.ndarray, np.ndarray]:
    """The surface, each binned pixel's status, and where it is the last frame's surface, moved."""
    lit = status_so_far == PixelStatus.measured
    found, uniqueness = match(view, lit, scene.settings.search)
    no_ambient, model_sigma = Ambient.none(view), scene.settings.search.model_sigma

    def linearised(w: np.ndarray) -> Linearisation:
        return Linearisation.of(view, w, no_ambient, model_sigma)

    ours, theirs = linearised(linearised(linearised(np.where(lit, last_w, np.nan)).w).w), linearised(found)
    differs = np.abs(ours.w - found) > _SAME_SURFACE * view.binning
    worse = np.clip(ours.misfit - theirs.misfit, -_MOST_VOTE, _MOST_VOTE) * (differs & np.isfinite(theirs.w))
    followed = np.isfinite(ours.w) & ~(differs & (cv2.blur(worse, (5, 5)) >= 0))  # a tie goes to the search
    surface = gauss_newton_step(view, np.where(followed, ours.w, found), no_ambient, 0.4 * model_sigma, converged=False)
    return surface, screened(scene, surface, np.where(followed, np.float32(1), uniqueness), status_so_far), followed
