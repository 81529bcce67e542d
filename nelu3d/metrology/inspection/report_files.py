"""The folder of an inspection: report.pdf, inspection.json and features.csv."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import read_json, write_json
from nelu3d.core.outputs import PDF, FolderKind, Kind
from nelu3d.core.version import VERSION
from nelu3d.metrology.inspection.readings import Reading
from nelu3d.metrology.inspection.record import Record, trends
from nelu3d.metrology.inspection.verdicts import Check, Verdict, overall_outcome

INSPECTION = "inspection.json"
_PART_COLUMNS = ("part", "source", "operator", "scanned", "simulated")
_CHECK_COLUMNS = (
    "feature",
    "quantity",
    "verdict",
    "value",
    "uncertainty",
    "nominal",
    "lower",
    "upper",
    "unit",
    "seen",
    "reason",
    "outcome",
    "least",
    "greatest",
    "deviation",
)
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")  # where a cell may begin, whichever separator Excel expects
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_NUMBER_OR_DATE = re.compile(rf"true|false|(?=.*\d)([\W\d]|e|[ap]m|{_MONTH})+", re.IGNORECASE)


def _is_report(folder: Path) -> bool:
    with suppress(Refusal):
        return {"verdict", "inspected"} <= set(read_json(folder / INSPECTION))
    return False


REPORT = FolderKind.marked("an inspection report", "report.pdf", INSPECTION, "features.csv", marker=_is_report)


def report_kind(out: Path) -> Kind:
    """A name that ends in .pdf asks for that one file."""
    return PDF if out.suffix.lower() == ".pdf" else REPORT


def save_report(folder: Path, records: Sequence[Record], batch: bool, force: bool) -> Path:
    from nelu3d.metrology.inspection.pages import draw_report
    from nelu3d.metrology.pdf import write_pdf

    time, parts = datetime.now().astimezone(), [_part_to_json(record) for record in records]
    if report_kind(folder) is PDF:
        with atomic(folder, force, PDF) as draft:
            write_pdf(draft, draw_report(records, batch, time))
        return folder
    about = {"version": VERSION, "inspected": time.isoformat(timespec="seconds"), "plan": records[0].plan.tables}
    about |= {"drawing": records[0].plan.drawing, "revision": records[0].plan.revision}
    whole = _batch_to_json(records) | {"parts": parts} if batch else parts[0]
    with atomic(folder, force, REPORT) as draft:
        draft.mkdir()
        write_json(draft / INSPECTION, whole | about)
        _write_csv(draft / "features.csv", parts)
        write_pdf(draft / "report.pdf", draw_report(records, batch, time))
    return folder


def _batch_to_json(records: Sequence[Record]) -> dict[str, Any]:
    return {
        "verdict": Verdict.worst(record.verdict for record in records),
        "outcome": overall_outcome(record.outcome for record in records),
        "capability": [
            {"feature": trend.first.feature, "quantity": trend.first.quantity, "parts": len(trend.values)}
            | {name.lower(): round(index, 2) for name, index in trend.capability.items()}
            for trend in trends(records)
            if trend.capability
        ],
    }


def _part_to_json(record: Record) -> dict[str, Any]:
    made = record.provenance
    return {
        "verdict": record.verdict,
        "outcome": record.outcome,
        "summary": record.summary,
        "part": made.part,
        "source": made.source,
        "operator": made.operator,
        "scanned": made.scanned and made.scanned.isoformat(timespec="seconds"),
        "simulated": made.simulated,
        "rig": made.rig,
        "calibration": made.calibration,
        "verification": made.verification and made.verification.model_dump(mode="json"),
        "notes": record.notes,
        "deviation": record.facts,
        "cad_from_scan": None if record.cad_from_scan is None else record.cad_from_scan.round(9).tolist(),
        "unjudged_faces": [
            {
                "at_mm": face.at_mm.round(3).tolist(),
                "area_mm2": round(face.area_mm2, 1),
                "judged": round(face.judged, 2),
            }
            for face in record.unjudged_faces
        ],
        "checks": [_check_to_json(check) for check in record.checks],
    }


def _check_to_json(check: Check) -> dict[str, Any]:
    cells = {column: getattr(check, "reading" if column == "value" else column) for column in _CHECK_COLUMNS}
    cells = {column: cell.value if isinstance(cell, Reading) else cell for column, cell in cells.items()}
    return {column: round(float(cell), 4) + 0 if isinstance(cell, float) else cell for column, cell in cells.items()}


def _write_csv(path: Path, parts: list[dict[str, Any]]) -> None:
    """Excel takes a file for UTF-8 only if it begins with the byte-order mark."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.DictWriter(file, _PART_COLUMNS + _CHECK_COLUMNS)
        writer.writeheader()
        for part in parts:
            for check in part["checks"] or [
                {"verdict": part["verdict"], "outcome": part["outcome"], "reason": part["summary"]}
            ]:
                row = {column: part[column] for column in _PART_COLUMNS} | check
                writer.writerow({key: as_text(cell) if isinstance(cell, str) else cell for key, cell in row.items()})


def as_text(text: str) -> str:
    """An apostrophe stops a spreadsheet from running a name as a formula, or turning 007 or 3-4 into a number."""
    guarded = _FORMULA.sub(r"\1'", text)
    return f"'{text}" if guarded == text and _NUMBER_OR_DATE.fullmatch(text) else guarded
