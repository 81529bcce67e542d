"""The decision rule, after ISO 14253-1: a check passes or fails only if it does so by more than its uncertainty."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
import scipy

from nelu3d.metrology.inspection.features import Reading
from nelu3d.metrology.inspection.measured import COVERAGE_FACTOR, WEAK, Measured


class Verdict(StrEnum):
    passed = "pass"
    not_measured = "not measured"
    failed = "fail"

    @classmethod
    def worst(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        """Nothing checked is not a pass."""
        return max(verdicts, key=list(cls).index, default=cls.not_measured)


@dataclass(frozen=True)
class Check:
    feature: str
    quantity: str
    lower: float | None  # None if the quantity cannot be negative
    upper: float | None
    reading: Reading | None = None  # None if there is nothing to go by
    seen: float | None = None  # the share of the feature that the reading rests on
    lacking: str = ""  # why it cannot pass, whatever the reading
    nominal: float | None = None
    unit: str = "mm"

    @property
    def verdict(self) -> Verdict:
        if not self.reading or self.upper is None:
            return Verdict.not_measured
        lower = -float("inf") if self.lower is None else self.lower
        if self.reading.low > self.upper or self.reading.high < lower:
            return Verdict.failed
        proven = lower <= self.reading.low and self.reading.high <= self.upper and not self.lacking
        return Verdict.passed if proven else Verdict.not_measured

    @property
    def reason(self) -> str:
        """Only a check that was not measured has a reason."""
        if self.verdict is not Verdict.not_measured:
            return ""
        return self.lacking or "the gap between the value and its limit is smaller than the uncertainty"

    @property
    def uncertainty(self) -> float | None:
        """This is the uncertainty towards the limit that decides."""
        if not (reading := self.reading) or self.upper is None:
            return None
        downwards = self.lower is not None and abs(reading.value - self.lower) < abs(reading.value - self.upper)
        outside = reading.value < self.lower if self.lower is not None and downwards else reading.value > self.upper
        return reading.high - reading.value if downwards == outside else reading.value - reading.low

    @property
    def title(self) -> str:
        return f"{self.feature}: {self.quantity}"


def is_capable(uncertainty_mm: np.ndarray, limit_mm: float) -> np.ndarray:
    """A gauge should be four times as fine as the tolerance. Twice will do, if the scan as a whole is no better."""
    return uncertainty_mm <= np.clip(WEAK * np.median(uncertainty_mm[::7]), limit_mm / 4, limit_mm / 2)


@dataclass(frozen=True, eq=False)
class Profile:
    """Every point of a surface must keep this tolerance. Arrays have a value for each of the vertices."""

    measured: Measured
    vertices: np.ndarray
    deviation_mm: np.ndarray
    uncertainty_mm: np.ndarray  # at 95%
    limit_mm: float
    near_edge: np.ndarray | bool = False  # of the model

    @cached_property
    def must_conform(self) -> np.ndarray:
        """Mark the points that must prove themselves in tolerance. The others count as unseen."""
        fringe = self.measured.fringe(self.vertices, ~is_capable(self.uncertainty_mm, self.limit_mm), self.near_edge)
        allowed_mm = self.limit_mm + self.measured.spacing_mm * self.near_edge  # which the scanner rounds
        reads_out = (np.abs(self.deviation_mm) > allowed_mm) & ~self.measured.near_rim[self.vertices]
        return ~fringe | reads_out

    @cached_property
    def worst(self) -> int:
        """Find the point that best proves the surface bad, or else the one that is furthest from proving it good."""
        size_mm = np.abs(self.deviation_mm)
        if (min_mm := size_mm - self._inward_uncertainty_mm).max() > self.limit_mm:
            return int(min_mm.argmax())
        return int(np.where(self.must_conform, size_mm + self.uncertainty_mm, 0).argmax())

    @property
    def reading(self) -> Reading | None:
        if not self.must_conform.any():
            return None
        value = float(self.deviation_mm[self.worst])
        outwards, inwards = float(self.uncertainty_mm[self.worst]), float(self._inward_uncertainty_mm[self.worst])
        below, above = (inwards, outwards) if value > 0 else (outwards, inwards)
        return Reading(value, value - below, value + above)

    @cached_property
    def _inward_uncertainty_mm(self) -> np.ndarray:
        """Among many points a few lie two sigmas out by chance. By Simes's test, fewer must lie further to fail it."""
        sigmas = COVERAGE_FACTOR * (np.abs(self.deviation_mm) - self.limit_mm) / self.uncertainty_mm
        ranked = np.sort(sigmas[sigmas > COVERAGE_FACTOR])[::-1]
        if not len(ranked):
            return self.uncertainty_mm
        chances = scipy.special.ndtr(-COVERAGE_FACTOR) * np.arange(1, len(ranked) + 1) / len(sigmas)
        needed = -scipy.special.ndtri(chances)
        return self.uncertainty_mm * needed[ranked > needed].min(initial=needed[0]) / COVERAGE_FACTOR
