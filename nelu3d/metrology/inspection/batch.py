"""Inspecting one result, or a folder of them, from start to finish."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

from nelu3d.core.errors import Refusal
from nelu3d.core.limits import require_count
from nelu3d.core.origin import Origin
from nelu3d.core.outputs import require_free
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.inspection import Inspection, Report
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.provenance import Provenance
from nelu3d.metrology.inspection.record import Record, tally, trends
from nelu3d.metrology.inspection.report_files import report_kind, save_report
from nelu3d.metrology.inspection.sources import parts_in
from nelu3d.metrology.inspection.verdicts import Verdict, overall_outcome
from nelu3d.threads import count_at_once, read_ahead

MAX_PARTS = 500
_MAX_NAMED = 5  # parts in a note
_BYTES_PER_PART = 1e9  # that a mesh of a few million triangles needs while it is inspected


@dataclass(frozen=True, eq=False)
class Batch:
    HEADINGS: ClassVar = ("Verdict", "Result", "Finding")

    parts: list[Record]  # in the order of their folders' names

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(part.verdict for part in self.parts)

    @property
    def outcome(self) -> str:
        return overall_outcome(part.outcome for part in self.parts)

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.passed

    @property
    def summary(self) -> str:
        return tally(self.parts)

    @property
    def notes(self) -> list[str]:
        """List every part's notes, each once. One that only some parts have names them."""
        whose: dict[str, list[str]] = {}
        for part in self.parts:
            for note in part.notes if part.checks else ():
                whose.setdefault(note, []).append(part.provenance.source)

        def named(names: list[str]) -> str:
            more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
            return "" if len(names) == len(self.parts) else f"{', '.join(names[:_MAX_NAMED])}{more}: "

        return [named(names) + note for note, names in whose.items()]

    @property
    def capability(self) -> dict[str, dict[str, float]]:
        """This has Cp and Cpk for each check, by its title."""
        return {trend.first.title: trend.capability for trend in trends(self.parts) if trend.capability}

    @property
    def details(self) -> list[str]:
        return [
            f"{title}: {', '.join(f'{name} {index:.2f}' for name, index in indices.items())}"
            for title, indices in self.capability.items()
        ]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [(part.outcome, part.provenance.source, part.summary) for part in self.parts]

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
    drawing: str = "",
    revision: str = "",
    units: str | None = None,
    inches: bool = False,
    out: Path | str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Report | Batch:
    """Judge a result against its CAD model, or each result or mesh file in a folder. A part that fails raises nothing.

    `tolerance_mm`, `drawing` and `revision` take the place of the plan's own. `units` are those of a mesh file that
    states none. `inches` shows lengths in those. With `out`, the report is saved there.
    """
    progress = progress or Progress()
    plan = plan if isinstance(plan, Plan) else Plan.read(plan) if plan else Plan()
    plan = plan if tolerance_mm is None else plan.with_tolerance(tolerance_mm)
    plan = plan.with_drawing(drawing or plan.drawing, revision or plan.revision)
    plan = plan.with_units("in") if inches else plan
    if out:
        require_free(Path(out), force, report_kind(Path(out)))
    folders = [] if isinstance(result, Result | Whole) else parts_in(Path(result), Path(cad))
    require_count(len(folders), MAX_PARTS, "results", str(result) if folders else "")
    report: Report | Batch
    try:
        if folders:
            report = _inspect_batch(folders, CadModel.read(cad), plan, part, operator, units, progress)
        else:
            inspection = Inspection.of(result) if isinstance(result, Result | Whole) else Inspection.open(result, units)
            report = inspection.compared(cad, progress).judge(plan, part, operator)
    except MemoryError as error:
        raise Refusal("The memory ran out during the inspection.", "Close other programs, or crop the scan.") from error
    if out:
        progress.report("Writing the report", 0, 1)
        report.save(out, force)
    return report


def _inspect_batch(
    folders: list[Path], cad: CadModel, plan: Plan, part: str, operator: str, units: str | None, progress: Progress
) -> Batch:
    """A part that cannot be read or placed is not measured. A fault in the plan stops the batch."""
    refusals: dict[Path, Refusal] = {}

    def record_of(folder: Path) -> Record:
        try:
            inspection = Inspection.open(folder, units).compared(cad, Progress(lambda _: progress.check()))
        except Refusal as refusal:
            refusals[folder] = refusal
            return Record(Provenance.of(Origin(), folder.name, part, operator), plan, [], [refusal.text])
        report = inspection.judge(plan, part, operator)
        return Record(*(getattr(report, field.name) for field in fields(Record)))  # without the mesh

    made = read_ahead(record_of, folders, count_at_once(_BYTES_PER_PART))
    records = [record for _, record in zip(progress.track("Inspecting", folders), made, strict=True)]
    if all(record.cad_from_scan is None for record in records):
        raise refusals[folders[0]].within(f"No part could be inspected. The first was {folders[0].name}.")
    return Batch(records)
