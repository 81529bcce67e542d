"""Laying the field's texels over the middle plane: fine across the patterns' stripes, coarse along them."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np
from numba import float32, uint64

from nelu3d.calibration.field.ray_equations import Slice
from nelu3d.calibration.light.stops import Stops
from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.reconstruction.field.light_rays import LightRays
from nelu3d.reconstruction.field.stripes import cubic_weights
from nelu3d.threads import parallel_for

_MIN_TEXEL_PX = 0.6
_STRETCHES = (1, 2, 4, 8, 12)
_NODE_STEP = 12  # samples between the points that are projected exactly
_TRIAL_SIDE = 800  # samples
_MAX_VALUES = 11_000_000  # texels times channels; training holds about 90 bytes for each


@dataclass(frozen=True, eq=False)
class Layout:
    """Texels are averages of `stretch` samples along v. Sample (i, j) lies at middle_from_sample @ (i, j, 1)."""

    middle_from_sample: np.ndarray  # (2, 3)
    columns: int
    rows: int
    stretch: int

    @property
    def aspect(self) -> float:
        """The aspect is a texel's length along v, over its width."""
        width_mm, length_mm = np.linalg.norm(self.middle_from_sample[:, :2], axis=0)
        return float(self.stretch * length_mm / width_mm)

    def light_rays(self, stops: Stops) -> LightRays:
        texel_from_sample = np.array([[1, 0, 0], [0, 1, (1 - self.stretch) / 2]]) / [[1], [self.stretch]]
        texel_from_middle = texel_from_sample @ np.linalg.inv(np.vstack([self.middle_from_sample, [0, 0, 1]]))
        x, y, depth, one = stops.beam.middle_from_camera
        near, far = (stops.w_per_mm * end for end in stops.depth_range)
        return LightRays(np.vstack([texel_from_middle @ [x, y, one], stops.w_per_mm * depth, one]), (near, far))

    def slice(self, stops: Stops, stop: int, colour: np.ndarray, weight: np.ndarray) -> Slice:
        """Resample a stop's maps from camera pixels to texels."""
        counts = self.columns, self.rows * self.stretch
        samples = np.dstack(np.meshgrid(*(np.arange(count // _NODE_STEP + 2) * _NODE_STEP for count in counts)))
        middle_mm = samples @ self.middle_from_sample[:, :2].T + self.middle_from_sample[:, 2]
        points_mm, board_mm = stops.bundle.intersect(stop, *stops.beam.rays(middle_mm))
        along = np.interp(stops.beam.coordinates(points_mm)[..., 2], stops.depth_range, (-1, 1))
        nodes = np.dstack([stops.bundle.pixels_of(points_mm, board_mm), along]).astype(np.float32)
        size = self.rows, self.columns
        part = Slice(np.zeros((*size, colour.shape[2]), np.float32), *np.zeros((2, *size), np.float32))
        parallel_for(_resample, self.rows, colour, weight, nodes, self.stretch, part.colour, part.weight, part.along)
        return part


def lay_out(stops: Stops, max_texels: float = np.inf, margin: float = 0.0) -> Layout:
    """`margin` is the share of the field's length that is added at each end of the stripes."""
    across, stretch = _find_stripes(stops)
    axes = np.column_stack([across, (-across[1], across[0])])
    seen = np.vstack(list(stops.outlines.values()))[:, :2] @ axes
    extent_mm = np.ptp(seen, axis=0) * [1, 1 + 2 * margin]
    step_mm = stops.bundle.pixel_mm * np.array([_MIN_TEXEL_PX, 1 if stretch > 1 else _MIN_TEXEL_PX])
    max_texels = min(max_texels, stops.settings.most_texels, _MAX_VALUES / stops.photographs.channels)
    step_mm *= max(np.sqrt(np.prod(extent_mm / step_mm) / stretch / max_texels), 1)
    columns, rows = np.ceil(extent_mm / step_mm / [1, stretch]).astype(int).tolist()
    corner_mm = (seen.min(0) + seen.max(0) - extent_mm) / 2
    return Layout(np.column_stack([axes * step_mm, axes @ corner_mm]), columns, rows, stretch)


def _find_stripes(stops: Stops) -> tuple[np.ndarray, int]:
    """Find the direction in which the light changes most, and over how many pixels it may be averaged across that.

    Two stops share their light but not their noise, so products of the two measure the light alone.
    """
    pixel_mm, count = stops.bundle.pixel_mm, len(stops.used)
    side = min(int(2 * stops.bundle.half_board_mm.max() / pixel_mm), _TRIAL_SIDE)
    middle = stops.near_to_far[count // 2 - 1 : count // 2 + 2]  # three, in case one holds a stale frame
    centre_mm = np.median([stops.outlines[stop][:, :2].mean(0) for stop in middle], 0)

    def maps_of(stop: int) -> tuple[np.ndarray, np.ndarray]:
        light = stops.light(stop)
        return light.mix_down(), light.weight * light.sound()

    def picture(stop: int, axes: np.ndarray) -> np.ndarray:
        step = axes * pixel_mm
        layout = Layout(np.column_stack([step, centre_mm - step.sum(1) * side / 2]), side, side, 1)
        part = layout.slice(stops, stop, *maps[stop])
        part.colour[part.weight == 0] = np.nan
        return part.colour

    def mean(values: np.ndarray) -> float:
        values = values[::3, ::3]
        return float((np.nansum(values) + 1e-9) / (np.isfinite(values).sum() + 1e-9))

    maps = dict(zip(middle, stops.photographs.each(maps_of, middle), strict=True))
    square = {stop: picture(stop, np.eye(2)) for stop in middle}
    pair = min(itertools.combinations(middle, 2), key=lambda pair: mean((square[pair[0]] - square[pair[1]]) ** 2))
    slopes = [cv2.Scharr(square[pair[0]], -1, *order) for order in ((1, 0), (0, 1))]
    strengths, directions = np.linalg.eigh([[mean(a * b) for a in slopes] for b in slopes])
    across = directions[:, -1]
    if strengths[0] > 0.3 * strengths[1]:  # stripes both ways: four times the slope's angle is the same for both
        slope = slopes[0][::2, ::2] + 1j * slopes[1][::2, ::2]
        angle = np.angle(np.nansum(slope**4)) / 4
        across = np.array([np.cos(angle), np.sin(angle)])
    turned = [picture(stop, np.column_stack([across, (-across[1], across[0])])) for stop in pair]
    noise = mean((turned[0] - turned[1]) ** 2) / 2

    def expected_error(stretch: int) -> float:
        # Averaging over a texel and interpolating between texels is about three box filters.
        box = np.ones(stretch) / stretch
        taps = np.convolve(np.convolve(box, box), [0.25, 0.5, 0.25] if stretch > 1 else [1])
        first, second = (part[:, ::2] - cv2.sepFilter2D(part[:, ::2].copy(), -1, np.ones(1), taps) for part in turned)
        return mean(first * second) + noise * float(taps @ taps) * 3 / min(count, 30)

    return across, min(_STRETCHES, key=expected_error)


@inlined
def _interpolate(nodes: np.ndarray, row: int, column: int, part: int) -> float:
    y, x, one = uint64(row // _NODE_STEP), uint64(column // _NODE_STEP), uint64(1)
    down, across = float32(row % _NODE_STEP / _NODE_STEP), float32(column % _NODE_STEP / _NODE_STEP)
    top = nodes[y, x, part] + across * (nodes[y, x + one, part] - nodes[y, x, part])
    bottom = nodes[y + one, x, part] + across * (nodes[y + one, x + one, part] - nodes[y + one, x, part])
    return top + down * (bottom - top)


@kernel
def _resample(
    start: int,
    stop: int,
    image: np.ndarray,
    image_weight: np.ndarray,
    nodes: np.ndarray,
    stretch: int,
    colour: np.ndarray,
    weight: np.ndarray,
    along: np.ndarray,
) -> None:
    height, width, channels = image.shape
    pixels = np.empty((stretch, 2), np.float32)
    for row in range(start, stop):
        for column in range(weight.shape[1]):
            min_weight = float32(np.inf)
            # Every sample counts alike, or a slanted stripe would be read off centre.
            for sample in range(stretch):
                x = _interpolate(nodes, row * stretch + sample, column, 0)
                y = _interpolate(nodes, row * stretch + sample, column, 1)
                pixels[sample, 0], pixels[sample, 1], inside = x, y, 1 <= x < width - 2 and 1 <= y < height - 2
                min_weight = min(min_weight, image_weight[uint64(y + 0.5), uint64(x + 0.5)] if inside else float32(0))
                if min_weight == 0:
                    break
            if min_weight == 0:
                continue
            weight[row, column] = min_weight * stretch
            along[row, column] = _interpolate(nodes, row * stretch + stretch // 2, column, 2)
            for sample in range(stretch):
                x, y = pixels[sample, 0], pixels[sample, 1]
                across, down = cubic_weights(x - np.floor(x)), cubic_weights(y - np.floor(y))
                left, top = uint64(x - 1), uint64(y - 1)
                for channel in range(uint64(channels)):
                    total = float32(0)
                    for j in range(uint64(4)):
                        for i in range(uint64(4)):
                            total += down[j] * across[i] * image[top + j, left + i, channel]
                    colour[row, column, channel] += total / float32(stretch)
