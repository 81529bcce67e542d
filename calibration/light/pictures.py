"""A small, smooth picture of the light at a stop. Comparing these is what ties the poses together."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.light.photographs import Photographs
from nelu3d.calibration.light.stop_light import StopLight
from nelu3d.core.errors import Refusal

_SMOOTHING = 0.9  # picture pixels
_PAPER_SHARE = 0.8  # of the brightest nearby


@dataclass(frozen=True, eq=False)
class Picture:
    binning: int
    colour: np.ndarray  # (height, width, 4)
    weight: np.ndarray  # 0 to 1; 0 off the board, and near the edges of the ink
    paper_signal: np.ndarray  # white less black; NaN on ink
    exposure: float  # with the gain, in any unit

    @classmethod
    def of(
        cls, photographs: Photographs, index: int, outline_px: np.ndarray, square_px: float, binning: int
    ) -> "Picture":
        light = photographs.light(index, binning)
        outline = np.int32((outline_px + 0.5) / binning - 0.5)
        on_board = cv2.fillPoly(np.zeros(light.weight.shape, np.uint8), [outline], 1).view(np.bool_)
        _require_exposure(light, on_board, photographs.name(index))
        weight = cv2.erode(light.weight * (on_board & ~light.on_ink_edge), None)
        weight = np.minimum(weight / (np.percentile(weight[on_board], 80) + 1e-6), 1)
        colour = cv2.GaussianBlur(light.mix_down(), (0, 0), _SMOOTHING)
        signal = cv2.blur(light.observations.signal, (3, 3))
        brightest = cv2.dilate(signal, np.ones((int(1.2 * square_px / binning) | 1,) * 2, np.uint8))
        return cls(binning, colour, weight, np.where(signal > _PAPER_SHARE * brightest, signal, np.nan), light.exposure)

    def at(self, image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Sample one of the picture's maps at camera pixels (n, 2) or (rows, columns, 2). It is 0 outside."""
        places = ((pixels + 0.5) / self.binning - 0.5).astype(np.float32)
        values = cv2.remap(image, places if places.ndim == 3 else places[None], None, cv2.INTER_LINEAR)
        return values.reshape(*pixels.shape[:-1], *image.shape[2:])


def _require_exposure(light: StopLight, on_board: np.ndarray, name: str) -> None:
    """As in a scan, the patterns may clip on up to half of what is lit."""
    seen, weight = light.observations, light.weight[on_board]
    clipped, signal = seen.white_clipped()[on_board], seen.signal[on_board]
    paper = np.count_nonzero(signal > 0.5 * np.percentile(signal, 90)) if len(signal) else 0
    spoilt = np.count_nonzero(seen.clipped_to_fewer_than(seen.colour.shape[2])[on_board])
    if spoilt > paper / 2 or (clipped.mean() > 0.1 and np.count_nonzero(weight) < weight.size / 10):
        raise Refusal(
            f"The board is overexposed at stop {name}: {clipped.mean():.0%} of it clips.",
            "Sweep again with a shorter exposure, or remove that stop's folder.",
        )
    if np.count_nonzero(weight) < weight.size / 50:
        raise Refusal(
            f"No light from the projector shows at stop {name}: white is no brighter than black.",
            "Check that the projector lights the board, and that the camera waits for each picture.",
        )
