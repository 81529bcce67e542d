"""The camera's tone curve, from the sweep itself.

A light ray has one colour on paper and on ink, near and far, but only in linear light. That gives the curve's shape,
and the flash's fall-off with distance gives its power.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from nelu3d.calibration.light.agreement import without_each_rays_colour
from nelu3d.calibration.light.falloff import Falloff

_KNOTS = np.linspace(0, 1, 7)  # in the square root of the stored value, at which the local gamma is free
_STEPS = np.linspace(0, 1, 1025)
_BEND_SIGMA = 0.25  # of log gamma, from one knot to the next
_GAMMA_SIGMA = 0.4  # of its mean
_BINS = 8  # of brightness, and of colour
_SHARED_ERROR = 0.002  # in colour: what glare and focus leave in a bin's mean, however many samples it has
_SHARING = 2.5  # the bins' errors are not independent, so each counts as this much larger than is usual among them
_CLEAR_SLOPE = 0.15
_CLEAR_MISFIT, _CLEAR_GAIN = 0.015, 0.7  # where the fall-off looks linear: the error in colour, and the share to remove


@dataclass(frozen=True, eq=False)
class ToneSamples:
    """Stored values, 0 to 1, where each light ray met each stop."""

    white: np.ndarray  # (stops, rays)
    black: np.ndarray
    patterns: np.ndarray  # (stops, rays, k)
    weight: np.ndarray  # (stops, rays); 0 where the ray was not seen
    falloff_of: Callable[[np.ndarray], Falloff]  # from white less black


def tone_curve(samples: ToneSamples, likely_gamma: float) -> np.ndarray:
    """The light at even steps of the stored value, or nothing for a linear camera."""
    linear, falloff = np.zeros(len(_KNOTS)), samples.falloff_of(samples.white - samples.black)
    off_linear = abs(falloff.slope - 1)
    looks_linear = off_linear < min(
        max(3 * falloff.slope_sigma, _CLEAR_SLOPE), abs(falloff.slope - 1 / likely_gamma) + 1e-9
    )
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
        slope = samples.falloff_of(_through(curve, samples.white) - _through(curve, samples.black)).slope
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


def _through(curve: np.ndarray, stored: np.ndarray) -> np.ndarray:
    place = stored.clip(0, 0.9999) * (len(curve) - 1)
    below = place.astype(np.intp)
    return curve[below] + (place - below) * np.diff(curve)[below]


def _colours(samples: ToneSamples, log_gammas: np.ndarray) -> np.ndarray:
    curve = _curve(log_gammas)
    white, black = (_through(curve, frame)[..., None] for frame in (samples.white, samples.black))
    return ((_through(curve, samples.patterns) - black) / np.maximum(white - black, 1e-5)).clip(-0.5, 1.5)


@dataclass(frozen=True, eq=False)
class _Bins:
    """Samples grouped by brightness and by their ray's colour. Noise averages out in a bin; a wrong curve does not."""

    samples: ToneSamples
    index: np.ndarray  # of each colour that was seen
    sigmas: np.ndarray  # of each bin's mean

    @classmethod
    def of(cls, samples: ToneSamples) -> "_Bins":
        colours, seen = _colours(samples, np.zeros(len(_KNOTS))), samples.weight > 0.5
        usual = np.broadcast_to(np.einsum("sr,srk->rk", seen / (seen.sum(0) + 1e-9), colours), colours.shape)

        def binned(values: np.ndarray) -> np.ndarray:
            low, high = np.percentile(values, (1, 99))
            return np.digitize(values, np.linspace(low, high, _BINS + 1)[1:-1])

        index = (binned(np.sqrt(samples.white[seen]))[:, None] * _BINS + binned(usual[seen])).ravel()
        counts = np.bincount(index, minlength=_BINS**2) + 1e-9
        squares = np.bincount(index, without_each_rays_colour(colours, samples.weight)[seen].ravel() ** 2, _BINS**2)
        return cls(samples, index, np.where(counts > 20, np.sqrt(squares / counts**2 + _SHARED_ERROR**2), np.inf))

    def means(self, log_gammas: np.ndarray) -> np.ndarray:
        weight = self.samples.weight
        residuals = without_each_rays_colour(_colours(self.samples, log_gammas), weight)[weight > 0.5].ravel()
        return np.bincount(self.index, residuals, _BINS**2) / np.bincount(self.index, minlength=_BINS**2).clip(1)

    def misfit(self, log_gammas: np.ndarray) -> float:
        return float(np.sqrt(np.average(self.means(log_gammas) ** 2, weights=self.sigmas**-2 + 1e-9)))
