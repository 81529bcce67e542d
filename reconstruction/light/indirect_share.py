"""Whether much of an object is lit indirectly. It needs no depth, so it can be asked while the object still stands."""

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.observations.contrast import contrast_of, shadows_of
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus

_WEAK_CONTRAST = 0.6
_OUTLINE = 2  # binned pixels; stripes fade on any surface that turns away


def washed_out_share(capture: Capture, calibration: Calibration) -> float:
    """Of the object's lit surface, the share on which the stripes have lost much of their contrast."""
    try:
        scene = Scene.of(capture, calibration)
    except Refusal:  # the reconstruction will say why
        return 0
    window, view = scene.to_search()
    lit = scene.status[window] == PixelStatus.measured
    lit &= ~shadows_of(view, lit)
    inner = cv2.erode(lit.view(np.uint8), None, iterations=_OUTLINE).view(np.bool_)
    return float(np.mean(contrast_of(view, lit)[inner] < _WEAK_CONTRAST)) if inner.any() else 0
