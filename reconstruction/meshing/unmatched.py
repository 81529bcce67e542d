"""Whether the pixels that matched no surface are most of the object, or only what lies behind it."""

import cv2
import numpy as np

from nelu3d.core.images import binned
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus

_MOST_UNMATCHED = 2  # times what was measured
_EDGE_RATIO = 1.15  # of the flash, across three binned pixels
_EDGE_REACH = 3  # binned pixels


def mostly_unmatched(scene: Scene, pixel_status: np.ndarray) -> bool:
    step, (height, width) = scene.binning, scene.status.shape
    status = pixel_status[: height * step : step, : width * step : step]
    unmatched = (status == PixelStatus.no_match) | (status == PixelStatus.ambiguous)
    most = _MOST_UNMATCHED * np.count_nonzero(status == PixelStatus.measured)
    if np.count_nonzero(unmatched) > most and scene.capture.mask is None:
        unmatched &= ~_background(scene, status, unmatched)
    return bool(np.count_nonzero(unmatched) > most)


def _background(scene: Scene, status: np.ndarray, unmatched: np.ndarray) -> np.ndarray:
    """What runs on out of the picture, out of the volume or into the empty scene, with no edge in the flash."""
    flash = np.atleast_3d(binned(scene.capture.white, scene.binning)).mean(2, np.float32)
    flash = cv2.blur(np.maximum(flash - (scene.capture.info.black_level or 0), 1), (3, 3))
    even = cv2.dilate(flash, None) < _EDGE_RATIO * cv2.erode(flash, None)
    behind = (status == PixelStatus.outside_the_volume) | (status == PixelStatus.in_the_empty_scene)
    behind[[0, -1]] = behind[:, [0, -1]] = True
    labels = cv2.connectedComponents(((unmatched | behind) & even).view(np.uint8), connectivity=4)[1]
    background = np.isin(labels, labels[behind & even])
    return cv2.dilate(background.view(np.uint8), None, iterations=_EDGE_REACH).view(np.bool_)
