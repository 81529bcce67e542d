"""What a report says of where its scan came from."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.folders import workspace_home
from nelu3d.metrology.artefacts.verification import VerificationRecord, verifications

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
        devices, scanned = capture.get("rig") or {}, _time(capture.get("time"))
        rig, kept_as, verification = _in_workspace(calibration.get("id"), scanned)
        cautions = list(report.get("warnings", ()))
        if verification and not verification.passed:
            cautions.append("The rig failed its last verification.")
        if verification and verification.calibration != kept_as:
            cautions.append("The last verification was of another calibration.")
        made = _time(calibration.get("created"))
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


def _time(text: str | None) -> datetime | None:
    with suppress(TypeError, ValueError):
        return datetime.fromisoformat(text or "").astimezone()
    return None


def _in_workspace(calibration_id: str | None, scanned: datetime | None) -> tuple[str, str, VerificationRecord | None]:
    """The rig that owns a calibration, the calibration's name there, and the rig's last verification before a time."""
    home = workspace_home()
    for file in home.glob("calibrations/[!.]*/[!.]*/calibration.nelu") if calibration_id else ():
        with suppress(Refusal):  # a damaged one
            if CalibrationSummary.read(file).id == calibration_id:
                rig = file.parents[1].name
                records = [each.record for each in verifications(home / "verifications", rig)]
                earlier = [record for record in records if not scanned or record.time <= scanned]
                return rig, file.parent.name, earlier[-1] if earlier else None
    return "", "", None
