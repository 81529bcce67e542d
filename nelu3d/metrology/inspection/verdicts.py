"""The decision rule, after ISO 14253-1: a check passes or fails only if it does so by more than its uncertainty."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nelu3d.core.units import show_lengths
from nelu3d.metrology.inspection.readings import Reading

UNDECIDED = "undecided"  # what people are told in place of "not measured", if there is a value


class Verdict(StrEnum):
    passed = "pass"
    not_measured = "not measured"
    failed = "fail"

    @classmethod
    def worst(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        """Nothing checked is not a pass."""
        return max(verdicts, key=list(cls).index, default=cls.not_measured)


def format_place(point_mm: np.ndarray, units: str = "mm") -> str:
    """Name the unit, so that `show_lengths` can also convert a place within a longer text."""
    return show_lengths(f"({', '.join(f'{mm:z.1f}' for mm in point_mm)} mm)", units)


def overall_outcome(outcomes: Iterable[str]) -> str:
    ranks = Verdict.passed, Verdict.not_measured, UNDECIDED, Verdict.failed
    return str(max(outcomes, key=ranks.index, default=Verdict.not_measured))


@dataclass(frozen=True, eq=False)
class Check:
    feature: str
    quantity: str
    lower: float | None  # None if the quantity cannot be negative
    upper: float | None
    reading: Reading | None = None  # None if there is nothing to go by. Of a size, it is the fitted one
    seen: float | None = None  # the share of the feature that the reading rests on
    lacking: str = ""  # why it cannot pass, whatever the reading
    nominal: float | None = None
    unit: str = "mm"
    least: Reading | None = None  # of a local size or a deviation
    greatest: Reading | None = None
    worst_at_mm: np.ndarray | None = None  # in the model's frame

    @property
    def verdict(self) -> Verdict:
        if not self.reading or self.upper is None:
            return Verdict.not_measured
        if max(map(self._proven_excess, self._readings)) > 0:
            return Verdict.failed
        doubtful = max(map(self._possible_excess, self._readings)) > 0
        return Verdict.not_measured if self.lacking or doubtful else Verdict.passed

    @property
    def outcome(self) -> str:
        """This is the verdict as people are told it."""
        return UNDECIDED if self.reading and self.verdict is Verdict.not_measured else str(self.verdict)

    @property
    def reason(self) -> str:
        """Only a check that neither passed nor failed has a reason."""
        if self.verdict is not Verdict.not_measured:
            return ""
        return self.lacking or "it is closer to its limit than its uncertainty"

    @property
    def worst(self) -> Reading:
        """This reading decides: it proves the part bad, or may be out of tolerance, or else is nearest to a limit."""
        for excess in (self._proven_excess, self._possible_excess):
            if excess(reading := max(self._readings, key=excess)) > 0:
                return reading
        return max(self._readings, key=lambda reading: self._excess(reading.value, reading.value))

    @property
    def deviation(self) -> float | None:
        return None if not self.reading or self.nominal is None else self.worst.value - self.nominal

    @property
    def uncertainty(self) -> float | None:
        """This is the uncertainty of the worst reading, towards the limit that decides."""
        if not self.reading or self.upper is None:
            return None
        reading = self.worst
        downwards = self.lower is not None and abs(reading.value - self.lower) < abs(reading.value - self.upper)
        outside = reading.value < self.lower if self.lower is not None and downwards else reading.value > self.upper
        return reading.high - reading.value if downwards == outside else reading.value - reading.low

    @property
    def title(self) -> str:
        return f"{self.feature}: {self.quantity}"

    @property
    def _readings(self) -> list[Reading]:
        return [reading for reading in (self.greatest, self.least or self.reading) if reading]

    def _proven_excess(self, reading: Reading) -> float:
        return self._excess(reading.high, reading.low)

    def _possible_excess(self, reading: Reading) -> float:
        return self._excess(reading.low, reading.high)

    def _excess(self, against_lower: float, against_upper: float) -> float:
        assert self.upper is not None
        return max(-np.inf if self.lower is None else self.lower - against_lower, against_upper - self.upper)
