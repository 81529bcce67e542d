"""The decision rule, after ISO 14253-1: a check passes or fails only if it does so by more than its uncertainty."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from nelu3d.metrology.inspection.features import Reading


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
        """For a check that was not measured."""
        if self.verdict is not Verdict.not_measured:
            return ""
        return self.lacking or "too near its limit for the uncertainty"

    @property
    def uncertainty(self) -> float | None:
        """Towards the limit that decides."""
        if not (reading := self.reading) or self.upper is None:
            return None
        downwards = self.lower is not None and abs(reading.value - self.lower) < abs(reading.value - self.upper)
        outside = reading.value < self.lower if self.lower is not None and downwards else reading.value > self.upper
        return reading.high - reading.value if downwards == outside else reading.value - reading.low

    @property
    def title(self) -> str:
        return f"{self.feature}: {self.quantity}"
