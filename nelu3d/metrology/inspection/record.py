"""All that a report says of one part and of where its scan came from. It is small, so a batch keeps one for each."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar

import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.folders import workspace_home
from nelu3d.metrology.artefacts.verification import VerificationRecord, verifications
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.verdicts import Check, Verdict

_UNKNOWN = "not recorded"


@dataclass(frozen=True)
class Provenance:
    part: str
    operator: str
    source: str  # the result's name
    scanned: datetime | None
    rig: str
    calibration: str
    verification: VerificationRecord | None  # the rig's last before the scan, if this computer keeps its records
    simulated: bool
    cautions: list[str]

    @classmethod
    def of(cls, report: dict, source: str, part: str, operator: str) -> "Provenance":
        capture, calibration = report.get("capture") or {}, report.get("calibration") or {}
        devices, scanned = capture.get("rig") or {}, _parse_time(capture.get("time"))
        rig, kept_as, verification = _look_up_rig(calibration.get("id"), scanned)
        cautions = list(report.get("warnings", ()))
        if verification and not verification.passed:
            cautions.append("The rig failed its last verification.")
        if verification and verification.calibration != kept_as:
            cautions.append("The last verification was of another calibration.")
        made = _parse_time(calibration.get("created"))
        return cls(
            part or capture.get("part") or source,
            operator or capture.get("operator", ""),
            source,
            scanned,
            ", ".join(filter(None, [rig, devices.get("camera")])),
            ", ".join(filter(None, [calibration.get("id"), f"made {made:%Y-%m-%d %H:%M}" if made else ""])),
            verification,
            bool(report.get("simulated")) or "virtual kind" in devices,  # older results say it only so
            cautions,
        )

    @property
    def rows(self) -> dict[str, str]:
        rows = {
            "Part": self.part,
            "Operator": self.operator,
            "Scan": ", ".join(filter(None, [self.source, f"{self.scanned:%Y-%m-%d %H:%M %z}" if self.scanned else ""])),
            "Rig": self.rig,
            "Calibration": self.calibration,
            "Last verification": "none on record",
        }
        if record := self.verification:
            rows["Last verification"] = (
                f"{record.time:%Y-%m-%d %H:%M}, {'passed' if record.passed else 'FAILED'}, {record.artefact}, "
                f"serial number {record.serial or _UNKNOWN}"
            )
        return {name: text or _UNKNOWN for name, text in rows.items()}


def _parse_time(text: str | None) -> datetime | None:
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(text or "").astimezone()
    return None


def _look_up_rig(calibration_id: str | None, scanned: datetime | None) -> tuple[str, str, VerificationRecord | None]:
    """Find the rig that owns a calibration, the calibration's name there, and the last verification before a time."""
    home = workspace_home()
    for file in home.glob("calibrations/[!.]*/[!.]*/calibration.nelu") if calibration_id else ():
        with suppress(Refusal):  # a damaged one
            if CalibrationSummary.read(file).id == calibration_id:
                rig = file.parents[1].name
                records = [each.record for each in verifications(home / "verifications", rig)]
                earlier = [record for record in records if not scanned or record.time <= scanned]
                return rig, file.parent.name, earlier[-1] if earlier else None
    return "", "", None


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
    """List, for each check of the plan, its outcome on each part."""
    planned = [[check for check in record.checks if check.upper is not None] for record in records]
    return [[checks[index] if checks else None for checks in planned] for index in range(max(map(len, planned)))]


def _row(check: Check) -> tuple[str, ...]:
    unit = "°" if check.unit == "deg" else " mm"
    limits = "" if check.upper is None else f"{check.upper:z.3f}"
    limits = limits and (f"≤ {limits}" if check.lower is None else f"{check.lower:z.3f} to {limits}")
    measured = (f"{check.reading.value:z.3f}{unit}", f"{check.uncertainty:.3f}") if check.reading else ("", "")
    seen = "" if check.seen is None else f"{check.seen:.0%}"
    return str(check.verdict), check.feature, check.quantity, *measured, limits, seen
