"""Laying the field's texels over the middle plane: fine across the patterns' stripes, coarse along them."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np
from nelu3d.calibration.field.projector_centre import mix_down
from nelu3d.calibration.field.stops import Stops
from nelu3d.reconstruction.compute.threads import read_ahead
from nelu3d.reconstruction.field.geometry import LightRays

_FINEST_TEXEL_PX = 0.6
_MOST_TEXELS = 850_000  # keeps a calibration under 20 MB
_STRETCHES = (1, 2, 4, 8, 12)


@dataclass(frozen=True, eq=False)
class Layout:
    """Texels are averages of `stretch` samples along v. Sample (i, j) lies at middle_from_sample @ (i, j, 1)."""

    lens: np.ndarray
    middle_from_sample: np.ndarray  # (2, 3)
    columns: int
    rows: int
    stretch: int
    w_per_mm: float = 1.0

    def pixel_maps(self, stops: Stops, index: int) -> np.ndarray:
        z = stops.centres_mm[index, 2]
        plane_from_sample = self.middle_from_sample * (1 + self.lens[2] * z)
        plane_from_sample[:, 2] -= self.lens[:2] * z
        return stops.pixel_maps(index, plane_from_sample, (self.columns, self.rows * self.stretch), self.lens)

    def light_rays(self, stops: Stops) -> LightRays:
        a, b, r = self.lens
        texel_from_sample = np.array([[1, 0, 0], [0, 1, (1 - self.stretch) / 2]]) / [[1], [self.stretch]]
        texel_from_middle = texel_from_sample @ np.linalg.inv(np.vstack([self.middle_from_sample, [0, 0, 1]]))
        middle_from_sweep = np.array([[1, 0, a, 0], [0, 1, b, 0], [0, 0, r, 1]])
        field_from_sweep = np.vstack(
            [texel_from_middle @ middle_from_sweep, [0, 0, self.w_per_mm, 0], middle_from_sweep[2]]
        )
        near, far = (float(self.w_per_mm * z / (1 + r * z)) for z in stops.centres_mm[[0, -1], 2])
        return LightRays(field_from_sweep @ stops.sweep_from_camera, (near, far))


def w_per_mm(stops: Stops, lens: np.ndarray) -> float:
    """How many camera pixels the light moves across the middle of the volume for each millimetre of depth."""
    eye = stops.sweep_from_camera[:3, 3]
    return max(float(np.linalg.norm(lens[:2] + eye[:2] / eye[2])), 0.02) / stops.pixel_mm


def lay_out(stops: Stops, lens: np.ndarray, w_per_mm: float, most_texels: int = _MOST_TEXELS) -> Layout:
    across, stretch = _stripes(stops, lens)
    axes = np.column_stack([across, (-across[1], across[0])])
    z = stops.centres_mm[:, 2]
    seen = (
        np.vstack([(stops.visible_outline(i) + lens[:2] * z[i]) / (1 + lens[2] * z[i]) for i in range(len(z))]) @ axes
    )
    step_mm = stops.pixel_mm * np.array([_FINEST_TEXEL_PX, 1 if stretch > 1 else _FINEST_TEXEL_PX])
    step_mm *= max(np.sqrt(np.prod(np.ptp(seen, axis=0) / step_mm) / stretch / min(most_texels, _MOST_TEXELS)), 1)
    columns, rows = np.ceil(np.ptp(seen, axis=0) / step_mm / [1, stretch]).astype(int).tolist()
    return Layout(lens, np.column_stack([axes * step_mm, axes @ seen.min(0)]), columns, rows, stretch, w_per_mm)


def _stripes(stops: Stops, lens: np.ndarray) -> tuple[np.ndarray, int]:
    """The direction in which the light changes most, and over how many pixels it may be averaged at right angles.

    Two stops share their light but not their noise, so products of the two measure the light alone.
    """
    side = min(int(2 * stops.half_board_mm.max() / stops.pixel_mm), 1000)

    def colour_of(index: int) -> np.ndarray:
        light = stops.light(index)
        return np.where(light.sound()[..., None], mix_down(light.readings.colour), np.nan)

    def picture(index: int, axes: np.ndarray) -> np.ndarray:
        step = axes * stops.pixel_mm
        maps = Layout(lens, np.column_stack([step, -step.sum(1) * side / 2]), side, side, 1).pixel_maps(stops, index)
        return cv2.remap(colours[index], *maps, cv2.INTER_LINEAR, borderValue=(np.nan,) * 4)

    def mean(values: np.ndarray) -> float:
        values = values[::3, ::3]
        return float(np.nansum(values) / max(np.isfinite(values).sum(), 1))

    middle = range(len(stops) // 2 - 1, len(stops) // 2 + 2)  # three, in case one holds a stale frame
    colours = dict(zip(middle, read_ahead(colour_of, middle), strict=True))
    square = {index: picture(index, np.eye(2)) for index in middle}
    pair = min(itertools.combinations(middle, 2), key=lambda pair: mean((square[pair[0]] - square[pair[1]]) ** 2))
    slopes = [cv2.Scharr(square[pair[0]], -1, *order) for order in ((1, 0), (0, 1))]
    across = np.linalg.eigh([[mean(a * b) for a in slopes] for b in slopes])[1][:, -1]
    turned = [picture(index, np.column_stack([across, (-across[1], across[0])])) for index in pair]
    noise = mean((turned[0] - turned[1]) ** 2) / 2

    def expected_error(stretch: int) -> float:
        # Averaging over a texel and interpolating between texels is about three box filters.
        box = np.ones(stretch) / stretch
        taps = np.convolve(np.convolve(box, box), [0.25, 0.5, 0.25] if stretch > 1 else [1])
        first, second = (part - cv2.sepFilter2D(part, -1, np.ones(1), taps) for part in turned)
        return mean(first * second) + noise * float(taps @ taps) * 3 / min(len(stops), 30)

    return across, min(_STRETCHES, key=expected_error)
