"""This models the two lenses, the projector's panel, and the light that its lamp and the room give."""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.drivers.virtual.shapes import CENTRE_Z, HALF_DEPTH, Pose, column, dot, turn, unit
from nelu3d.profiles.virtual import VirtualSettings

_SIGMAS_PX = np.array([0, 0.8, 1.6, 3.2, 6.4])
_MARGIN_PX = 20  # dark, around each blurred copy
_SUBPIXELS, _STRIPE_ROWS = 4, 2 * _MARGIN_PX  # across upright stripes, and the rows that stand for all of them
_STRIPE_SIGMAS_PX = np.array([0.45, *_SIGMAS_PX[1:]])  # a sharper copy would alias, since each pixel has one ray
_FLARE = 0.005  # share of the image's mean that the lens scatters over all of it
LUMINANCE = np.array([[0.3, 0.55, 0.15]], np.float32)


def true_camera(settings: VirtualSettings) -> CameraModel:
    width, height, k1 = settings.width, settings.height, settings.camera_distortion
    off = np.random.default_rng([settings.seed, 0]).uniform(-1, 1, 5)
    focal = 2.1 * min(width, height * 4 / 3) * (1 + 0.004 * off[0])
    centre = (np.array([width, height]) - 1) / 2 + 0.002 * focal * off[1:3]
    matrix = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
    return CameraModel(width, height, matrix, k1 * np.array([1, -0.5, 0.003 * off[3], 0.003 * off[4], 0]))


@dataclass(frozen=True, eq=False)
class Beam:
    """A beam says how the projector lights some points."""

    pixels: np.ndarray  # (2, n) on its panel
    variance_px: np.ndarray  # of the blur, with the camera pixel's footprint
    strength: np.ndarray  # 1 on a surface that faces the lens from the middle of the volume


class ProjectorLens:
    def __init__(self, settings: VirtualSettings) -> None:
        self._settings = settings
        self._half_panel = column(settings.projector_width, settings.projector_height) / 2
        angle = np.radians(settings.baseline_deg)
        side = column(np.cos(angle), np.sin(angle), 0)
        self._throw_mm = float(np.hypot(settings.baseline_mm, CENTRE_Z))
        toe_in_deg = np.degrees(np.arctan2(settings.baseline_mm, CENTRE_Z))

        def aim(baseline_mm: float, turn_deg: float) -> Pose:
            return Pose(turn(turn_deg * np.sin(angle), -turn_deg * np.cos(angle)), baseline_mm * side)

        # Zoomed so that the picture just covers the recommended board at both ends of the volume.
        corners = np.array(list(itertools.product((-124, 124), (-94, 94), (-HALF_DEPTH, HALF_DEPTH))), np.float32)
        seen = aim(settings.baseline_mm, toe_in_deg).local(corners.T + column(0, 0, CENTRE_Z))
        self.focal_px = float((self._half_panel / np.abs(seen[:2] / seen[2])).min()) * settings.projector_zoom
        slid = aim(settings.baseline_mm + settings.projector_shift_mm, toe_in_deg + settings.projector_bump_deg)
        tilt_deg, across = settings.projector_tilt_deg, column(-np.sin(angle), np.cos(angle), 0)
        knock = turn(tilt_deg * np.cos(angle), tilt_deg * np.sin(angle), settings.projector_roll_deg)
        self.pose = Pose(slid.rotation @ knock, slid.origin + settings.projector_lift_mm * across)
        self.angle = max(settings.projector_aperture_mm / self._throw_mm, 1e-4)  # that it spans, seen from the scene

    @property
    def picture_m2(self) -> float:
        """Return the area that it lights in the middle of the volume."""
        return float((2e-3 * self._half_panel * self._throw_mm * self._settings.scale / self.focal_px).prod())

    def towards(self, points: np.ndarray) -> np.ndarray:
        return unit(self.pose.origin - points)

    def beam(self, points: np.ndarray, footprint_mm: np.ndarray) -> Beam:
        settings, local = self._settings, self.pose.local(points)
        px_per_mm = self.focal_px / np.maximum(local[2], 1)
        ideal = local[:2] * px_per_mm
        radius2_px = ideal[0] ** 2 + ideal[1] ** 2
        # Far outside the picture the polynomial would fold back into it.
        bend = 1 + settings.projector_distortion * np.minimum(radius2_px / self.focal_px**2, 0.35)
        pixels = ideal * bend + self._half_panel - 0.5
        to_corner2 = np.minimum(radius2_px / float((self._half_panel**2).sum()), 1)

        focus_mm = (self._throw_mm + settings.refocus_mm) * (1 - settings.field_curvature * to_corner2)
        defocus_px = settings.projector_aperture_mm / 4 * (px_per_mm - self.focal_px / focus_mm)
        variance = settings.projector_blur_px**2 + defocus_px**2 + (footprint_mm * px_per_mm) ** 2 / 12

        strength = self._throw_mm**2 / dot(local, local) * (1 - settings.projector_vignetting * to_corner2)
        # Only the grid's first harmonic survives any blur.
        gaps = 2 * settings.pixel_gap * np.exp(-2 * np.pi**2 * np.minimum(variance, 2))
        strength *= 1 + gaps * np.cos(2 * np.pi * pixels).sum(0)
        return Beam(pixels, variance, strength)

    def covers(self, pixels: np.ndarray) -> np.ndarray:
        return (np.abs(pixels + 0.5 - self._half_panel) < self._half_panel).all(0)


def panel_light(image: np.ndarray, settings: VirtualSettings) -> list[np.ndarray]:
    """Return, for each of the camera's channels, a stack of ever more blurred copies of the image's light.

    Upright stripes are kept in a few rows of subpixels, since interpolating whole pixels would ripple a fine wave.
    """
    response = settings.limited_range, settings.projector_gamma, settings.projector_black
    shown = image[:1] if (image == image[:1]).all() else image
    return _panel_light(shown.tobytes(), shown.shape, settings.colour, *response)


@lru_cache(8)  # the few images of a capture are shown over and over
def _panel_light(
    pixels: bytes, shape: tuple[int, ...], colour: bool, limited_range: bool, gamma: float, black: float
) -> list[np.ndarray]:
    low, high = (16 / 255, 235 / 255) if limited_range else (0, 1)
    light = cv2.LUT(
        np.frombuffer(pixels, np.uint8).reshape(shape), np.linspace(low, high, 256, dtype=np.float32) ** gamma
    )
    if light.ndim == 3 and not colour:
        light = cv2.transform(light, LUMINANCE)
    stacks = []
    for channel in cv2.split(light):
        floor = black + _FLARE * float(channel.mean())
        stacks.append(
            np.concatenate((_blur_stripe_copies if len(channel) == 1 else _blur_copies)(floor + (1 - floor) * channel))
        )
    return stacks * 3 if colour and len(stacks) == 1 else stacks


def _blur_copies(light: np.ndarray) -> list[np.ndarray]:
    copies = [np.pad(light, _MARGIN_PX)]
    for step in np.sqrt(np.diff(_SIGMAS_PX**2)):
        copies.append(cv2.GaussianBlur(copies[-1], (2 * round(3 * step) + 1,) * 2, step))
    return copies


def _blur_stripe_copies(row: np.ndarray) -> list[np.ndarray]:
    across = np.pad(row[0], _MARGIN_PX).repeat(_SUBPIXELS)[:, None]
    down = np.pad(np.ones(_STRIPE_ROWS, np.float32), _MARGIN_PX)[:, None]
    return [
        cv2.GaussianBlur(down, (1, 0), 0, sigmaY=sigma)
        * cv2.GaussianBlur(across, (1, 0), 0, sigmaY=_SUBPIXELS * sigma).T
        for sigma in _STRIPE_SIGMAS_PX
    ]


class PanelSampler:
    """This reads `panel_light` where a beam says, mixing the two copies whose blur brackets each point's own."""

    def __init__(self, pixels: np.ndarray, variance_px: np.ndarray, settings: VirtualSettings, width: int) -> None:
        self._variance_px = variance_px.reshape(-1, width)
        self._pixels, self._height = pixels.reshape(2, -1, width) + _MARGIN_PX, settings.projector_height
        self._columns = settings.projector_width + 2 * _MARGIN_PX
        self._maps: dict[bool, tuple[np.ndarray, ...]] = {}

    def __call__(self, stack: np.ndarray) -> np.ndarray:
        if (striped := stack.shape[1] != self._columns) not in self._maps:
            self._maps[striped] = self._map(striped)
        softer_share, x, *ys = self._maps[striped]
        sharp, soft = (cv2.remap(stack, x, y, cv2.INTER_LINEAR) for y in ys)
        return (sharp + softer_share * (soft - sharp)).ravel()

    def _map(self, striped: bool) -> tuple[np.ndarray, ...]:
        """Return the softer copy's share, the columns, and the rows in the sharper copy and in the softer."""
        (x, y), rows = self._pixels, self._height + 2 * _MARGIN_PX
        # A square pixel adds 1/12 to the variance, but bilinear interpolation of whole pixels already adds 1/6.
        variances = _STRIPE_SIGMAS_PX**2 if striped else _SIGMAS_PX**2 + 1 / 12
        level = np.interp(self._variance_px, variances, np.arange(len(variances))).astype(np.float32)
        sharper = np.minimum(np.floor(level), len(variances) - 2)
        if striped:
            left_out = self._height - _STRIPE_ROWS
            x, y, rows = (x + 0.5) * _SUBPIXELS - 0.5, y - np.clip(y - 2 * _MARGIN_PX, 0, left_out), rows - left_out
        y = np.clip(y, 0, rows - 1)
        return level - sharper, np.clip(x, -1, 30000), y + sharper * rows, y + (sharper + 1) * rows
