"""Inspecting one result, or a folder of them, from start to finish."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

from nelu3d.core.errors import Refusal
from nelu3d.core.limits import require_count
from nelu3d.core.outputs import require_free
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.inspection import Inspection, Report
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.record import Provenance, Record, tally
from nelu3d.metrology.inspection.report_files import report_kind, save_report
from nelu3d.metrology.inspection.sources import parts_in
from nelu3d.metrology.inspection.verdicts import Verdict

MAX_PARTS = 500


@dataclass(frozen=True, eq=False)
class Batch:
    HEADINGS: ClassVar = ("Verdict", "Result", "Finding")

    parts: list[Record]  # in the order of their folders' names

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(part.verdict for part in self.parts)

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.passed

    @property
    def summary(self) -> str:
        return tally(self.parts)

    @property
    def notes(self) -> list[str]:
        """A batch's notes are those that every part has."""
        return [note for note in self.parts[0].notes if all(note in part.notes for part in self.parts)]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [(str(part.verdict), part.provenance.source, part.summary) for part in self.parts]

    def save(self, folder: Path | str, force: bool = False) -> Path:
        return save_report(Path(folder), self.parts, True, force)


def inspect(
    result: Result | Whole | Path | str,
    cad: Path | str,
    *,
    plan: Plan | Path | str | None = None,
    tolerance_mm: float | str | None = None,
    part: str = "",
    operator: str = "",
    out: Path | str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Report | Batch:
    """Judge a result against its CAD model, or each result in a folder. A part that fails raises nothing.

    `tolerance_mm` judges the whole measured surface, in place of the plan's own. With `out`, the report is saved there.
    """
    progress = progress or Progress()
    plan = plan if isinstance(plan, Plan) else Plan.read(plan) if plan else Plan()
    plan = plan if tolerance_mm is None else plan.with_tolerance(tolerance_mm)
    if out:
        require_free(Path(out), force, report_kind(Path(out)))
    folders = [] if isinstance(result, Result | Whole) else parts_in(Path(result))
    require_count(len(folders), MAX_PARTS, "results", str(result) if folders else "")
    report: Report | Batch
    if folders:
        report = _inspect_batch(folders, CadModel.read(cad), plan, part, operator, progress)
    else:
        inspection = Inspection.of(result) if isinstance(result, Result | Whole) else Inspection.open(result)
        report = inspection.compared(cad, progress).judge(plan, part, operator)
    if out:
        progress.report("Writing the report", 0, 1)
        report.save(out, force)
    return report


def _inspect_batch(
    folders: list[Path], cad: CadModel, plan: Plan, part: str, operator: str, progress: Progress
) -> Batch:
    """A part that cannot be read or placed is not measured. A fault in the plan stops the batch."""
    from nelu3d.reconstruction.compute.threads import read_ahead  # which loads Numba

    def record_of(folder: Path) -> Record:
        try:
            inspection = Inspection.open(folder).compared(cad, Progress(lambda _: progress.check()))
        except Refusal as refusal:
            return Record(Provenance.of({}, folder.name, part, operator), plan, [], [refusal.text])
        report = inspection.judge(plan, part, operator)
        return Record(*(getattr(report, field.name) for field in fields(Record)))  # without the mesh

    made = read_ahead(record_of, folders)
    records = [record for _, record in zip(progress.track("Inspecting", folders), made, strict=True)]
    if all(record.cad_from_scan is None for record in records):
        raise Refusal(f"No part could be inspected. The first was {folders[0].name}.", records[0].summary)
    return Batch(records)
