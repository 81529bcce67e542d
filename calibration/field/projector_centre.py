"""The one point from which the light spreads, found by making the stops agree.

The point is written (a, b, r). The light at (x, y, z) in the sweep frame met the middle plane at
((x + a z) / (1 + r z), (y + b z) / (1 + r z)), so a lens at infinity is simply r = 0.
"""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np
from nelu3d.calibration.field.stops import Stops
from nelu3d.reconstruction.compute.threads import read_ahead
from scipy.optimize import least_squares

from nelu3d.core.progress import Progress

_PICTURE_WIDTH = 640
_SPREADS = (0.6, 1.1, 1.8)  # r, in units of one over the camera's distance
_STEEPEST = 1.5  # tangent of the widest angle between light and camera
_PAIR_GAP = 1 / 20  # of the travel


@dataclass(frozen=True, eq=False)
class Picture:
    """A stop's colours on a square grid, mixed down to at most four channels and smoothed."""

    z_mm: float
    colour: np.ndarray  # NaN where unknown
    corner_mm: np.ndarray
    step_mm: float

    def along_light(self, lens: np.ndarray, middle_mm: np.ndarray) -> np.ndarray:
        """The colours where the light rays through points (rows, columns, 2) of the middle plane cross this stop."""
        nodes = (middle_mm * (1 + lens[2] * self.z_mm) - lens[:2] * self.z_mm - self.corner_mm) / self.step_mm
        return cv2.remap(self.colour, np.float32(nodes), None, cv2.INTER_LINEAR, borderValue=(np.nan,) * 4)


def mix_down(colour: np.ndarray) -> np.ndarray:
    """Four channels that keep the distances between colours, on average, however many there were."""
    mix = np.linalg.qr(np.random.default_rng(0).standard_normal((max(colour.shape[2], 4), 4)))[0][: colour.shape[2]]
    return cv2.transform(colour, np.float32(mix.T))


def find_lens(stops: Stops, progress: Progress) -> np.ndarray:
    z = stops.centres_mm[:, 2]
    pairs = []
    for share in (0.5, 0.25, 0.75):  # three, so that one spoilt stop cannot mislead
        first = min(int(np.argmin(np.abs(z - z[0] - share * np.ptp(z)))), len(z) - 2)
        pairs.append((first, first + 1 + int(np.argmin(np.abs(z[first + 1 :] - z[first] - _PAIR_GAP * np.ptp(z))))))
    indices = sorted({0, len(z) - 1, *np.ravel(pairs).tolist()})
    made = read_ahead(lambda index: _picture(stops, index), indices)
    pictures = dict(zip(progress.track("Finding the light's source", indices), made, strict=True))
    eye = stops.sweep_from_camera[:3, 3]
    camera = np.array([eye[0], eye[1], 1]) / -eye[2]
    points = np.random.default_rng(0).uniform(-0.8, 0.8, (60, 100, 2)) * stops.half_board_mm
    near = [(pictures[first], pictures[second]) for first, second in pairs]
    ordered = list(pictures.values())
    chain = list(itertools.pairwise(ordered))
    wide = list(zip(ordered, ordered[max(len(ordered) // 2, 1) :], strict=False))

    def refine(lens: np.ndarray, compared: list[tuple[Picture, Picture]], steps: int) -> tuple[float, np.ndarray]:
        def differences(lens: np.ndarray) -> np.ndarray:
            return np.stack([a.along_light(lens, points) - b.along_light(lens, points) for a, b in compared])

        shared = np.isfinite(differences(lens))
        if shared.sum() < 400:
            return np.inf, lens
        # One unit moves the widest pair by one node.
        unit = ordered[0].step_mm / max(b.z_mm - a.z_mm for a, b in compared) / np.array([1, 1, stops.half_board_mm[0]])

        def residuals(move: np.ndarray) -> np.ndarray:
            # Stripes leave the point free along them; the faint pull picks the place nearest to the camera.
            pull = 0.1 * (lens + move * unit - camera)[:2]
            return np.r_[np.nan_to_num(differences(lens + move * unit)[shared]), pull]

        def jacobian(move: np.ndarray) -> np.ndarray:
            return np.column_stack([residuals(move + step / 2) - residuals(move - step / 2) for step in np.eye(3)])

        fit = least_squares(residuals, np.zeros(3), jacobian, loss="cauchy", f_scale=0.03, max_nfev=steps, x_scale=2)
        return fit.cost / shared.sum(), lens + fit.x * unit

    guesses = [refine(guess, near, 6) for pair in near for guess in _guesses(*pair, camera)]
    best = [refine(lens, chain, 6) for _, lens in sorted(guesses, key=lambda guess: guess[0])[:3]]
    return refine(min(best, key=lambda guess: guess[0])[1], wide, 10)[1]


def _picture(stops: Stops, index: int) -> Picture:
    light, outline = stops.light(index), stops.visible_outline(index)
    step_mm = max(np.ptp(outline, axis=0).max() / _PICTURE_WIDTH, stops.pixel_mm)
    corner_mm = outline.min(0)
    size = tuple(int(extent / step_mm) + 1 for extent in np.ptp(outline, axis=0))
    maps = stops.pixel_maps(index, np.column_stack([np.eye(2) * step_mm, corner_mm]), (size[0], size[1]))
    usable = light.sound().astype(np.float32)
    colour = mix_down(light.readings.colour) * usable[..., None]
    colour, usable = (
        cv2.remap(cv2.GaussianBlur(image, (0, 0), 0.7 * step_mm / stops.pixel_mm), *maps, cv2.INTER_LINEAR)
        for image in (colour, usable)
    )
    colour /= np.where(usable > 0.9, usable, np.nan)[..., None]
    return Picture(stops.centres_mm[index, 2], colour, corner_mm, step_mm)


def _guesses(first: Picture, second: Picture, camera: np.ndarray) -> list[np.ndarray]:
    """The lenses that best slide the middle of one picture over the next. Periodic patterns offer several."""
    gap_mm, step_mm = second.z_mm - first.z_mm, first.step_mm
    size = np.array(first.colour.shape[1::-1])
    half, reach = size // 6, min(int(_STEEPEST * gap_mm / step_mm) + 2, size.max() // 2)
    centre_mm = first.corner_mm + size / 2 * step_mm

    def patch(picture: Picture, lens: np.ndarray, half: np.ndarray) -> np.ndarray:
        nodes = np.dstack(np.meshgrid(*(np.arange(-extent, extent + 1) for extent in half)))
        middle_mm = (centre_mm + lens[:2] * first.z_mm) / (1 + lens[2] * first.z_mm) + nodes * step_mm
        colour = picture.along_light(lens, middle_mm)
        return np.where(np.isfinite(colour), colour, np.float32(mean))

    mean = np.nan_to_num(first.colour).sum((0, 1)) / max(np.isfinite(first.colour[..., 0]).sum(), 1)
    found = []
    for spread in _SPREADS:
        lens = camera * [1, 1, spread]
        cost = cv2.matchTemplate(patch(second, lens, half + reach), patch(first, lens, half), cv2.TM_SQDIFF)
        shifts = np.dstack(np.meshgrid(*[np.arange(-reach, reach + 1)] * 2))
        cost += 0.05 * cost.mean() * ((shifts / reach) ** 2).sum(-1)
        for y, x in np.argwhere(cost == cv2.erode(cost, np.ones((7, 7), np.uint8))):
            # Solve for the change in (a, b) that moves the second picture so, relative to the first.
            moved = -shifts[y, x] * step_mm * (1 + lens[2] * second.z_mm) * (1 + lens[2] * first.z_mm) / gap_mm
            found.append((cost[y, x], lens + np.r_[moved, 0]))
    found.sort(key=lambda guess: guess[0])
    return [lens for cost, lens in found[:3] if cost <= 2 * found[0][0]]
