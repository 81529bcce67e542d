"""Short exposures show whether a projector's light comes in pulses, and by how much it is too bright.

A DLP makes its colours and greys in turn, so an exposure that is not a whole number of its frames sees bands.
"""

import math
from collections.abc import Callable

import numpy as np

from nelu3d.core.images import bin_pixels
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.exposure import TARGET_LEVEL, Brightness, linearise
from nelu3d.scanner.acquisition.photographer import Photographer

_GREYS = 255, 128, 64, 32  # each is tried if the one before clips at the camera's shortest exposure
_GAMMA = 2.2  # of a projector, near enough to choose a filter by
_LOOKS = 6
_GRID_WIDTH_PX = 320
_MIN_LIGHT = 0.02  # of the sensor's range
_MAX_LEVEL = 0.45  # so that the exposure can be doubled
# A DLP's light varies by most of itself. Noise, and a tone curve that is only roughly known, stay under these.
_MAX_RIPPLE, _MAX_SPREAD = 0.1, 0.15


class LightProbe:
    """Something should stand still in the light. The probe changes the exposure, and does not put it back."""

    def __init__(
        self,
        photographer: Photographer,
        photograph_grey: Callable[[int], np.ndarray],
        rate_hz: float,
        progress: Progress,
    ) -> None:
        self._photographer, self._photograph_grey, self._progress = photographer, photograph_grey, progress
        self._camera, self._frame_us = photographer.devices.camera.info, 1e6 / rate_hz

    def finds_pulses(self) -> bool | None:
        """Return None if the picture is too dark to tell, or the room light flickers too much."""
        grey, exposure_us = self._find_unclipped(self._frame_us / 8)
        bright, dim, black = (
            np.stack([self._look(level, each_us) for each_us in (2 * exposure_us, exposure_us)])
            for level in (grey, round(0.7 * grey), 0)
        )
        light = (bright[0] - black[0].mean(0)).max((0, -1))
        lit = light > max(0.3 * np.percentile(light, 99.5), _MIN_LIGHT)
        rows = lit.mean(1) > 0.1
        if not rows.any():
            return None
        weights = lit[rows] / lit[rows].sum(1, keepdims=True)
        # Each is now (exposures, looks, rows, bands).
        bright, dim, black = (np.einsum("elrcb,rc->elrb", each[:, :, rows], weights) for each in (bright, dim, black))
        span = (bright - black).mean(1)
        scale = np.maximum(span.max(-1, keepdims=True), 1e-6)
        ripple, of_room = (np.percentile(np.ptp(each[0], axis=0) / scale[0], 98) for each in (bright, black))
        if of_room > _MAX_RIPPLE / 2:
            return None
        # A camera that runs in step with the projector sees bands that stand still. They change with grey and exposure.
        is_lit = span > 0.3 * scale
        by_grey = ((dim - black).mean(1) / np.maximum(span, 1e-6))[is_lit]
        by_exposure = (span[1] / np.maximum(span[0], 1e-6))[is_lit[0]]
        spread = max((np.ptp(np.percentile(each, [5, 95])) for each in (by_grey, by_exposure) if len(each)), default=0)
        return bool(ripple - of_room > _MAX_RIPPLE or spread - of_room > _MAX_SPREAD)

    def count_excess_stops(self, wanted_us: float) -> int:
        """Return how often the light must be halved for this exposure, with half a stop to spare for nearer parts."""
        grey, exposure_us = self._find_unclipped(min(wanted_us, self._frame_us))
        lit, black = (np.percentile(self._look(level, exposure_us), 99, axis=2).mean(0) for level in (grey, 0))
        added = (lit - black).max(-1).clip(0)
        rows = np.flatnonzero(added >= 0.3 * added.max())
        lit, black = (each[rows[0] : rows[-1] + 1].mean(0) for each in (lit, black))  # over bands and gaps alike
        level = (black + (lit - black) * (255 / grey) ** _GAMMA).max()
        return math.ceil(math.log2(max(level * wanted_us / exposure_us / TARGET_LEVEL, 1)) + 0.5)

    def _find_unclipped(self, longest_us: float) -> tuple[int, float]:
        """Return a grey and an exposure at which nothing clips, or else the darkest that there are."""
        photographer = self._photographer
        for grey in _GREYS:
            photographer.set_exposure(longest_us)
            before_us = math.inf
            while photographer.exposure_us < 0.9 * before_us:
                frame = self._photograph_grey(grey)
                if Brightness.of(frame, self._camera).level < _MAX_LEVEL:
                    return grey, photographer.exposure_us
                photographer.set_exposure((before_us := photographer.exposure_us) / 3)
        return grey, photographer.exposure_us

    def _look(self, grey: int, exposure_us: float) -> np.ndarray:
        """Return light (looks, rows, columns, bands), at uneven intervals that cannot fall in step with a pulse."""
        photographer, looks = self._photographer, []
        photographer.set_exposure(exposure_us)
        for index in range(_LOOKS):
            photographer.devices.clock.sleep(0.0373 * index, self._progress)
            frame = self._photograph_grey(grey)
            looks.append(bin_pixels(linearise(frame, self._camera), max(1, frame.shape[1] // _GRID_WIDTH_PX)))
        return np.stack([np.atleast_3d(look) for look in looks])
