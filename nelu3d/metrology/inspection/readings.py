"""Measured values with their uncertainty: one value, or one at each point of a surface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from nelu3d.geometry.minimum_zone import minimum_zone
from nelu3d.geometry.primitives import Shape
from nelu3d.metrology.inspection.measured import COVERAGE_FACTOR, Measured

_WEAK = 2  # times the usual uncertainty, as where the surface was seen only at a slant
_GAUGE_RATIO = 4  # a gauge should be this many times as fine as the tolerance
CHANCE_SIGMAS = 3  # from nominal, within which a weak point's reading shows no defect
_MAX_FRINGE = 0.75  # of the points; if more are weak, there is nothing but fringe


@dataclass(frozen=True)
class Reading:
    """The true value lies between `low` and `high`, at 95%."""

    value: float
    low: float
    high: float

    def __neg__(self) -> "Reading":
        return Reading(-self.value, -self.high, -self.low)

    def text(self, unit: str = " mm") -> str:
        return f"{self.value:z.3f} ± {max(self.high - self.value, self.value - self.low):.3f}{unit}"


def propagate(measure: Callable[..., float], *inputs: tuple[Shape, list[Shape]]) -> Reading:
    """Propagate errors through a measurement of shapes. Each comes with variants that are wrong by one sigma."""
    shapes = [shape for shape, _ in inputs]
    value = float(measure(*shapes))
    changes = [
        measure(*shapes[:index], variant, *shapes[index + 1 :]) - value
        for index, (_, variants) in enumerate(inputs)
        for variant in variants
    ]
    uncertainty = COVERAGE_FACTOR * float(np.linalg.norm(changes))
    return Reading(value, value - uncertainty, value + uncertainty)


class Extremes(NamedTuple):
    least: Reading
    greatest: Reading
    worst: int  # the vertex that lies furthest out, or nearest to a limit
    judged: np.ndarray  # the vertices that these rest on


@dataclass(frozen=True, eq=False)
class PointReadings:
    """Arrays have a value for each of the vertices, in millimetres."""

    measured: Measured
    vertices: np.ndarray
    values: np.ndarray
    uncertainty: np.ndarray  # at 95%
    slack: np.ndarray  # a bound on the further error of a point on a rim or an edge

    def extremes(self, lower: float, upper: float) -> Extremes | None:
        """Fringe that neither proves itself nor reads out of tolerance is not judged."""
        excess = np.maximum(self.values - upper, lower - self.values)
        proven = excess + self.slack + self.uncertainty <= 0
        by_chance = CHANCE_SIGMAS * self.uncertainty / COVERAGE_FACTOR - (upper - lower) / 2  # on a perfect part
        reads_out = excess - self.slack > np.maximum(by_chance, 0)
        binding = (reads_out | ~self._fringe(upper - lower)) & np.isfinite(self.slack)
        if not (judged := proven | binding).any():
            return None
        values, excess, uncertainty, slack, binding = (
            each[judged] for each in (self.values, excess, self.uncertainty, self.slack, binding)
        )
        inwards, outwards = slack + uncertainty * _proof_factor((excess - slack) / uncertainty), slack + uncertainty

        def greatest_of(signed: np.ndarray) -> Reading:
            counted = binding | (signed == signed.max())  # fringe that has proved itself need not widen the range
            return Reading(*(float(np.max(each)) for each in (signed, signed - inwards, (signed + outwards)[counted])))

        worst = np.argmax(excess - inwards if np.max(excess - inwards) > 0 else excess + outwards)
        return Extremes(
            -greatest_of(-values), greatest_of(values), int(self.vertices[judged][worst]), self.vertices[judged]
        )

    def zone(self, limit: float, jacobian: np.ndarray, centred: bool = False) -> Reading:
        """Measure the narrowest zone that holds the points. The last two arguments are those of `minimum_zone`."""
        values = self.values
        return Reading(*(minimum_zone(values + by, values - by, jacobian, centred) for by in self._margins(limit)))

    def widest_band(self, limit: float, bands: np.ndarray) -> Reading:
        """Measure the greatest difference between two points of one band. `bands` numbers each point's."""
        names = np.unique(bands)

        def widest(by: np.ndarray) -> float:
            tops, bottoms = (scipy.ndimage.maximum(side * self.values + by, bands, names) for side in (1, -1))
            return max(float(np.max(tops + bottoms)), 0)

        return Reading(*map(widest, self._margins(limit)))

    def _margins(self, limit: float) -> list[np.ndarray]:
        """Return how far to move each point outwards, for a zone's value, its lower bound and its upper bound."""
        doubt = self.slack + self.uncertainty
        return [-self.slack, -doubt, np.where(self._fringe(limit), -self.slack, doubt)]

    def _fringe(self, width: float) -> np.ndarray:
        """Mark the points that are too weak for a tolerance of this width, all the way to a rim or an edge.

        A weak spot in the middle of a face is not among them: a pimple or a pit makes one.
        """
        graph, count = self.measured.graph, len(self.measured.cloud)
        usual = np.median(self.uncertainty[::5])
        worse = (self.uncertainty > _WEAK * usual) | (self.slack > usual / _GAUGE_RATIO)
        border, weak = np.ones(count, bool), np.zeros(count, bool)
        border[self.vertices] = self.slack > 0
        weak[self.vertices] = worse & (self.uncertainty + self.slack > width / 2 / _GAUGE_RATIO)
        fringe = graph.connected(weak, graph.around(border))[self.vertices]
        return fringe & (fringe[np.isfinite(self.slack)].mean() < _MAX_FRINGE)


def _proof_factor(excess: np.ndarray) -> float:
    """Return how many uncertainties a point must lie out to fail the part, given how many each does.

    Among many points a few lie out by chance. By Simes's test, the fewer they are, the further out they must lie.
    """
    ranked = np.sort(excess[excess > 1])[::-1]
    if not len(ranked):
        return 1
    chances = scipy.special.ndtr(-COVERAGE_FACTOR) * np.arange(1, len(ranked) + 1) / len(excess)
    needed = -scipy.special.ndtri(chances) / COVERAGE_FACTOR
    return float(needed[ranked > needed].min(initial=needed[0]))
