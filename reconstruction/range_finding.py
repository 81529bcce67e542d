"""A quick, coarse search says whether an object stands in front of the calibrated volume or behind it."""

from dataclasses import dataclass, replace

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.reconstruction.drift.following import check_drift
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.stereo.matching import match
from nelu3d.reconstruction.stereo.screening import SURE_UNIQUENESS

_SIDE_PX = 250  # of the binned image, roughly
_SAME_DEPTH_STEPS = 3  # steps of the search within which a match is the empty scene's


@dataclass(frozen=True)
class Range:
    """Each field is a share of the image, counting only the lit pixels that are not background."""

    near: float
    inside: float
    far: float
    unmatched: float


def find_range(capture: Capture, calibration: Calibration) -> Range:
    """Refuses a capture that shows only the empty scene, or a drift that cannot be corrected."""
    binning = max(round(np.sqrt(capture.white.shape[0] * capture.white.shape[1]) / _SIDE_PX), 1)
    capture, calibration = capture.without_finer(), calibration.without_finer  # such pixels would not resolve them
    drift = check_drift(capture, calibration)
    scene = Scene.of(drift.relit(capture), drift.corrected(calibration), binning=binning)
    window, view = scene.to_search()
    lit = scene.status[window] == PixelStatus.measured
    w, uniqueness = match(view, lit, scene.settings.search)
    if empty := scene.capture.empty:  # the object's bounced light changes the background's look, but not its depth
        w_before, _ = match(replace(scene, capture=empty).view(window, binning), lit, scene.settings.search)
        lit &= ~(np.abs(w - w_before) < _SAME_DEPTH_STEPS * binning)
    sure = lit & (uniqueness > SURE_UNIQUENESS)
    points_mm = view.rays[sure] * view.table.light_rays.depth_mm(view.rays[sure], w[sure])[:, None]
    along = np.c_[points_mm, np.ones(len(points_mm))] @ calibration.volume.box_from_camera[2]
    parts = along < -1, np.abs(along) <= 1, along > 1, lit & ~sure
    return Range(*(float(part.sum() / scene.status.size) for part in parts))
