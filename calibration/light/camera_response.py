"""Finding the camera's response from the sweep: its tone curve, and whether its three colours say the same thing.

A light ray has one colour on paper and on ink, near and far, but only in linear light. That gives the curve's shape,
and the flash's fall-off with distance gives its power.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import least_squares

from nelu3d.calibration.camera.bundle import Bundle
from nelu3d.calibration.light.agreement import Agreement, subtract_ray_colours
from nelu3d.calibration.light.falloff import Falloff
from nelu3d.calibration.light.photographs import Photographs
from nelu3d.core.capture import Capture, pattern_paths
from nelu3d.core.images import LOSSLESS
from nelu3d.reconstruction.field.response import GREEN

_SAMPLES = 40_000
_MAX_PATTERNS = 3
_CONSUMER_GAMMA = 2.2
_LUMA = np.array([0.3, 0.55, 0.15])
_SAME_COLOUR, _SAME_PLACE_PX = 0.05, 0.1
_BINNING, _COMPARED_PIXELS = 4, 20_000
_MAX_CHANNELS = 72  # the three bands of a thorough scan
_KNOTS = np.linspace(0, 1, 7)  # in the square root of the stored value, at which the local gamma is free
_STEPS = np.linspace(0, 1, 1025)
_BEND_SIGMA = 0.25  # of log gamma, from one knot to the next
_GAMMA_SIGMA = 0.4  # of its mean
_BINS = 8  # of brightness, and of colour
_SHARED_ERROR = 0.002  # in colour: what glare and focus leave in a bin's mean, however many samples it has
_SHARING = 2.5  # the bins' errors are not independent, so each counts as this much larger than is usual among them
_CLEAR_SLOPE = 0.15
_CLEAR_MISFIT, _CLEAR_GAIN = 0.015, 0.7  # where the fall-off looks linear: the error in colour, and the share to remove


def linearise(photographs: Photographs, agreement: Agreement, bundle: Bundle) -> Photographs:
    """Fit the camera's tone curve. The same object comes back if the camera is linear."""
    agreement = replace(agreement, middle_mm=agreement.middle_mm[:: agreement.samples // _SAMPLES + 1])
    caught, typical = agreement.catch(bundle), photographs.typical
    full_scale = 255.0 if typical.white.dtype == np.uint8 else typical.clip_level

    def stored_at(place: int) -> np.ndarray:
        return _stored_values(photographs.stored(agreement.stops[place]), caught.pixels[place]) / full_scale

    values = np.array(list(photographs.each(stored_at, range(len(agreement.stops)))))
    on_paper = np.isfinite(agreement.paper_signals(caught))
    samples = _ToneSamples(
        values[..., 0],
        values[..., 1],
        values[..., 2:],
        caught.stop_weights()[:, None] * (caught.weight > 0),
        lambda signals: agreement.falloff(bundle, caught, np.where(on_paper, signals, np.nan)),
    )
    lossy = pattern_paths(photographs.stops[0].folder)[0].suffix.lower() not in LOSSLESS
    consumer = lossy or (typical.white.dtype == np.uint8 and typical.white.ndim == 3)
    curve = _fit_tone_curve(samples, _CONSUMER_GAMMA if consumer else 1.0)
    if not curve.size:
        return photographs
    return replace(photographs, response=replace(photographs.response, curve=curve, full_scale=full_scale))


def _stored_values(capture: Capture, pixels: np.ndarray) -> np.ndarray:
    """Sample white, black and a few patterns, as (n, 2 + k). A colour camera's green is used."""
    patterns = capture.patterns[:: -(-len(capture.patterns) // _MAX_PATTERNS)]
    around = np.float32(pixels + np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])[:, None] * 0.7)

    def sampled(frame: np.ndarray | None) -> np.ndarray:
        if frame is None:
            return np.full(len(pixels), capture.info.black_level or 0.0)
        values = np.atleast_3d(cv2.remap(frame, around, None, cv2.INTER_LINEAR))
        return values[..., values.shape[2] // 2].mean(0)

    return np.column_stack([sampled(frame) for frame in (capture.white, capture.black, *patterns)])


def merge_bands(photographs: Photographs) -> Photographs:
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


@dataclass(frozen=True, eq=False)
class _ToneSamples:
    """These are the stored values, 0 to 1, where each light ray met each stop."""

    white: np.ndarray  # (stops, rays)
    black: np.ndarray
    patterns: np.ndarray  # (stops, rays, k)
    weight: np.ndarray  # (stops, rays); 0 where the ray was not seen
    falloff_of: Callable[[np.ndarray], Falloff]  # from white less black


def _fit_tone_curve(samples: _ToneSamples, likely_gamma: float) -> np.ndarray:
    """Return the light at even steps of the stored value, or an empty array for a linear camera."""
    linear, falloff = np.zeros(len(_KNOTS)), samples.falloff_of(samples.white - samples.black)
    clear_slope = max(3 * falloff.slope_sigma, _CLEAR_SLOPE)
    looks_linear = abs(falloff.slope - 1) < min(clear_slope, abs(falloff.slope - 1 / likely_gamma) + 1e-9)
    if falloff.slope_sigma > 1 and likely_gamma != 1:
        looks_linear = False
    if np.count_nonzero(samples.weight > 0.5) < 100:
        return np.zeros(0)
    bins = _Bins.of(samples)
    if looks_linear and bins.misfit(linear) < _CLEAR_MISFIT:
        return np.zeros(0)
    prior = 0.0 if looks_linear else np.log(likely_gamma)

    def misses(unknowns: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
        log_gammas = unknowns - 1  # the solver's steps are shares of each unknown
        curve = _curve(log_gammas)
        slope = samples.falloff_of(_apply_curve(curve, samples.white) - _apply_curve(curve, samples.black)).slope
        priors = np.r_[np.diff(log_gammas) / _BEND_SIGMA, (log_gammas.mean() - prior) / _GAMMA_SIGMA]
        return np.r_[bins.means(log_gammas) / sigmas, (slope - 1) / falloff.slope_sigma, priors]

    log_gammas = linear + prior
    for _ in range(2):
        sigmas = np.hypot(bins.sigmas, _SHARING * bins.misfit(log_gammas))
        log_gammas = least_squares(misses, log_gammas + 1, diff_step=0.01, max_nfev=4, ftol=0.01, args=[sigmas]).x - 1
    if looks_linear and bins.misfit(log_gammas) > (1 - _CLEAR_GAIN) * bins.misfit(linear):
        return np.zeros(0)
    return _curve(log_gammas)


def _curve(log_gammas: np.ndarray) -> np.ndarray:
    gammas = np.exp(np.interp(np.sqrt((_STEPS[1:-1] + _STEPS[2:]) / 2), _KNOTS, log_gammas))
    rises = np.r_[0, np.cumsum(gammas * np.diff(np.log(_STEPS[1:])))]
    return np.r_[0, np.exp(rises - rises[-1])]


def _apply_curve(curve: np.ndarray, stored: np.ndarray) -> np.ndarray:
    place = stored.clip(0, 0.9999) * (len(curve) - 1)
    below = place.astype(np.intp)
    return curve[below] + (place - below) * np.diff(curve)[below]


def _colours(samples: _ToneSamples, log_gammas: np.ndarray) -> np.ndarray:
    curve = _curve(log_gammas)
    white, black = (_apply_curve(curve, frame)[..., None] for frame in (samples.white, samples.black))
    return ((_apply_curve(curve, samples.patterns) - black) / np.maximum(white - black, 1e-5)).clip(-0.5, 1.5)


@dataclass(frozen=True, eq=False)
class _Bins:
    """Samples are binned by brightness and by their ray's colour. Noise averages out there; a wrong curve does not."""

    samples: _ToneSamples
    index: np.ndarray  # of each colour that was seen
    sigmas: np.ndarray  # of each bin's mean

    @classmethod
    def of(cls, samples: _ToneSamples) -> "_Bins":
        colours, seen = _colours(samples, np.zeros(len(_KNOTS))), samples.weight > 0.5
        usual = np.broadcast_to(np.einsum("sr,srk->rk", seen / (seen.sum(0) + 1e-9), colours), colours.shape)

        def binned(values: np.ndarray) -> np.ndarray:
            low, high = np.percentile(values, (1, 99))
            return np.digitize(values, np.linspace(low, high, _BINS + 1)[1:-1])

        index = (binned(np.sqrt(samples.white[seen]))[:, None] * _BINS + binned(usual[seen])).ravel()
        counts = np.bincount(index, minlength=_BINS**2) + 1e-9
        squares = np.bincount(index, subtract_ray_colours(colours, samples.weight)[seen].ravel() ** 2, _BINS**2)
        return cls(samples, index, np.where(counts > 20, np.sqrt(squares / counts**2 + _SHARED_ERROR**2), np.inf))

    def means(self, log_gammas: np.ndarray) -> np.ndarray:
        weight = self.samples.weight
        residuals = subtract_ray_colours(_colours(self.samples, log_gammas), weight)[weight > 0.5].ravel()
        return np.bincount(self.index, residuals, _BINS**2) / np.bincount(self.index, minlength=_BINS**2).clip(1)

    def misfit(self, log_gammas: np.ndarray) -> float:
        return float(np.sqrt(np.average(self.means(log_gammas) ** 2, weights=self.sigmas**-2 + 1e-9)))
