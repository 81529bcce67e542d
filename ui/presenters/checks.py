"""Judge typed sizes, calibrations and the reports of results, in words for the technician."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.metrology.artefacts.kinds import SIZE_KEYS, Artefact
from nelu3d.metrology.artefacts.verification import Verification, VerificationRecord
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.accuracy.drift_monitor import CalibrationStatus
from nelu3d.scanner.accuracy.judging import known_sizes_mm
from nelu3d.scanner.setup.typed_numbers import parse_mm
from nelu3d.scanner.workspace.calibrations import KeptCalibration

if TYPE_CHECKING:
    from nelu3d.scanner.scanner import Scanner


_MAX_PRINT_ERROR = 0.1


@dataclass(frozen=True)
class Check:
    ok: bool
    text: str
    advice: str = ""


def certified_sizes(profile: RigProfile, artefact: Artefact) -> dict[str, str]:
    """Return the sizes that an artefact needs, as text to edit. One that the profile does not give is empty."""
    known = known_sizes_mm(profile)
    return {size: f"{known[key]:.7g}" if key in known else "" for size, key in SIZE_KEYS.get(artefact, {}).items()}


def parse_sizes_mm(typed: dict[str, str]) -> dict[str, Any]:
    """Parse the sizes into keywords for `Scanner.verify`."""
    return {f"{size}_mm": parse_mm(text, f"certified {size}") for size, text in typed.items()}


def outdated_by(latest: Verification, active: KeptCalibration | None, status: CalibrationStatus | None) -> str:
    """Return why a verification no longer speaks for the rig, as the end of a sentence."""
    if not (active and active.name == latest.record.calibration):
        return ", under an earlier calibration"
    return ", but a check has failed" if latest.passed and status and status.failure else ""


def share_of_limit(record: VerificationRecord) -> float:
    """Return the worst figure as a share of its limit."""
    return max(abs(figure.value_mm) / figure.limit_mm for figure in record.figures)


class PrintSize:
    """This holds the measured size of the printed board, as it is being typed."""

    def __init__(self, scanner: "Scanner") -> None:
        self._scanner, self._board = scanner, scanner.profile.printed_board
        board = self._board
        self._nominal_mm = dict(zip(("width", "height"), board.nominal_span_mm, strict=True))
        self._known_mm = {key: getattr(board, f"measured_{key}_mm") or mm for key, mm in self._nominal_mm.items()}
        known = board.measured_width_mm or scanner.bench
        self.typed = {key: f"{mm:g}" if known else "" for key, mm in self._known_mm.items()}

    @property
    def instruction(self) -> str:
        if self._board.type == "circles":
            return "Measure from the centre of the first circle to the centre of the last, across and down."
        return "Measure across all the squares, from outer edge to outer edge."

    def check(self) -> Check:
        try:
            across, down = (mm / self._nominal_mm[key] for key, mm in self._size_mm().items())
        except Refusal as refusal:
            return Check(False, "The print is not measured yet", refusal.text)
        return Check(True, f"Printed at {across:.1%} by {down:.1%}")

    def save(self, _progress: object = None) -> None:
        measured = {f"measured_{key}_mm": mm for key, mm in self._size_mm().items()}
        if self._scanner.profile.board:
            self._scanner.edit_profile({f"board.{key}": value for key, value in measured.items()})
        elif self._size_mm() != self._known_mm:  # a virtual rig's board has no table until it is changed
            self._scanner.edit_profile({"board": self._board.model_dump(exclude_none=True) | measured})

    def _size_mm(self) -> dict[str, float]:
        size_mm = {key: parse_mm(text, key) for key, text in self.typed.items()}
        for key, nominal_mm in self._nominal_mm.items():
            if abs(size_mm[key] / nominal_mm - 1) > _MAX_PRINT_ERROR:
                raise Refusal(f"The {key} should be close to {nominal_mm:g} mm.")
        return size_mm


def judge_calibration(summary: CalibrationSummary, has_stage: bool = True) -> list[Check]:
    """Return what deserves a look in a calibration that the fit accepted."""
    used = f"{summary.stops} {'stops' if has_stage else 'poses'}"
    fine = summary.repeatability_mm <= summary.pixel_mm
    left_out = "; ".join(f"{stop}: {why}" for stop, why in list(summary.stops_left_out.items())[:3])
    return [
        Check(
            fine,
            f"{'Finer' if fine else 'Coarser'} than one camera pixel ({summary.pixel_mm:.2f} mm)",
            "" if fine else "More light, sharper focus or a stiffer stand would help.",
        ),
        Check(True, "The print and the stage agree on the scale")
        if summary.scale_verified
        else Check(False, "The scale is unverified", "Scan something of known size before you trust a length."),
        Check(not left_out, f"{used} used, {len(summary.stops_left_out) or 'none'} left out", left_out),
        *(Check(False, "The board was seldom seen in one part", thin) for thin in summary.thin),
    ]


def list_corrections(summary: CalibrationSummary) -> dict[str, str]:
    """Return the faults of the board, the stage and the lamp that the fit found and allowed for."""
    faults = {
        "Board's bow": (summary.board_bow_mm, "{:.3f} mm"),
        "Stage's pitch": (summary.stage_pitch_deg, "{:.3f}°"),
        "Lamp's variation": (summary.lamp_variation, "{:.2%}"),
    }
    return {
        name: form.format(abs(size))
        for name, (size, form) in faults.items()
        if form.format(abs(size)) != form.format(0)
    }


def volume_edges_mm(summary: CalibrationSummary) -> np.ndarray:
    """Return the ends (3, 4, 2, 3) of the edges round the near face, round the far face, and between the two."""
    corners = np.array(summary.volume_corners_mm)
    x, y, _ = (corners[:4] - corners[:4].mean(axis=0)).T
    near, far = corners.reshape(2, 4, 3)[:, np.argsort(np.arctan2(y, x))]
    return np.stack([[near, far, near], [np.roll(near, -1, 0), np.roll(far, -1, 0), far]], axis=2)


def _is_whole(report: dict) -> bool:
    return "views" in report


def list_report_notes(report: dict) -> list[Check]:
    said = [Check(False, warning) for warning in report.get("warnings", [])]
    if (drift := report.get("drift")) and drift.get("checked"):
        said.append(Check(True, drift["text"]))
    return [Check(False, "Simulated on a virtual rig")] * bool(report.get("simulated")) + said


def list_report_facts(report: dict) -> dict[str, str]:
    labels = {key.title(): text for key in ("operator", "note") if (text := (report.get("capture") or {}).get(key))}
    if not _is_whole(report):
        return labels
    worst_mm = max(view["misfit_mm"] for view in report["views"])
    return labels | {
        "Views": str(len(report["views"])),
        "Surface seen": f"{report['measured']['share']:.0%}",
        "Worst view's misfit": f"{worst_mm:.3f} mm",
    }


def pixels_left_out(report: dict) -> dict[str, str]:
    counts = {} if _is_whole(report) else report.get("left_out", {})
    return {why.replace("_", " "): f"{count:,}" for why, count in counts.items() if count}


def judge_coverage(report: dict) -> Check:
    """Say how much of a whole object has been seen."""
    unseen = report["scan_next"]
    advice = f"Most of what is missing is on the {unseen['side']}." if unseen else ""
    return Check(not unseen, f"{report['measured']['share']:.0%} of the surface is seen", advice)
