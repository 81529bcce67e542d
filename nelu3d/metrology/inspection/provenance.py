"""Who scanned a part, on which rig, and whether that rig could be trusted."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.folders import workspace_home
from nelu3d.core.origin import FAILED_VERIFICATION, SCALE_UNVERIFIED, UNCHECKED, Origin
from nelu3d.metrology.artefacts.verification import (
    VerificationRecord,
    latest_of_each_artefact,
    proves_scale,
    verifications_of,
)

_UNKNOWN = "not recorded"


@dataclass(frozen=True)
class Provenance:
    part: str
    operator: str
    source: str  # the result's name
    scanned: datetime | None
    rig: str
    calibration: str
    verification: VerificationRecord | None  # the one that speaks for the scan, if this computer keeps its records
    simulated: bool
    cautions: list[str]
    doubt: str  # why nothing that this scan shows can pass

    @classmethod
    def of(cls, origin: Origin, source: str, part: str, operator: str) -> "Provenance":
        capture, cautions = origin.report.get("capture") or {}, list(origin.report.get("warnings", ()))
        scanned, kept = _parse_time(capture.get("time")), _find_calibration(origin.calibration.get("id"))
        records, kept_as = verifications_of(kept) if kept else [], kept.name if kept else ""
        verification = _choose_verification(records, kept_as, scanned)
        if failed := not verification.passed if verification else origin.failed_verification:
            cautions += [] if origin.failed_verification else [f"The rig's last verification {FAILED_VERIFICATION}"]
        else:
            cautions = [caution for caution in cautions if FAILED_VERIFICATION not in caution]  # it has passed since
        if verification and verification.calibration != kept_as:
            cautions.append("The last verification was of another calibration.")
        if origin.unchecked and not any(UNCHECKED in caution for caution in cautions):
            cautions.append(f"{UNCHECKED}.")
        made = _parse_time(origin.calibration.get("created"))
        doubts = {
            "the rig failed its verification": failed,
            "the calibration may be of another rig": origin.of_another_camera,
            "the scan was not checked for drift": origin.unchecked,
        }
        return cls(
            part or capture.get("part") or source,
            operator or capture.get("operator", ""),
            source,
            scanned,
            ", ".join(filter(None, [kept.parent.name if kept else "", (capture.get("rig") or {}).get("camera")])),
            ", ".join(filter(None, [origin.calibration.get("id"), f"made {made:%Y-%m-%d %H:%M}" if made else ""])),
            verification,
            origin.simulated,
            [caution for caution in cautions if caution != SCALE_UNVERIFIED or not proves_scale(records, kept_as)],
            next((doubt for doubt, holds in doubts.items() if holds), ""),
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


def _find_calibration(calibration_id: str | None) -> Path | None:
    """Find the folder in which this computer's workspace keeps a calibration."""
    for file in workspace_home().glob("calibrations/[!.]*/[!.]*/calibration.nelu") if calibration_id else ():
        with suppress(Refusal):  # a damaged one
            if CalibrationSummary.read(file).id == calibration_id:
                return file.parent
    return None


def _choose_verification(
    records: list[VerificationRecord], calibration: str, scanned: datetime | None
) -> VerificationRecord | None:
    """Choose the last before the scan. A failure of its calibration counts at any time, until that artefact passes."""
    latest = latest_of_each_artefact(records, calibration)
    if failures := [record for record in latest if not record.passed]:
        return failures[-1]
    earlier = [record for record in records if not scanned or record.time <= scanned]
    return earlier[-1] if earlier and (earlier[-1].passed or not latest) else latest[-1] if latest else None
