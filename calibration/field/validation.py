"""Judging a colour field by measuring stops that it has not seen."""

from dataclasses import dataclass

import cv2
import numpy as np
from nelu3d.calibration.field.stops import Stops
from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.observations.normalised import Observations

from nelu3d.core.calibration_summary import CheckedStop

_TILE_PX = 16
_TILES = 150
_OFFSETS = np.arange(-8, 8.1, 0.5, dtype=np.float32)  # in w; a field that knows nothing misses by about 4


@dataclass(frozen=True, eq=False)
class UnseenStop:
    """Each camera pixel's ray, and the true depth at which it meets the stop's plane."""

    readings: Observations
    rays: np.ndarray
    depth_mm: np.ndarray
    blank: np.ndarray  # on the white middle, and well exposed
    ink_edges: np.ndarray

    @classmethod
    def of(cls, stops: Stops, index: int) -> "UnseenStop":
        light, rays, centre = stops.light(index), stops.camera.rays, stops.centres_mm[index].astype(np.float32)
        eye = stops.sweep_from_camera[:3, 3].astype(np.float32)
        x, y, z = cv2.split(cv2.transform(rays, stops.sweep_from_camera[:3, :3]))
        depth_mm = (centre[2] - eye[2]) / z
        x, y = x * depth_mm + eye[0], y * depth_mm + eye[1]
        if stops.has_relief:
            depth_mm += stops.relief_mm(index, np.dstack([x, y])) / z
        on_board = (np.abs(x - centre[0]) < stops.half_board_mm[0]) & (np.abs(y - centre[1]) < stops.half_board_mm[1])
        blank = stops.volume().contains(rays, depth_mm) & light.sound()
        return cls(light.readings, rays, depth_mm, blank, on_board & light.on_ink_edge)

    def error(self, table: ColourTable) -> CheckedStop:
        """The mean depth error of small tiles, each found on its own along its rays."""
        rows, columns = self._tiles()
        if not len(rows):
            return CheckedStop(depth_mm=float(np.median(self.depth_mm)), error_mm=np.inf)
        rays, truth_mm = self.rays[rows, columns], self.depth_mm[rows, columns]
        seen, precision = self.readings.colour[rows, columns], self.readings.precision[rows, columns]
        lines, w = table.light_rays.lines(rays).reshape(-1, 4), table.light_rays.w_at(rays, truth_mm)

        def predicted(offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            colour, slope, _ = table.sample(lines, (w + offset).ravel())
            return colour.reshape(seen.shape), slope.reshape(seen.shape)

        seen = seen * (
            predicted(np.zeros(1, np.float32))[0].mean((0, 1)) / np.maximum(seen.mean((0, 1)), 1e-3)
        )  # flicker
        costs = [(precision * (seen - predicted(offset)[0]) ** 2).sum((1, 2)) for offset in _OFFSETS[:, None]]
        offset = _OFFSETS[np.argmin(costs, 0), None]
        for _ in range(3):
            colour, slope = predicted(offset)
            information = (precision * slope**2).sum((1, 2)) + 1e-6
            offset += np.clip((precision * slope * (seen - colour)).sum((1, 2)) / information, -0.3, 0.3)[:, None]
        error_mm = np.abs((table.light_rays.depth_mm(rays, w + offset) - truth_mm).mean(1))
        # A tile inside one broad stripe says nothing about depth, and so nothing about the field.
        weight = np.minimum(information / np.percentile(information, 75), 1) ** 2 + 1e-9
        return CheckedStop(depth_mm=float(truth_mm.mean()), error_mm=float(np.average(error_mm, weights=weight)))

    def blur_variance_px(self, table: ColourTable) -> float:
        """The camera's blur, from how far the colours shift towards the bright side at the edges of the ink."""
        rows, columns = np.nonzero(self.ink_edges[1:-1, 1:-1] & (self.readings.signal_to_noise[1:-1, 1:-1] > 10))
        rows, columns = rows + 1, columns + 1

        def predicted(down: int, across: int) -> tuple[np.ndarray, np.ndarray]:
            rays, depth_mm = self.rays[rows + down, columns + across], self.depth_mm[rows + down, columns + across]
            colour, _, known = table.sample(table.light_rays.lines(rays), table.light_rays.w_at(rays, depth_mm))
            return colour, known

        (here, right, left, below, above), known = zip(
            *(predicted(*step) for step in ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0))), strict=True
        )
        slope = self.readings.brightness_slope()[rows, columns]
        shift = (slope[:, :1] * (right - left) + slope[:, 1:] * (below - above)) / 2
        weighted = self.readings.precision[rows, columns] * np.all(known, 0)[:, None] * shift
        seen = self.readings.colour[rows, columns]
        return float(np.clip((weighted * (seen - here)).sum() / ((weighted * shift).sum() + 1), 0, 4))

    def _tiles(self) -> tuple[np.ndarray, np.ndarray]:
        """Pixel rows and columns, each (tiles, pixels)."""
        side = min(_TILE_PX, min(self.blank.shape) // 30 + 2)
        whole = cv2.erode(self.blank.view(np.uint8), np.ones((side, side), np.uint8), anchor=(0, 0), borderValue=0)
        corners = np.argwhere(whole[::2, ::2]) * 2
        corners = corners[np.random.default_rng(0).choice(len(corners), min(_TILES, len(corners)), replace=False)]
        down, across = np.divmod(np.arange(side**2), side)
        return corners[:, :1] + down, corners[:, 1:] + across
