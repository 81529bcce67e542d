"""All that a report says of one part, and of a batch. It is small, so a batch keeps one record for each part."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from nelu3d.core.units import MM_PER_INCH, show_lengths
from nelu3d.metrology.inspection.coverage import UnjudgedFace
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.provenance import Provenance
from nelu3d.metrology.inspection.verdicts import Check, Verdict, format_place, overall_outcome

MAX_NUMBERED_FACES = 12
_MIN_PARTS_FOR_CAPABILITY = 3
_MAX_NAMED = 3  # checks in a summary


class Picture(NamedTuple):
    image: np.ndarray  # RGB
    labels: list[tuple[str, float, float]]  # each with its column and row


@dataclass(frozen=True, eq=False)
class Record:
    HEADINGS: ClassVar = (
        "Verdict",
        "Feature",
        "Quantity",
        "Nominal",
        "Measured",
        "Fitted",
        "Deviation",
        "±",
        "Limits",
        "Seen",
    )

    provenance: Provenance
    plan: Plan
    checks: list[Check]
    notes: list[str]
    facts: dict[str, str] = field(default_factory=dict)  # of the deviation
    cad_from_scan: np.ndarray | None = None  # None if the part could not be inspected
    pictures: list[Picture] = field(default_factory=list)
    range_mm: float = 0.0  # of the pictures' colours
    unjudged_faces: list[UnjudgedFace] = field(default_factory=list)  # by the tolerance of the whole surface

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(check.verdict for check in self.checks)

    @property
    def outcome(self) -> str:
        """This is the verdict as people are told it."""
        return overall_outcome(check.outcome for check in self.checks)

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.passed

    @property
    def summary(self) -> str:
        """Give the reasons for the verdict, in one line."""
        if not self.checks:
            return self.notes[0] if self.cad_from_scan is None else "No tolerance was given, so nothing was judged."
        if self.passed:
            count, seen = len(self.unjudged_faces), self.facts["Share of the model seen"]
            faces = f", and {count} of its faces could not be judged" if count else ""
            return f"Every check is within its limits. {seen} of the model was seen{faces}."
        worst = [check for check in self.checks if check.verdict is self.verdict]
        if self.verdict is Verdict.not_measured and self.provenance.doubt:
            return f"Nothing can pass, because {self.provenance.doubt}."
        named = "; ".join(_describe(check, self.plan.units) for check in worst[:_MAX_NAMED])
        more = f"; and {len(worst) - _MAX_NAMED} more" if len(worst) > _MAX_NAMED else ""
        return f"{'Out of tolerance' if self.verdict is Verdict.failed else 'Not decided'}: {named}{more}."

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [_row(check, self.plan.units) for check in self.checks]

    @property
    def details(self) -> list[str]:
        """List the faces that could not be judged, by the numbers that they have on the pictures."""
        units = self.plan.units
        lines = [
            f"Not judged: face {number} at {format_place(face.at_mm, units)}, of {_format_area(face.area_mm2, units)}"
            for number, face in enumerate(self.unjudged_faces[:MAX_NUMBERED_FACES], 1)
        ]
        rest = len(self.unjudged_faces) - len(lines)
        return lines + [f"Not judged: {rest} smaller faces, which inspection.json lists"] * bool(rest)


class Trend(NamedTuple):
    """One check of the plan, on each part of a batch."""

    first: Check
    checks: list[Check | None]

    @property
    def values(self) -> list[float]:
        """A size has its fitted value, and a deviation the larger of its two extremes."""
        read = [check for check in self.checks if check and check.reading]
        return [_largest(check) if self._is_deviation else check.reading.value for check in read if check.reading]

    @property
    def capability(self) -> dict[str, float]:
        """Return Cp and Cpk, from the parts' sample standard deviation. With one limit there is no Cp."""
        values, upper, lower = self.values, self.first.upper, None if self._is_deviation else self.first.lower
        if len(values) < _MIN_PARTS_FOR_CAPABILITY or upper is None or (sigma := np.std(values, ddof=1)) < 1e-9:
            return {}
        room = min(upper - np.mean(values), np.inf if lower is None else np.mean(values) - lower)
        both = {} if lower is None else {"Cp": float((upper - lower) / (6 * sigma))}
        return both | {"Cpk": float(room / (3 * sigma))}

    @property
    def _is_deviation(self) -> bool:
        return self.first.quantity == "deviation"


def tally(records: Sequence[Record]) -> str:
    counts = Counter(record.verdict for record in records)
    return (
        f"Of {len(records)} parts, {counts[Verdict.passed]} passed, {counts[Verdict.failed]} failed "
        f"and {counts[Verdict.not_measured]} could not be judged."
    )


def trends(records: Sequence[Record]) -> list[Trend]:
    planned = [[check for check in record.checks if check.upper is not None] for record in records]
    fullest = max(planned, key=len)
    return [Trend(first, [checks[at] if checks else None for checks in planned]) for at, first in enumerate(fullest)]


def find_worst_place(checks: Sequence[Check]) -> np.ndarray | None:
    """Return the place that keeps a part from passing, if its worst check has one."""
    verdict = Verdict.worst(check.verdict for check in checks)
    worst = (
        check for check in checks if check.verdict is verdict and (check.reason != check.lacking or not check.reason)
    )
    places = (check.worst_at_mm for check in worst if verdict is not Verdict.passed)
    return next((place for place in places if place is not None), None)


def _largest(check: Check) -> float:
    return max(abs(reading.value) for reading in (check.least, check.greatest) if reading)


def _format_area(area_mm2: float, units: str) -> str:
    return f"{area_mm2:.0f} mm²" if units == "mm" else f"{area_mm2 / MM_PER_INCH**2:.3f} in²"


def _describe(check: Check, units: str) -> str:
    place = find_worst_place([check])
    where = "" if place is None else f" at {format_place(place, units)}"
    return f"{check.title}{where} ({show_lengths(check.reason, units)})" if check.reason else check.title + where


def _row(check: Check, units: str) -> tuple[str, ...]:
    def number(value: float | None, sign: str = "") -> str:
        if value is not None and units == "in" and check.unit == "mm":
            return f"{value / MM_PER_INCH:{sign}z.4f}″"
        return "" if value is None else f"{value:{sign}z.3f}{'°' * (check.unit == 'deg')}"

    limits = "" if check.upper is None else f"≤ {number(check.upper)}"
    limits = limits if check.lower is None else f"{number(check.lower)} to {number(check.upper)}"
    measured, fitted = number(check.reading.value if check.reading else None), ""
    if check.least and check.greatest:
        fitted = "" if check.quantity == "deviation" else measured
        measured = f"{number(check.least.value)} to {number(check.greatest.value)}"
    figures = number(check.nominal), measured, fitted, number(check.deviation, "+"), number(check.uncertainty), limits
    return check.outcome, check.feature, check.quantity, *figures, "" if check.seen is None else f"{check.seen:.0%}"
