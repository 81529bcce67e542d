"""The patterns on the backdrop are compared between two captures, whatever their brightness and black level."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.geometry.robust import fit_robustly
from nelu3d.reconstruction.drift.tiles import (
    MIN_TILES,
    SIDE,
    Tiles,
    gradients,
    mean_product,
    smooth_variance,
    subtract_means,
)

_MAX_RESIDUAL = 0.009  # RMS colour that no shift, gain or offset explains in an unchanged tile
_SMOOTH_NOISE = 0.6  # the largest share of the pixel noise that compression spreads over neighbouring pixels
_MAX_TILES = 300
_MIN_CONTRAST = 0.04  # RMS colour of the stripes in a tile
_MAX_UNEVENNESS = 0.08  # range of the log of the flash's change within a tile; an object throws some light around it
_MAX_LAMP_RATIO = 1.6  # lamps age, have an economy mode, and lose range over HDMI
_MAX_UNEXPLAINED = 0.15  # share of a tile's variance
_NOISE_MARGIN = 3  # times the sensor's variance, which leaves out the flash's noise and rounding that does not average
_MAX_SHIFT = 1.0  # binned pixels
_CHANCE_SHIFT = 0.1  # binned pixels; a surface of quite another brightness must match better to be the same one
_MIN_SIGMA = 0.003  # binned pixels


@dataclass(frozen=True)
class PatternShift:
    """The patterns have moved this far across the image, in camera pixels."""

    rms_px: float
    sigma_px: float
    tiles: int


@dataclass(frozen=True, eq=False)
class TileComparison:
    even: np.ndarray  # the tiles whose flash has changed by one factor throughout, so may show the same surface
    as_bright: np.ndarray  # those of them in which a lamp alone could explain that factor
    shift: PatternShift | None  # None unless the same patterns lie nearly where they did
    rough_shift: PatternShift | None = None  # if noise hides whether they are the same, as on a black backdrop

    @classmethod
    def of(cls, now: Tiles, then: Tiles, direction: np.ndarray) -> "TileComparison":
        """Compare two captures tile by tile. The shift is measured along `direction`, a unit vector in the image."""
        lit = np.intersect1d(now.lit(), then.lit())
        after, before = (
            each.cut(each.light, lit).reshape(-1, 2, SIDE // 2, 2, SIDE // 2).mean((2, 4)).reshape(-1, 4)
            for each in (now, then)
        )
        brighter = np.log(after / before)
        is_even = np.ptp(brighter, axis=1) < _MAX_UNEVENNESS
        even, brighter = lit[is_even], brighter[is_even].mean(1)
        some = np.unique(np.linspace(0, len(even) - 1, min(len(even), _MAX_TILES)).astype(int))
        as_bright = even[np.abs(brighter) < np.log(_MAX_LAMP_RATIO)]
        if len(some) < MIN_TILES:
            return cls(even, as_bright, None)
        matches = _TileMatches.of(now, then, direction, even[some])
        shift = _find_shift(matches, now, brighter[some])
        if shift or np.count_nonzero(matches.too_noisy) < max(MIN_TILES, len(some) / 2):
            return cls(even, as_bright, shift)
        return cls(even, as_bright, None, _fit_plane(matches, matches.too_noisy, now))


def find_striped(tiles: Tiles) -> np.ndarray:
    """Find the tiles that could serve as a reference, because their stripes stand well above the noise."""
    lit = tiles.lit()
    shares = _normalise_weights(tiles.cut(tiles.weight, lit))
    colour = subtract_means(tiles.cut(tiles.colour, lit), shares)
    smooth = subtract_means(tiles.cut(cv2.blur(tiles.colour, (2, 2)).reshape(tiles.colour.shape), lit), shares)
    variance, signal = mean_product(colour, colour, shares), mean_product(smooth, smooth, shares)
    return lit[(signal > _MIN_CONTRAST**2) & (signal > 0.6 * variance)]  # noise would keep a quarter


def _normalise_weights(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(1, keepdims=True)


@dataclass(frozen=True, eq=False)
class _TileMatches:
    """Each tile of one capture is fitted to the other's, with a shift and a gain."""

    which: np.ndarray
    shifts: np.ndarray  # binned pixels
    sigmas: np.ndarray
    striped: np.ndarray
    alike: np.ndarray  # the patterns are roughly the same
    unchanged: np.ndarray  # and have the same focus and gamma
    too_noisy: np.ndarray  # noise alone may keep them from being alike

    @classmethod
    def of(cls, now: Tiles, then: Tiles, direction: np.ndarray, which: np.ndarray) -> "_TileMatches":
        shares = _normalise_weights(now.cut(np.minimum(now.weight, then.weight), which))
        middle = (now.colour + then.colour) / 2
        across, down = gradients(middle)
        along = across * np.float32(direction[0]) + down * np.float32(direction[1])
        mean, slope, left = (
            subtract_means(now.cut(each, which), shares) for each in (middle, along, now.colour - then.colour)
        )
        variance, steepness = mean_product(mean, mean, shares) + 1e-9, mean_product(slope, slope, shares) + 1e-9
        pairs = (mean, slope), (mean, left), (slope, left)
        coupling, by_mean, by_slope = (mean_product(*pair, shares) for pair in pairs)
        information = np.maximum(steepness - coupling**2 / variance, 1e-9)
        shifts = (by_slope - coupling * by_mean / variance) / information
        gains = (by_mean - coupling * shifts) / variance
        left -= shifts[:, None, None] * slope + gains[:, None, None] * mean
        unexplained, smooth = mean_product(left, left, shares), smooth_variance(left, shares)
        sigmas = np.hypot(np.sqrt(unexplained / (information * left[0].size)), _MIN_SIGMA)

        striped, near, allowed = variance > _MIN_CONTRAST**2, np.abs(shifts) < _MAX_SHIFT, _MAX_UNEXPLAINED * variance
        alike = striped & near & (unexplained < allowed)
        unchanged = alike & (smooth < _MAX_RESIDUAL**2 + _SMOOTH_NOISE * (unexplained - smooth))
        noise = _NOISE_MARGIN * (now.noise(which, shares) + then.noise(which, shares))
        return cls(which, shifts, sigmas, striped, alike, unchanged, near & (noise > np.maximum(allowed, unexplained)))


def _find_shift(matches: _TileMatches, now: Tiles, brighter: np.ndarray) -> PatternShift | None:
    """Find the unchanged tiles' shift, if there are enough. `brighter` is the log of each one's change in the flash."""
    unchanged = matches.unchanged
    if np.count_nonzero(unchanged) < MIN_TILES:
        return None
    # On an object that hides the backdrop, a few tiles match by chance.
    level = float(np.median(brighter[unchanged]))
    same_surface = matches.striped & (np.abs(brighter - level) < _MAX_UNEVENNESS)
    min_unchanged = max(np.count_nonzero(same_surface & matches.alike) / 2, np.count_nonzero(same_surface) / 4)
    if np.count_nonzero(unchanged) < min_unchanged:
        return None
    shift = _fit_plane(matches, unchanged, now)
    return None if abs(level) > np.log(_MAX_LAMP_RATIO) and shift.rms_px > _CHANCE_SHIFT * now.binning else shift


def _fit_plane(matches: _TileMatches, chosen: np.ndarray, now: Tiles) -> PatternShift:
    places = now.corners[matches.which[chosen]] / max(now.weight.shape)
    design = np.c_[np.ones(len(places)), places - places.mean(0)]
    shifts, sigmas = matches.shifts[chosen], matches.sigmas[chosen]
    fit = fit_robustly(design, shifts, sigmas, np.full(3, _MAX_SHIFT), overlap=2)  # tiles share pixels and errors
    rms = float(np.sqrt(np.mean(np.square(design @ fit.solution))))
    return PatternShift(rms * now.binning, fit.sigma_of(design) * now.binning, len(places))
