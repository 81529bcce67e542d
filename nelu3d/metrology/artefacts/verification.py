"""The record of one verification, kept beside the earlier ones."""

import logging
from dataclasses import dataclass
from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import read_model
from nelu3d.metrology.artefacts.kinds import Artefact

RECORD = "verification.json"

log = logging.getLogger(__name__)


class Figure(BaseModel):
    name: str
    value_mm: float
    limit_mm: float

    @property
    def passed(self) -> bool:
        return abs(self.value_mm) <= self.limit_mm


class VerificationRecord(BaseModel):
    rig: str
    rig_key: str
    calibration: str  # its name
    time: AwareDatetime
    operator: str = ""
    artefact: Artefact
    serial: str = ""  # the artefact's
    simulated: bool = False
    diameter_mm: float | None = None  # as certified
    spacing_mm: float | None = None
    method: str
    figures: list[Figure]
    points: int
    dropped: int
    coverage: float

    @property
    def passed(self) -> bool:
        return all(figure.passed for figure in self.figures)


@dataclass(frozen=True)
class Verification:
    folder: Path
    record: VerificationRecord

    @property
    def passed(self) -> bool:
        return self.record.passed

    @property
    def report(self) -> Path:
        return self.folder / "report.pdf"

    @property
    def picture(self) -> Path:
        """This is the same page, for a window to show."""
        return self.folder / "report.png"

    @property
    def advice(self) -> str:
        if self.passed:
            return self.record.artefact.proves
        return "Check that the artefact is clean, matt, rigid and of the stated size. If it is, recalibrate."


def verifications(folder: Path, rig_key: str) -> list[Verification]:
    """Read a rig's verifications, the oldest first."""
    found = []
    for path in folder.glob(f"[!.]*/{RECORD}"):
        try:
            found.append(Verification(path.parent, read_model(VerificationRecord, path)))
        except Refusal as error:  # one damaged record must not hide the rest
            log.warning("%s", error)
    return sorted((each for each in found if each.record.rig_key == rig_key), key=lambda each: each.record.time)


def verifications_of(calibration: Path) -> list[VerificationRecord]:
    """Read the verifications of the rig that keeps a calibration in this folder. An imported scan's has none."""
    rig = calibration.absolute().parent
    return [each.record for each in verifications(rig.parent.parent / "verifications", rig.name)]


def latest_of_each_artefact(records: list[VerificationRecord], calibration: str) -> list[VerificationRecord]:
    return list({record.artefact: record for record in records if record.calibration == calibration}.values())


def proves_scale(records: list[VerificationRecord], calibration: str) -> bool:
    latest = latest_of_each_artefact(records, calibration)
    return any(record.artefact is Artefact.ball_bar and record.passed for record in latest)
