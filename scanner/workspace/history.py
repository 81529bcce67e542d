"""Saved scans. Each remembers the calibration that it was taken under, and needs no rig to be reconstructed."""

import logging
from dataclasses import dataclass
from datetime import UTC
from itertools import count
from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from nelu3d.core.capture import bracket_folder
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.json_files import Text, read_json, read_model, write_json
from nelu3d.core.origin import SCALE_UNVERIFIED, UNCHECKED
from nelu3d.core.progress import Progress
from nelu3d.core.result import REPORT, Result
from nelu3d.core.whole import Whole
from nelu3d.metrology.artefacts.verification import proves_scale, verifications_of
from nelu3d.scanner import offline
from nelu3d.scanner.turning import merging

RECORD, FRAMES, THUMBNAIL = "scan.json", "frames", "thumbnail.png"
VIEWS = "views"  # in place of the frames, in the scan of a whole object
VERDICTS = "verdicts"
OWN_CALIBRATION = "calibration.nelu"  # in a scan that came from another workspace

log = logging.getLogger(__name__)


class ScanRecord(BaseModel):
    rig: Text
    calibration: str  # its path within the workspace, which may itself be moved
    time: AwareDatetime
    part: Text = ""
    operator: Text = ""
    note: Text = ""
    views: int = 0  # in the first placement of a whole object; 0 for a single scan
    quick: bool = False  # whether it was asked to take only the usual patterns
    spoiled: Text = ""  # why the frames must not be reconstructed
    spoiled_actions: list[Action] = []
    warnings: list[str] = []  # for the report, such as a check that was due

    def require_unspoiled(self) -> None:
        if self.spoiled:
            raise Refusal(self.spoiled, action=self.spoiled_actions)

    @property
    def labels(self) -> dict[str, str]:
        """Return what capture.json repeats."""
        return self.model_dump(include={"part", "operator", "note"})


class KeptVerdict(BaseModel):
    time: AwareDatetime
    outcome: str  # pass, fail, undecided or not measured
    summary: Text
    model: Text  # the name of the CAD file
    plan: dict


@dataclass(frozen=True)
class Scan:
    folder: Path
    record: ScanRecord

    @classmethod
    def open(cls, folder: Path) -> "Scan":
        return cls(folder, read_model(ScanRecord, folder / RECORD))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def title(self) -> str:
        return self.record.part or f"Scan {self.record.time.astimezone():%Y-%m-%d %H.%M.%S}"

    @property
    def exposures(self) -> int:
        """Count the exposures, of which a bracketed scan has several."""
        return 1 + next(index for index in count() if not bracket_folder(self.frames_folder, index).is_dir())

    @property
    def frames_folder(self) -> Path:
        return self.folder / FRAMES

    @property
    def is_whole(self) -> bool:
        return self.record.views > 0

    @property
    def views_folder(self) -> Path:
        return self.folder / VIEWS

    @property
    def thumbnail(self) -> Path:
        return self.folder / THUMBNAIL

    @property
    def result_folder(self) -> Path:
        return self.folder / "result"

    @property
    def has_result(self) -> bool:
        return (self.result_folder / REPORT).exists()

    @property
    def calibration_file(self) -> Path:
        own = self.folder / OWN_CALIBRATION
        return own if own.exists() else self.folder.parents[1] / self.record.calibration

    def correct(self, part: Text | None = None, operator: str | None = None, note: Text | None = None) -> "Scan":
        """Change the details that are given, in every file of the scan that repeats them."""
        given = {"part": part, "operator": operator, "note": note}
        labels = {key: text.strip() for key, text in given.items() if text is not None}
        log.info("Correcting %s from %s to %s", self.name, self.record.labels, labels)
        for path in [*self.folder.glob(f"{FRAMES}/capture.json"), *self.folder.glob(f"{VIEWS}/[0-9]*/capture.json")]:
            write_json(path, read_json(path) | labels)
        if self.has_result:
            report = read_json(self.result_folder / REPORT)
            write_json(self.result_folder / REPORT, report | {"capture": (report.get("capture") or {}) | labels})
        write_json(self.folder / RECORD, read_json(self.folder / RECORD) | labels)
        return Scan.open(self.folder)

    def reconstruct(
        self,
        method: str = "sdf",
        progress: Progress | None = None,
        on_preview: offline.Preview | None = None,
        device: str = "auto",
        extrapolate: bool = False,
    ) -> Result:
        """Compute the surface from the saved frames, and keep it in `result_folder` in place of any earlier one."""
        self.require_single()
        self.record.require_unspoiled()
        log.info("Reconstructing %s by %s", self.name, method)
        result = offline.reconstruct(
            self.frames_folder,
            self.calibration_file,
            method=method,
            extrapolate=extrapolate,
            device=device,
            progress=progress,
            on_preview=on_preview,
        )
        self._complete(result.report)
        result.save(self.result_folder, force=True)
        return result

    def require_single(self) -> None:
        if self.is_whole:
            raise Refusal(f"The scan {self.name} holds the views of a whole object.", "Merge them, or name one view.")

    def merge(self, progress: Progress | None = None, device: str = "auto") -> Whole:
        """Merge the saved views of a whole object, and keep the result as `reconstruct` does."""
        log.info("Merging %s", self.name)
        return self.keep(merging.merge(self.views_folder, self.calibration_file, device=device, progress=progress))

    def keep(self, whole: Whole) -> Whole:
        self._complete(whole.report)
        whole.report["capture"] = self.record.model_dump(mode="json", include={"part", "operator", "note", "time"})
        whole.save(self.result_folder, force=True)
        return whole

    def _complete(self, report: dict) -> None:
        """Add what only the rig and the workspace know. The rig can say better why drift was not checked."""
        explained = any(warning.startswith(UNCHECKED) for warning in self.record.warnings) and not self.is_whole
        own = [warning for warning in report["warnings"] if not (explained and warning.startswith(UNCHECKED))]
        report["warnings"] = own + self.record.warnings
        kept = self.calibration_file.parent
        if SCALE_UNVERIFIED in own and proves_scale(verifications_of(kept), kept.name):
            report["warnings"].remove(SCALE_UNVERIFIED)
            report["scale"] = "verified"

    @property
    def verdicts(self) -> list[KeptVerdict]:
        """List the inspections that were kept, the oldest first."""
        return [read_model(KeptVerdict, path) for path in sorted(self.folder.glob(f"{VERDICTS}/[!.]*.json"))]

    def keep_verdict(self, verdict: KeptVerdict) -> None:
        name = f"{verdict.time.astimezone(UTC):%Y-%m-%d_%H%M%S_%f}.json"
        write_json(self.folder / VERDICTS / name, verdict.model_dump(mode="json"))


def find_frames(folder: Path) -> Path:
    """Return the photographs, whether `folder` holds them or is a saved scan. Those of a spoiled scan are refused."""
    saved = folder.resolve().parent if folder.resolve().name == FRAMES else folder
    if not (saved / RECORD).is_file():
        return folder
    scan = Scan.open(saved)
    scan.require_single()
    scan.record.require_unspoiled()
    return scan.frames_folder


def find_named(scans: list[Scan], name: str) -> Scan | None:
    """Find a scan by its name, or by the path of its folder or of anything in it."""
    return next((scan for scan in scans if scan.name in Path(name).parts), None)


def search(folder: Path, words: str) -> list[Scan]:
    found = []
    for path in folder.glob(f"[!.]*/{RECORD}"):
        try:
            scan = Scan.open(path.parent)
        except Refusal as error:  # one damaged record must not hide the rest
            log.warning("%s", error)
            continue
        record = scan.record
        text = " ".join([scan.name, record.rig, record.part, record.operator, record.note]).casefold()
        if all(word in text for word in words.casefold().split()):
            found.append(scan)
    return sorted(found, key=lambda scan: scan.record.time, reverse=True)
