"""All that a report says of one part. It is small, so a batch can keep one for each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.provenance import Provenance
from nelu3d.metrology.inspection.verdicts import Check, Verdict


@dataclass(frozen=True, eq=False)
class Record:
    HEADINGS: ClassVar = ("Verdict", "Feature", "Quantity", "Measured", "±", "Limits", "Seen")

    provenance: Provenance
    plan: Plan
    checks: list[Check]
    notes: list[str]
    facts: dict[str, str] = field(default_factory=dict)  # of the deviation
    cad_from_scan: np.ndarray | None = None  # None if the part could not be inspected
    pictures: list[np.ndarray] = field(default_factory=list)
    range_mm: float = 0.0  # of the pictures' colours

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(check.verdict for check in self.checks)

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.passed

    @property
    def summary(self) -> str:
        if not self.checks:
            return self.notes[0] if self.cad_from_scan is None else "No tolerance was given, so nothing was judged."
        if self.passed:
            return f"Every check is within its limits. {self.facts['Share of the model seen']} of the model was seen."
        worst = [check for check in self.checks if check.verdict is self.verdict]
        named = "; ".join(f"{check.title} ({check.reason})" if check.reason else check.title for check in worst[:3])
        lead = "Out of tolerance" if self.verdict is Verdict.failed else "Not decided"
        return f"{lead}: {named}{f'; and {len(worst) - 3} more' if len(worst) > 3 else ''}."

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [_row(check) for check in self.checks]


def tally(records: Sequence[Record]) -> str:
    counts = Counter(record.verdict for record in records)
    return (
        f"Of {len(records)} parts, {counts[Verdict.passed]} passed, {counts[Verdict.failed]} failed "
        f"and {counts[Verdict.not_measured]} could not be judged."
    )


def trends(records: Sequence[Record]) -> list[list[Check | None]]:
    """For each check of the plan, its outcome on each part."""
    planned = [[check for check in record.checks if check.upper is not None] for record in records]
    return [[checks[index] if checks else None for checks in planned] for index in range(max(map(len, planned)))]


def _row(check: Check) -> tuple[str, ...]:
    unit = "°" if check.unit == "deg" else " mm"
    limits = "" if check.upper is None else f"{check.upper:z.3f}"
    limits = limits and (f"≤ {limits}" if check.lower is None else f"{check.lower:z.3f} to {limits}")
    measured = (f"{check.reading.value:z.3f}{unit}", f"{check.uncertainty:.3f}") if check.reading else ("", "")
    seen = "" if check.seen is None else f"{check.seen:.0%}"
    return str(check.verdict), check.feature, check.quantity, *measured, limits, seen
