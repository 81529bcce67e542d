"""Whether two photographs of one pattern show the same scene in the same light.

A pattern shows more than the white frame: its stripes slide when a surface moves in depth.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.images import bin_pixels
from nelu3d.core.light_faults import explain_flicker
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.scanner.acquisition.exposure import DARK_LEVEL, Exposure, linearise

_GRID_WIDTH_PX = 640
_TREMOR_PX = 0.15  # on that grid; no bench is perfectly still
_LIGHT_TOLERANCE = 0.015
_CLIPPING = 0.95
_MOVED_SHARE = 2e-4


@dataclass(frozen=True, eq=False)
class Change:
    gain: float  # the second photograph's light over the first's
    where: np.ndarray  # the pixels that differ by more than noise

    @property
    def moved(self) -> bool:
        return bool(np.count_nonzero(self.where) > _MOVED_SHARE * self.where.size)

    @property
    def light_changed(self) -> bool:
        return abs(self.gain - 1) > _LIGHT_TOLERANCE

    @property
    def problem(self) -> Refusal | None:
        if self.light_changed:
            return Refusal(
                f"The light changed by {abs(self.gain - 1):.0%} during the capture, or something large moved.",
                "Keep the object still and the room dark, and test the rig for flicker and an unsteady projector.",
                Action.test_rig,
            )
        if self.moved:
            return Refusal(
                "Something in view moved during the capture.", "Fix the object in place, and keep out of the picture."
            )
        return None


def bin_to_grid(frame: np.ndarray, info: CameraInfo) -> np.ndarray:
    """Bin a frame to a grey image about 640 pixels across, from 0 at black to 1 at clipping."""
    factor = max(1, round(frame.shape[1] / _GRID_WIDTH_PX))
    small = linearise(bin_pixels(frame, factor), info)
    return small if small.ndim == 2 else cv2.transform(small, np.full((1, 3), 1 / 3))


def compare_frames(before: np.ndarray, after: np.ndarray, within: np.ndarray | None = None) -> Change:
    """Both come from `bin_to_grid`. `within`, of any size, marks the only part of the image that matters."""
    if within is not None:
        inside = cv2.resize(within.view(np.uint8), before.shape[::-1], interpolation=cv2.INTER_NEAREST)
        before, after = before * inside, after * inside
    first, second = _blur(before), _blur(after)
    sparse = np.s_[::3, ::3]
    unclipped = np.where(first[sparse] < _CLIPPING, first[sparse], 0)  # what clips shows neither noise nor gain
    lit = unclipped >= max(0.3 * float(np.percentile(unclipped, 99.5)), 1e-3)
    if not lit.any():
        return Change(1.0, np.zeros(first.shape, bool))
    # Sliding stripes fool the median, and an object that leaves fools the sum. A change of light shows in both.
    ratios = (
        np.median(second[sparse][lit] / first[sparse][lit]),
        np.abs(second[sparse]).sum() / np.abs(first[sparse]).sum(),
    )
    gain = max(float(min(ratios, key=lambda ratio: abs(ratio - 1))), 1e-3)
    level = np.maximum(first, 0)
    difference = second / gain - first

    # Shot noise grows as the root of the light. It is measured by a filter that sliding stripes hardly pass.
    shot = np.sqrt(level + 0.02)
    rough = cv2.Sobel(after / gain - before, -1, 2, 2, scale=1 / 7)
    noise = float(np.median((np.abs(rough[sparse]) / shot[sparse])[lit]))
    slope = cv2.magnitude(cv2.Sobel(first, -1, 1, 0), cv2.Sobel(first, -1, 0, 1)) / 8
    allowed = 3.5 * noise * shot + _TREMOR_PX * slope + 0.03 * level + 0.004
    return Change(gain, np.abs(difference) > allowed)


def _blur(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (5, 5), 1)


@dataclass(frozen=True, eq=False)
class Take:
    """A take is a capture, with its first pattern photographed again at the end to show whether anything changed."""

    capture: Capture
    repeated: int  # which pattern that is
    repeat: np.ndarray
    camera: CameraInfo
    exposure: Exposure

    def problem(self, needs_light: bool = True, within: np.ndarray | None = None) -> Refusal | None:
        capture = self.capture
        first = capture.patterns[self.repeated]
        problem = compare_frames(bin_to_grid(first, self.camera), bin_to_grid(self.repeat, self.camera), within).problem
        if problem or not needs_light:
            return problem and (explain_flicker(capture) or problem)
        dark = first if capture.black is None else capture.black
        added = np.abs(linearise(capture.white[::8, ::8], self.camera) - linearise(dark[::8, ::8], self.camera))
        if np.percentile(added, 99.9) < DARK_LEVEL:
            return Refusal(
                "The camera does not see the projector's light.",
                "Check that it is on, uncapped and aimed at the scene.",
            )
        return None
