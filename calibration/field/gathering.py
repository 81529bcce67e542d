"""Streaming a sweep into evidence, leaving out the stops whose light disagrees with the rest."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from nelu3d.calibration.field.evidence import Evidence, Slice
from nelu3d.calibration.field.layout import Layout
from nelu3d.calibration.field.stops import Stops
from nelu3d.reconstruction.compute.threads import read_ahead

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress

_MOST_CHECKED = 3
_FLICKER_LIMITS = (0.85, 1.18)
_TEXELS_COMPARED = 20_000


class Unexplained(Refusal):
    """One field does not explain the sweep's light."""


@dataclass
class Gathered:
    evidence: Evidence
    unseen: dict[int, Slice] = field(default_factory=dict)  # sound stops that were kept back for the check
    left_out: dict[str, str] = field(default_factory=dict)
    gains: list[np.ndarray] = field(default_factory=list)  # of each stop in the evidence


def held_out(count: int) -> set[int]:
    """The stops on which the fit will be checked, spread through the sweep."""
    checked = min(max(count // 5, 1), _MOST_CHECKED)
    return {round((count - 1) * (place + 0.5) / checked) for place in range(checked)}


def slices_of(stops: Stops, layout: Layout, indices: list[int]) -> Iterator[Slice]:
    z = stops.centres_mm[:, 2]
    w = z / (1 + layout.lens[2] * z)
    along = (2 * (w - w[0]) / np.ptp(w) - 1).tolist()
    return read_ahead(lambda i: Slice.of(stops.light(i), layout.pixel_maps(stops, i), layout, along[i]), indices)


def gather(stops: Stops, layout: Layout, progress: Progress) -> Gathered:
    """Work outwards from the middle, so that each stop is compared with stops that overlap it well."""
    order, unseen = np.argsort(np.abs(stops.centres_mm[:, 2]), kind="stable").tolist(), held_out(len(stops))
    slices = slices_of(stops, layout, order)
    first = list(itertools.islice(slices, 3))
    pairs = [(_compare(b, a)[1], a) for a, b in itertools.combinations(first, 2)]
    usual_misfit, reference = min(pairs, key=lambda pair: pair[0].max())
    gathered = Gathered(Evidence(*reference.colour.shape))
    for index, part in zip(progress.track("Reading the sweep", order), itertools.chain(first, slices), strict=True):
        gains, misfit = _compare(part, gathered.evidence.mean_slice() if gathered.gains else reference)
        odd = ~(misfit < 3 * usual_misfit + 0.02) | (gains < _FLICKER_LIMITS[0]) | (gains > _FLICKER_LIMITS[1])
        if odd.any():
            pattern = int(np.argmax(odd)) // (len(odd) // len(stops.first.patterns))
            gathered.left_out[stops.name(index)] = f"its pattern_{pattern:02d} does not match the other stops"
            if index in unseen:  # the check falls to the next stop that is not an end
                unseen |= set(
                    [i for i in order[order.index(index) + 1 :] if 0 < i < len(stops) - 1 and i not in unseen][:1]
                )
            continue
        usual_misfit = np.maximum(usual_misfit, misfit)
        if index in unseen:
            gathered.unseen[index] = replace(part, colour=part.colour / gains.astype(np.float32))
        else:
            gathered.evidence.add(part, gains)
            gathered.gains.append(gains)
    if len(gathered.left_out) > len(stops) / 3 or not gathered.unseen or len(gathered.gains) < 3:
        raise Unexplained(
            f"The patterns disagree between stops ({len(gathered.left_out)} of {len(stops)} do not match the rest). "
            "The projector may have moved or lagged behind the camera. Test the rig, then sweep again."
        )
    for colours in (gathered.evidence.moments, *(part.colour for part in gathered.unseen.values())):
        colours *= np.mean(gathered.gains, 0, np.float32)
    return gathered


def _compare(part: Slice, reference: Slice) -> tuple[np.ndarray, np.ndarray]:
    """For each channel: how much brighter the lamp was, and the misfit that no change of contrast explains."""
    stride = max(len(part.weight) // _TEXELS_COMPARED, 1)
    weight = np.minimum(part.weight[::stride], reference.weight[::stride]).astype(float)
    if np.count_nonzero(weight) < 50:
        return np.ones(part.colour.shape[1]), np.full(part.colour.shape[1], np.inf)
    weight /= weight.sum()
    ours, theirs = part.colour[::stride], reference.colour[::stride]
    our_mean, their_mean = weight @ ours, weight @ theirs
    ours, theirs = ours - our_mean, theirs - their_mean
    contrast = np.maximum(weight @ (ours * theirs), 0) / (weight @ theirs**2 + 1e-6)
    gains = np.where(their_mean > 0.02, our_mean / np.maximum(their_mean, 0.02), 1)
    return gains, np.sqrt(weight @ (ours - contrast * theirs) ** 2)
