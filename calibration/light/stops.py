"""The adjusted stops of a sweep: where the paper was, and the light that fell on it."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nelu3d.calibration.camera.bundle import Bundle
from nelu3d.calibration.light.beam import Beam
from nelu3d.calibration.light.photographs import Photographs
from nelu3d.calibration.light.stop_light import StopLight
from nelu3d.calibration.poses.tracking import Track
from nelu3d.calibration.settings import FitSettings


@dataclass(frozen=True, eq=False)
class Stops:
    track: Track
    photographs: Photographs
    usual_patterns: int
    beam: Beam
    w_per_mm: float  # camera pixels that the light moves across the middle of the volume, for each millimetre of depth
    hidden: dict[int, np.ndarray]  # coarse maps of an image, true where something hid or shaded the board
    moved: set[int]  # the stops whose light disagrees with their corners
    settings: FitSettings

    @property
    def bundle(self) -> Bundle:
        return self.track.fit.bundle

    @property
    def used(self) -> list[int]:
        return [stop for stop in range(len(self.track.stops)) if stop not in self.moved]

    @cached_property
    def outlines(self) -> dict[int, np.ndarray]:
        """These are the beam's coordinates (n, 3) along the edge of each stop's board, as far as it is in view."""
        return {stop: self.beam.coordinates(self.track.outline_in_camera(stop)) for stop in self.used}

    @cached_property
    def near_to_far(self) -> list[int]:
        return sorted(self.used, key=lambda stop: self.beam.coordinates(self.bundle.centres_mm[stop])[2])

    @cached_property
    def depth_range(self) -> tuple[float, float]:
        """Depth here is the beam's third coordinate."""
        depths = np.vstack(list(self.outlines.values()))[:, 2]
        return float(depths.min()), float(depths.max())

    def light(self, stop: int) -> StopLight:
        """Read a stop's light, and give no weight to what is hidden or off the board."""
        light = self.photographs.light(stop)
        usable = np.zeros(light.weight.shape, np.uint8)
        cv2.fillPoly(usable, [np.int32(16 * self.track.outline_px(stop))], 1, shift=4)
        if stop in self.hidden:
            usable[cv2.resize(self.hidden[stop].view(np.uint8), usable.shape[::-1]) > 0] = 0
        return replace(light, weight=light.weight * usable, on_ink_edge=light.on_ink_edge & usable.view(np.bool_))
