"""Stripe families. Each gives `count` profiles from 0 to 1, shaped (count, length), along the varying direction."""

from collections.abc import Callable

import numpy as np

from nelu3d.profiles.patterns import PatternSettings

_GOLDEN = (5**0.5 - 1) / 2
_USUAL_GAMMA = 2.2
# Three frequencies that never come close to falling in step again within 50 periods of the first. The search looks
# that far past the volume, and a repeat would make a true surface ambiguous, or pass a wall off as one.
_MIN_ALIKE = (1, 0.569, 0.745)
# Periods, over the finest, whose correlation stays under 0.8 for 150 periods. Most are nearly the finest, since
# mirrored light misleads a wave in proportion to its period.
_FINE_PERIODS = (1, 1.35, 1.006, 1.119, 1.025)
_PHASES = 4  # which cancels the second harmonic of a projector whose gamma is not the usual one
FINE_WAVES = len(_FINE_PERIODS) * _PHASES


def _cosine(cycles: np.ndarray) -> np.ndarray:
    return 0.5 - 0.5 * np.cos(2 * np.pi * cycles)


def _zigzag(cycles: np.ndarray) -> np.ndarray:
    return 2 * np.abs(cycles - np.round(cycles))


def _wave_cycles(periods: float, count: int, length: int) -> np.ndarray:
    """Space waves from the finest to a quarter of its frequency, in irrational ratios so that nothing repeats."""
    frequencies = periods * 0.25 ** (np.arange(count) * _GOLDEN % 1)
    return np.outer(frequencies, np.arange(length) / length)


def sine(settings: PatternSettings, count: int, length: int) -> np.ndarray:
    return _cosine(_wave_cycles(settings.periods, count, length))


def wave_light(periods: float, count: int, length: int) -> np.ndarray:
    cycles = _wave_cycles(periods, count, length)
    cycles[:3] = np.outer(_MIN_ALIKE[:count], cycles[0])
    return _cosine(cycles)


def waves(settings: PatternSettings, count: int, length: int) -> np.ndarray:
    """Return sine waves of light. The projector's gamma would flatten the troughs of a sine of pixel values."""
    return wave_light(settings.periods, count, length) ** (1 / _USUAL_GAMMA)


def single_wave(period_px: float, length: int, phase: float) -> np.ndarray:
    """`phase` is a share of the period."""
    return _cosine(np.arange(length) / period_px + phase) ** (1 / _USUAL_GAMMA)


def stepped_waves(finest_period_px: float, length: int) -> np.ndarray:
    """Return every period at every phase. Neighbours differ in period, so a late frame cannot pass for depth."""
    phases = np.arange(_PHASES) / _PHASES
    return np.array(
        [single_wave(finest_period_px * ratio, length, phase) for phase in phases for ratio in _FINE_PERIODS]
    )


def triangle(settings: PatternSettings, count: int, length: int) -> np.ndarray:
    return _zigzag(_wave_cycles(settings.periods, count, length))


def random(settings: PatternSettings, count: int, length: int) -> np.ndarray:
    """Return smooth steps between random levels, at uneven spacing."""
    profiles = []
    for index in range(count):
        rng = np.random.default_rng([settings.seed, index])
        knots = round(2.5 * settings.periods) + 2
        edges = np.cumsum(rng.uniform(0.6, 1.4, knots))
        place = np.interp(np.linspace(edges[0], edges[-1], length), edges, np.arange(knots))
        # Each level is far from the last, since a flat stretch says nothing about depth.
        levels = np.cumsum(rng.uniform(0.25, 0.75, knots)) % 1
        profiles.append(np.interp(np.floor(place) + _cosine(place % 1 / 2), np.arange(knots), levels))
    return np.array(profiles)


def mixed(settings: PatternSettings, count: int, length: int) -> np.ndarray:
    """Return sine, triangle and random in turn."""
    kinds = [family(settings, count, length) for family in (sine, triangle, random)]
    return np.array([kinds[index % 3][index] for index in range(count)])


def micro_phase(settings: PatternSettings, count: int, length: int) -> np.ndarray:
    """Follow Gupta and Nayar: three shifts of one wave, then one image each of others in the same narrow band."""
    detuning = 0.4 * ((np.arange(1, count - 2) * _GOLDEN + 0.5) % 1 - 0.5)
    frequencies = settings.periods * (1 + np.concatenate([np.zeros(3), detuning]))
    shifts = np.concatenate([np.arange(3) / 3, np.zeros(count - 3)])
    return _cosine(np.outer(frequencies, np.arange(length) / length) + shifts[:, None])


def hilbert(settings: PatternSettings, count: int, length: int) -> np.ndarray:
    """Walk the Hilbert curve through the cube of colours, as finely as leaves two pixels to each step."""
    order = max(1, int(np.log2(length / 2)) // count)
    corners = _hilbert_corners(count, order) / (2**order - 1)
    steps = np.arange(corners.shape[1])
    return np.array([np.interp(np.linspace(0, steps[-1], length), steps, axis) for axis in corners])


def _hilbert_corners(dimensions: int, order: int) -> np.ndarray:
    """Return integer coordinates (dimensions, 2 ** (dimensions * order)), by Skilling's untwisting of a Gray code."""
    steps = np.arange(2 ** (dimensions * order))
    code = steps ^ (steps >> 1)
    axes = np.zeros((dimensions, len(steps)), int)
    for bit in range(dimensions * order):
        axes[-1 - bit % dimensions] |= (code >> bit & 1) << (bit // dimensions)
    for level in range(1, order):
        below = (1 << level) - 1
        for axis in reversed(range(dimensions)):
            mirrored = (axes[axis] >> level & 1).astype(bool)
            swapped = np.where(mirrored, 0, (axes[0] ^ axes[axis]) & below)
            axes[0] ^= np.where(mirrored, below, swapped)
            axes[axis] ^= swapped
    return axes


def spiral(settings: PatternSettings, length: int) -> np.ndarray:
    """Return red, green and blue of a helix through the colour cube: green climbs once while the other two circle."""
    climb = np.arange(length) / length
    turns = climb * settings.periods / 2
    return np.array([_cosine(turns), 0.1 + 0.9 * climb, _cosine(turns + 0.25)])


def gray_bits(bits: int, length: int) -> np.ndarray:
    """Return the reflected binary code of each pixel, coarsest bit first, centred so the first halves the image."""
    place = np.arange(length) + (2**bits - length) // 2
    return (place ^ (place >> 1)) >> np.arange(bits)[::-1, None] & 1


PROFILES: dict[str, Callable[[PatternSettings, int, int], np.ndarray]] = {
    "waves": waves,
    "mixed": mixed,
    "sine": sine,
    "triangle": triangle,
    "random": random,
    "hilbert": hilbert,
    "micro-phase": micro_phase,
}
