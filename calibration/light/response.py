"""Finding the camera's response: its tone curve, and whether its three colours say the same thing."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.calibration.camera.bundle import Bundle
from nelu3d.calibration.light.agreement import Agreement
from nelu3d.calibration.light.photographs import Photographs
from nelu3d.calibration.light.tone_curve import ToneSamples, tone_curve
from nelu3d.core.capture import Capture, white_path
from nelu3d.core.images import LOSSLESS
from nelu3d.reconstruction.field.response import GREEN

_SAMPLES = 40_000
_MAX_PATTERNS = 3
_CONSUMER_GAMMA = 2.2
_LUMA = np.array([0.3, 0.55, 0.15])
_SAME_COLOUR, _SAME_PLACE_PX = 0.05, 0.1
_BINNING, _COMPARED_PIXELS = 4, 20_000
_MAX_CHANNELS = 72  # the three bands of a thorough scan


def with_tone_curve(photographs: Photographs, agreement: Agreement, bundle: Bundle) -> Photographs:
    """The same object comes back if the camera is linear."""
    agreement = replace(agreement, middle_mm=agreement.middle_mm[:: agreement.samples // _SAMPLES + 1])
    caught, typical = agreement.catch(bundle), photographs.typical
    full_scale = 255.0 if typical.white.dtype == np.uint8 else typical.clip_level

    def stored_at(place: int) -> np.ndarray:
        return _stored_values(photographs.stored(agreement.stops[place]), caught.pixels[place]) / full_scale

    values = np.array(list(photographs.each(stored_at, range(len(agreement.stops)))))
    on_paper = np.isfinite(agreement.paper_signals(caught))
    samples = ToneSamples(
        values[..., 0],
        values[..., 1],
        values[..., 2:],
        caught.unspoilt()[:, None] * (caught.weight > 0),
        lambda signals: agreement.falloff(bundle, caught, np.where(on_paper, signals, np.nan)),
    )
    lossy = white_path(photographs.stops[0].folder).suffix.lower() not in LOSSLESS
    consumer = lossy or (typical.white.dtype == np.uint8 and typical.white.ndim == 3)
    curve = tone_curve(samples, _CONSUMER_GAMMA if consumer else 1.0)
    if not curve.size:
        return photographs
    return replace(photographs, response=replace(photographs.response, curve=curve, full_scale=full_scale))


def _stored_values(capture: Capture, pixels: np.ndarray) -> np.ndarray:
    """White, black and a few patterns, (n, 2 + k). Of a colour camera, the green."""
    patterns = capture.patterns[:: -(-len(capture.patterns) // _MAX_PATTERNS)]
    around = np.float32(pixels + np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])[:, None] * 0.7)

    def sampled(frame: np.ndarray | None) -> np.ndarray:
        if frame is None:
            return np.full(len(pixels), capture.info.black_level or 0.0)
        values = np.atleast_3d(cv2.remap(frame, around, None, cv2.INTER_LINEAR))
        return values[..., values.shape[2] // 2].mean(0)

    return np.column_stack([sampled(frame) for frame in (capture.white, capture.black, *patterns)])


def with_merged_bands(photographs: Photographs) -> Photographs:
    """Red, green and blue become one band if they show the same patterns in the same place.

    Under a projector whose colours are out of register, merging would move the surface of a coloured object. The
    bands are then kept apart, unless the patterns are so many that green alone says enough.
    """
    if photographs.typical.white.ndim == 2:
        return photographs
    light = photographs.light(len(photographs.stops) // 2, _BINNING)
    rows, columns = light.sound_pixels(_COMPARED_PIXELS)
    if len(rows) < 100:
        return photographs
    down, across = np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])[..., None]
    around = light.at(rows + down, columns + across)[0]
    bands = around.reshape(5, -1, 3)
    green, below, above, right, left = bands[..., 1]
    slopes = np.array([below - above, right - left]) / (2 * _BINNING)
    design, differences = np.column_stack([*slopes, green, np.ones(len(green))]), bands[0, :, ::2] - green[:, None]
    shifts_px = np.linalg.norm(np.linalg.lstsq(design, differences, rcond=0.1 * design[:, :2].std())[0][:2], axis=0)
    alike = differences.std() <= _SAME_COLOUR and shifts_px.max() <= _SAME_PLACE_PX
    if not alike and photographs.channels <= _MAX_CHANNELS:
        return photographs
    return replace(photographs, response=replace(photographs.response, band_weights=_LUMA if alike else GREEN))
