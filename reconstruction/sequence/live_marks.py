"""Each pixel of the live surface is marked with what it shows, or with why it shows no surface."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.observations.empty_scene import looks_unchanged
from nelu3d.reconstruction.observations.neighbourhoods import dilate, erode
from nelu3d.reconstruction.observations.normalised import Observations
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus


class Mark(IntEnum):
    """A mark says what a pixel of the live surface shows."""

    background = 0
    surface = 1
    too_dark = 2
    too_near = 3
    too_far = 4
    beside_the_volume = 5
    unmatched = 6
    moving = 7


@dataclass(frozen=True, eq=False)
class LiveSurface:
    """The maps cover the image, with `binning` camera pixels along each side of one of theirs."""

    depth_mm: np.ndarray  # NaN wherever the mark is not `surface`
    normals: np.ndarray
    marks: np.ndarray
    binning: int

    def share(self, *marks: Mark) -> float:
        """Return the share of the image that has any of these marks."""
        return float(np.isin(self.marks[::3, ::3], marks).mean())


def fill_between(moved: np.ndarray) -> np.ndarray:
    """A stripe that slides changes least at its crest and its trough, so the gaps between changes moved too."""
    return erode(dilate(moved, 6), 4)


def mark_unsearched(scene: Scene) -> np.ndarray:
    """Mark what is too dark or beside the volume, where that differs from the empty scene."""
    marks, capture = np.zeros(scene.status.shape, np.uint8), scene.capture
    dark, beside = scene.status == PixelStatus.too_dark, scene.status == PixelStatus.outside_the_volume
    if capture.empty:
        now, then = (Observations.of(one, scene.noise, binning=scene.binning) for one in (capture, capture.empty))
        min_ratio = 2 * scene.settings.observations.least_signal_to_noise
        dark &= then.signal_to_noise > min_ratio
        unchanged = looks_unchanged(now, then, scene.settings.background, scene.calibration.response)
        beside &= (now.signal_to_noise > min_ratio) & ~unchanged
        marks[dilate(erode(beside, 2), 2)] = Mark.beside_the_volume
    marks[dark] = Mark.too_dark
    return marks


def mark_searched(scene: Scene, rough: Estimate, status: np.ndarray, lit: np.ndarray, marks: np.ndarray) -> None:
    box = scene.volume.box_from_camera[2]
    along = rough.view.rays @ box[:3] * rough.depth_mm() + box[3]
    outside = lit & (status == PixelStatus.outside_the_volume)
    marks[outside] = np.select([along < -1, along > 1], [Mark.too_near, Mark.too_far], Mark.beside_the_volume)[outside]
    marks[lit & np.isin(status, (PixelStatus.no_match, PixelStatus.ambiguous))] = Mark.unmatched
