"""Judging a colour field by measuring stops that it has not seen."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.camera.bundle import Bundle
from nelu3d.calibration.field.gathering import Unexplained
from nelu3d.calibration.light.stop_light import StopLight
from nelu3d.calibration.light.stops import Stops
from nelu3d.core.calibration_summary import CheckedStop
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.colour_table import ColourTable

_TILE_PX = 16
_TILES = 150
_EDGE_PIXELS = 20_000
_OFFSETS = np.arange(-8, 8.1, 0.5, dtype=np.float32)  # in w; a field that knows nothing misses by about 4
_NOISE_GAINS = 1.6, 12.0  # less than the first may be chance


@dataclass(frozen=True)
class Validation:
    stops: list[CheckedStop]
    error_mm: float
    blur_variance_px: float  # of the camera
    noise_gain: float  # as in Response


def validate(stops: Stops, unseen: list[int], table: ColourTable, progress: Progress) -> Validation:
    photographs = stops.photographs
    channels = photographs.channels // photographs.patterns * stops.usual_patterns

    def measured(stop: int) -> tuple[CheckedStop, float, float]:
        board = UnseenStop(stops.bundle, stop, stops.light(stop), table)
        return *board.error(), board.blur_variance_px(channels)

    results = progress.track("Checking on unseen stops", photographs.each(measured, unseen), len(unseen))
    checks, noise_gains, blurs = zip(*results, strict=True)
    error_mm = float(np.mean([check.error_mm for check in checks]))
    limit_mm = stops.settings.worst_validation_px * stops.bundle.pixel_mm
    if not error_mm <= limit_mm:
        raise Unexplained(
            f"The calibration misplaces stops that it has not seen by {error_mm:.2f} mm; the limit is {limit_mm:.2f} "
            "mm."
            if np.isfinite(error_mm)
            else "The lit white parts of the board overlap too little between stops to check the calibration.",
            "Check that the camera, projector and board are rigid, that the stops overlap, that the patterns are in "
            "focus, and that their stripes cross the line from camera to projector. Then sweep again.",
        )
    noise_gain = min(float(np.median(noise_gains)), _NOISE_GAINS[1])
    noise_gain = noise_gain if noise_gain > _NOISE_GAINS[0] else 1.0
    return Validation(list(checks), error_mm, float(np.median(blurs)), noise_gain)


@dataclass(frozen=True, eq=False)
class UnseenStop:
    bundle: Bundle
    stop: int
    light: StopLight
    table: ColourTable

    def error(self) -> tuple[CheckedStop, float]:
        """Return the mean depth error of small tiles, each found on its own along its rays; and the noise gain."""
        rows, columns = self._tiles()
        if not len(rows):
            return CheckedStop(depth_mm=self.bundle.centres_mm[self.stop, 2], error_mm=np.inf), 1.0
        (rays, truth_mm), light_rays = self._truth(rows, columns), self.table.light_rays
        seen, precision = self.light.at(rows, columns)
        lines, w = light_rays.lines(rays).reshape(-1, 4), light_rays.w_at(rays, truth_mm)

        def predicted(offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            colour, slope, _ = self.table.sample(lines, (w + offset).ravel())
            return colour.reshape(seen.shape), slope.reshape(seen.shape)

        flicker = seen.mean((0, 1)) / np.maximum(predicted(np.zeros(1, np.float32))[0].mean((0, 1)), 1e-3)
        seen = seen / np.maximum(flicker, 1e-3)
        costs = [(precision * (seen - predicted(offset)[0]) ** 2).sum((1, 2)) for offset in _OFFSETS[:, None]]
        offset = _OFFSETS[np.argmin(costs, 0), None]
        for _ in range(3):
            colour, slope = predicted(offset)
            information = (precision * slope**2).sum((1, 2)) + 1e-6
            offset += np.clip((precision * slope * (seen - colour)).sum((1, 2)) / information, -0.3, 0.3)[:, None]
        error_mm = np.abs((light_rays.depth_mm(rays, w + offset) - truth_mm).mean(1))
        # A tile inside one broad stripe says nothing about depth, and so nothing about the field.
        weight = np.minimum(information / np.percentile(information, 75), 1) ** 2 + 1e-9
        checked = CheckedStop(depth_mm=float(truth_mm.mean()), error_mm=float(np.average(error_mm, weights=weight)))
        return checked, _noise_gain((seen - colour) * np.sqrt(precision))

    def blur_variance_px(self, channels: int) -> float:
        """Estimate the camera's blur from how far the colours shift towards the bright side at the edges of the ink.

        That holds to first order, so only the first `channels` count: fine waves bend within the blur.
        """
        observations = self.light.observations
        edges = np.argwhere(self.light.on_ink_edge[1:-1, 1:-1] & (observations.signal_to_noise[1:-1, 1:-1] > 10)) + 1
        rows, columns = edges[:: len(edges) // _EDGE_PIXELS + 1].T
        steps = (0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)
        predictions = [self._predict(rows + y, columns + x) for y, x in steps]
        (here, right, left, below, above), known = zip(*predictions, strict=True)
        slope = observations.brightness_slope()[rows, columns]
        shift = (slope[:, :1] * (right - left) + slope[:, 1:] * (below - above)) / 2
        seen, precision = self.light.at(rows, columns)
        weighted = precision * np.all(known, 0)[:, None] * shift
        weighted[:, channels:] = 0
        return float(np.clip((weighted * (seen - here)).sum() / ((weighted * shift).sum() + 1), 0, 4))

    def _truth(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return those pixels' rays, and the depth at which each meets the paper."""
        rays = self.bundle.camera.rays[rows, columns]
        return rays, self.bundle.intersect(self.stop, np.zeros(3), rays)[0][..., 2].astype(np.float32)

    def _predict(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (rays, depth_mm), light_rays = self._truth(rows, columns), self.table.light_rays
        colour, _, known = self.table.sample(light_rays.lines(rays), light_rays.w_at(rays, depth_mm))
        return colour, known

    def _tiles(self) -> tuple[np.ndarray, np.ndarray]:
        """Choose pixel rows and columns, each (tiles, pixels), on white paper and in light that the field knows."""
        sound = self.light.sound().view(np.uint8)
        side = min(_TILE_PX, min(sound.shape) // 30 + 2) // 2 * 2
        while True:
            whole = cv2.erode(sound, np.ones((side, side), np.uint8), anchor=(0, 0), borderValue=0)
            corners = np.argwhere(whole[::2, ::2]) * 2
            if len(corners) > 4 * _TILES or side <= 4:  # a board of small squares has only small tiles
                break
            side -= 2
        corners = np.random.default_rng(0).permutation(corners)[: 2 * _TILES]
        down, across = np.divmod(np.arange(side**2), side)
        rows, columns = corners[:, :1] + down, corners[:, 1:] + across
        known = self._predict(rows.ravel(), columns.ravel())[1].reshape(rows.shape).all(1)
        return rows[known][:_TILES], columns[known][:_TILES]


def _noise_gain(sigmas: np.ndarray) -> float:
    """Compare the scatter of small blocks' means with that of independent noise. `sigmas` is (tiles, pixels, k)."""
    side = round(sigmas.shape[1] ** 0.5)
    block = min(4, side // 2)
    count = side // block
    tiles = sigmas.reshape(len(sigmas), side, side, -1)[:, : count * block, : count * block]
    means = tiles.reshape(len(tiles), count, block, count, block, -1).mean((2, 4)) * block
    # The mixed difference is blind to the field's own errors, which run along the stripes or change slowly.
    return float(np.median((np.diff(np.diff(means, axis=1), axis=2) / 2) ** 2) / 0.455)
