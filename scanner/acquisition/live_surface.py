"""The live surface: quick captures, each solved as soon as it is taken, for as long as anything changes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.exposure import Exposure
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.steadiness import Take, bin_to_grid, compare_frames
from nelu3d.scanner.workspace.calibrations import KeptCalibration

if TYPE_CHECKING:
    from nelu3d.reconstruction.sequence.live_marks import LiveSurface

_AMBER, _VIOLET = (150, 95, 0), (75, 45, 150)  # added to the photograph
_DIMMED = 128  # of 255: how much of the photograph shows, so that a hole stands out from the surface


@dataclass(frozen=True, eq=False)
class LiveScan:
    view: LiveView  # of its white frame
    exposure: Exposure
    surface: "LiveSurface | None"  # None for an empty or dark bench, or a drift that cannot be corrected
    still: bool  # whether nothing moved while it was taken

    def picture(self, volume: CalibrationSummary | None = None) -> np.ndarray:
        """Draw the view with the surface shaded, what is outside the volume amber, and what is too dark violet."""
        return self.view.picture(volume, self._paint if self.surface else None)

    def _paint(self, photograph: np.ndarray) -> np.ndarray:
        from nelu3d.reconstruction.meshing.scan_result import shade
        from nelu3d.reconstruction.sequence.live_marks import Mark

        assert self.surface
        marks, scale = self.surface.marks, self.surface.binning * photograph.shape[1] / self.view.frame.shape[1]
        palette = np.full((len(Mark), 4), (0, 0, 0, _DIMMED), np.uint8)
        palette[[Mark.too_near, Mark.too_far, Mark.beside_the_volume], :3], palette[Mark.too_dark, :3] = _AMBER, _VIOLET
        palette[Mark.surface] = 0
        layer, shown = palette.take(marks, 0).reshape(-1, 4), np.flatnonzero(marks == Mark.surface)
        layer[shown, :3] = shade(self.surface.normals.reshape(-1, 3).take(shown, 0))
        placing, size = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2]]), photograph.shape[1::-1]
        placed = cv2.warpAffine(layer.reshape(*marks.shape, 4), placing, size, borderMode=cv2.BORDER_REPLICATE)
        *colours, behind = cv2.split(placed)
        return cv2.add(cv2.multiply(photograph, cv2.merge([behind] * 3), scale=1 / 255), cv2.merge(colours))


class SurfaceWatch:
    """Nothing is queued: a capture is taken only when it is asked for, and shows that moment."""

    def __init__(self, guard: DeviceGuard, kept: KeptCalibration) -> None:
        from nelu3d.reconstruction.sequence.live import LiveSolver

        self._guard, self._solver = guard, LiveSolver(kept.loaded(), kept.empty())
        self._resting: tuple[np.ndarray, LiveScan] | None = None

    def look(self, progress: Progress | None = None) -> LiveScan:
        """While the part rests, one pattern stays up and the last answer is returned, so that nothing flickers."""
        with self._guard.looking(progress) as held:
            photographer, camera = self._guard.photographer, self._guard.devices.camera.info
            if self._resting:
                now = bin_to_grid(photographer.pattern(held), camera)
                if now.shape == self._resting[0].shape and not compare_frames(self._resting[0], now).problem:
                    return self._resting[1]
            self._resting, take = None, photographer.take(held, adapt=True)
        return self.solve(take)

    def solve(self, take: Take) -> LiveScan:
        first, last = (bin_to_grid(frame, take.camera) for frame in (take.capture.patterns[take.repeated], take.repeat))
        change = compare_frames(first, last)
        try:
            surface = self._solver.solve(take.capture, change.where if change.moved else None)
        except Refusal:  # a scan would say why
            surface = None
        scan = LiveScan(LiveView.of(take.capture.white, take.camera, None), take.exposure, surface, not change.moved)
        self._resting = (last, scan) if scan.still else None
        return scan
