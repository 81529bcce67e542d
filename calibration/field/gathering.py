"""Streaming a sweep into normal equations, leaving out the stops whose light disagrees with the rest."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from nelu3d.calibration.field.layout import Layout
from nelu3d.calibration.field.ray_equations import RayEquations, Slice
from nelu3d.calibration.light.stops import Stops
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress

_MAX_HELD_OUT = 3
_FLICKER_LIMITS = (0.85, 1.18)
_TEXELS_COMPARED = 20_000


class Unexplained(Refusal):
    """One field does not explain the sweep's light."""


@dataclass
class Gathered:
    training: RayEquations
    validation: RayEquations
    held_out: list[int] = field(default_factory=list)  # the stops in `validation`
    left_out: dict[str, str] = field(default_factory=dict)
    shifted: set[int] = field(default_factory=set)  # left out because most of their patterns disagree
    gains: list[np.ndarray] = field(default_factory=list)  # of each stop in either


def choose_held_out(near_to_far: list[int]) -> list[int]:
    """Choose the stops on which the fit will be validated, spread through the sweep."""
    count = min(max(round(len(near_to_far) / 4), 1), _MAX_HELD_OUT)
    return [near_to_far[round((len(near_to_far) - 1) * (place + 0.5) / count)] for place in range(count)]


def resample_stops(stops: Stops, layout: Layout, indices: list[int]) -> Iterator[Slice]:
    def resampled(stop: int) -> Slice:
        light = stops.light(stop)
        parts = [layout.slice(stops, stop, group.colour, light.weight) for group in light.groups()]
        return replace(parts[0], colour=np.concatenate([part.colour for part in parts], -1))

    return stops.photographs.each(resampled, indices)


def gather(stops: Stops, layout: Layout, progress: Progress) -> Gathered:
    """Work outwards from the middle, so that each stop is compared with stops that overlap it well."""
    ordered, size, photographs = stops.near_to_far, (layout.rows, layout.columns), stops.photographs
    order, unseen = (
        sorted(ordered, key=lambda stop: abs(2 * ordered.index(stop) - len(ordered) + 1)),
        choose_held_out(ordered),
    )
    slices = resample_stops(stops, layout, order)
    first = list(itertools.islice(slices, 3))
    pairs = [(_compare(_Sample.of(b), _Sample.of(a))[1], a) for a, b in itertools.combinations(first, 2)]
    usual_misfit, trusted = min(pairs, key=lambda pair: np.nan_to_num(pair[0].max(), nan=9))
    usual_misfit, reference = np.nan_to_num(usual_misfit, nan=0.05), _Sample.of(trusted)
    gathered = Gathered(RayEquations.empty(size, photographs.channels), RayEquations.empty(size, photographs.channels))
    for stop, part in zip(progress.track("Reading the sweep", order), itertools.chain(first, slices), strict=True):
        sample = _Sample.of(part)
        gains, misfit = _compare(sample, reference)
        odd = (misfit > 3 * usual_misfit + 0.02) | (gains < _FLICKER_LIMITS[0]) | (gains > _FLICKER_LIMITS[1])
        if odd.any():
            pattern = int(np.argmax(odd)) // (len(odd) // photographs.patterns)
            gathered.left_out[photographs.name(stop)] = f"its pattern_{pattern:02d} does not match the other stops"
            gathered.shifted |= {stop} if odd.mean() > 0.5 else set()
            if stop in unseen:  # validation falls to the next stop that is not an end
                unseen += [i for i in order[order.index(stop) + 1 :] if i in ordered[1:-1] and i not in unseen][:1]
            continue
        usual_misfit, reference = np.fmax(usual_misfit, misfit), reference.merged(sample, gains)
        (gathered.validation if stop in unseen else gathered.training).add(part, gains)
        if stop in unseen:
            gathered.held_out.append(stop)
        gathered.gains.append(gains)
    if len(gathered.left_out) > len(order) / 3 or not gathered.held_out or len(gathered.gains) < 4:
        raise Unexplained(
            f"The patterns disagree between stops ({len(gathered.left_out)} of {len(order)} do not match the rest). "
            "The projector may have moved or lagged behind the camera.",
            "Test the rig, then sweep again.",
            Action.test_rig,
        )
    gathered.left_out |= {
        photographs.name(stop): "its light is not where the other stops put it" for stop in stops.moved
    }
    for equations in (gathered.training, gathered.validation):
        np.multiply(equations.moments, np.mean(gathered.gains, 0, np.float32), out=equations.moments)
    return gathered


@dataclass(frozen=True, eq=False)
class _Sample:
    colour: np.ndarray  # (n, k)
    weight: np.ndarray  # (n,)

    @classmethod
    def of(cls, part: Slice) -> "_Sample":
        stride = max(part.weight.size // _TEXELS_COMPARED, 1)
        return cls(part.colour.reshape(part.weight.size, -1)[::stride], part.weight.ravel()[::stride].astype(float))

    def merged(self, other: "_Sample", gains: np.ndarray) -> "_Sample":
        weight = self.weight + other.weight
        share = (other.weight / (weight + 1e-9))[:, None]
        return _Sample(self.colour + share * (other.colour / gains - self.colour), weight)


def _compare(sample: _Sample, reference: _Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return how much brighter the lamp was in each channel, and the misfit that no change of contrast explains.

    The misfit is NaN where the two hardly overlap.
    """
    weight, channels = np.minimum(sample.weight, reference.weight), sample.colour.shape[1]
    if np.count_nonzero(weight) < 200:
        return np.ones(channels), np.full(channels, np.nan)
    weight /= weight.sum()
    our_mean, their_mean = weight @ sample.colour, weight @ reference.colour
    ours, theirs = sample.colour - our_mean, reference.colour - their_mean
    contrast = np.maximum(weight @ (ours * theirs), 0) / (weight @ theirs**2 + 1e-6)
    # Bounced light moves the mean, and focus moves the peaks. Only the lamp moves both alike.
    by_mean = our_mean / np.maximum(their_mean, 0.1)
    by_peaks = weight @ (sample.colour * reference.colour) / (weight @ reference.colour**2 + 1e-6)
    gains = np.where(their_mean > 0.1, np.median([by_mean, by_peaks, np.ones(channels)], 0), 1)
    return gains, np.sqrt(weight @ (ours - contrast * theirs) ** 2)
