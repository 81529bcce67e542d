"""What a guided front end shows: the state of a rig's calibration, a live view that exposes itself, and checks."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner import offline
from nelu3d.scanner.accuracy.choices import SIZE_KEYS, Artefact
from nelu3d.scanner.accuracy.judging import known_sizes_mm
from nelu3d.scanner.accuracy.verification import VerificationRecord
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.setup.typed import typed_mm
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.scanner.workspace.history import Scan

from nelu3d.core.board import Board
from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.capture import bracket_folder
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress

if TYPE_CHECKING:
    from nelu3d.scanner.scanner import Scanner

_LEVEL_CHANGE = 0.08  # of the sensor's range, before the live view exposes again
_STILL_SHARE = 0.002  # of the image's width
_NEAR_BEST_FOCUS = 0.85
_MOST_BLUR_PX, _MOST_BLUR_SHARE = 2.0, 0.001  # whichever is more: the share is of the image's width
_WORST_PRINT_ERROR = 0.1


@dataclass(frozen=True)
class Check:
    ok: bool
    text: str
    advice: str = ""


@dataclass(frozen=True)
class Readiness:
    """Whether a rig can scan."""

    active: KeptCalibration | None = None
    summary: CalibrationSummary | None = None
    age_days: float = 0
    problem: str = ""  # why the active calibration cannot be used
    resumable: bool = False

    @classmethod
    def of(cls, scanner: "Scanner") -> "Readiness":
        active, resumable = scanner.calibrations.active(), scanner.calibrations.unfinished() is not None
        if active is None:
            return cls(resumable=resumable)
        try:
            summary = active.summary
        except Refusal as damaged:
            return cls(problem=damaged.text, resumable=resumable)
        changes = []
        with suppress(DeviceError):  # a missing device is reported as that, and a scan checks again
            changes = active.changes(scanner.guard.depends_on())
        problem = f"It is stale: {'; '.join(changes)}. Change that back, or calibrate again." if changes else ""
        return cls(active, summary, active.age_days, problem, resumable)

    @property
    def can_scan(self) -> bool:
        return self.summary is not None and not self.problem

    def warm_engine(self, progress: Progress) -> None:
        """Reconstruct the empty scene and forget it, so that the first scan does not wait for the engine to load."""
        if self.active and self.can_scan:
            with suppress(Refusal):
                offline.reconstruct(self.active.empty_folder, self.active.file, method="preview", progress=progress)


@dataclass(frozen=True, eq=False)
class Look:
    view: LiveView
    picture: np.ndarray
    exposure: Check
    best_focus: float  # the sharpest that the board has been
    board_is_still: bool

    @property
    def board(self) -> Check:
        if self.view.corners:
            return Check(True, f"The board is found: {len(self.view.corners.ids)} corners")
        return Check(False, "The board is not found", "It must be lit, sharp and mostly in view.")

    @property
    def focus_share(self) -> float:
        return min(self.view.focus / self.best_focus, 1) if self.best_focus else 0

    @property
    def focus(self) -> Check:
        corners, most_px = self.view.corners, max(_MOST_BLUR_PX, _MOST_BLUR_SHARE * self.view.frame.shape[1])
        if corners and corners.blur_px <= most_px and self.focus_share >= _NEAR_BEST_FOCUS:
            return Check(True, f"In focus: edges blur by {corners.blur_px:.1f} px")
        return Check(False, "Not in focus", "Turn the ring past the best point, and back until the bar is full.")


class Viewfinder:
    """Successive looks through one scanner."""

    def __init__(self, scanner: "Scanner") -> None:
        self._scanner = scanner
        self._exposed_level = -1.0
        self._exposure = Check(False, "")
        self._best_focus = 0.0
        self._last: LiveView | None = None

    def look(self, progress: Progress, find_board: bool, volume: CalibrationSummary | None = None) -> Look:
        view = self._scanner.live(progress, find_board)
        if abs(view.brightness.level - self._exposed_level) > _LEVEL_CHANGE or not self._exposure.ok:
            exposure = self._scanner.auto_expose(progress)
            view = self._scanner.live(progress, find_board)
            self._exposed_level = view.brightness.level
            good = Check(True, f"Exposed for {exposure.exposure_us / 1000:.3g} ms, without clipping")
            self._exposure = (
                Check(False, "The exposure is not right", problem.text) if (problem := exposure.problem) else good
            )
        if view.corners and self._exposure.ok:
            self._best_focus = max(self._best_focus, view.focus)
        still, self._last = self._last is not None and _board_is_still(self._last, view), view
        return Look(view, view.picture(volume=volume), self._exposure, self._best_focus, still)


def _board_is_still(before: LiveView, now: LiveView) -> bool:
    if not (before.corners and now.corners):
        return False
    _, then, here = np.intersect1d(before.corners.ids, now.corners.ids, return_indices=True)
    moved_px = np.linalg.norm(before.corners.pixels[then] - now.corners.pixels[here], axis=1)
    return len(here) > 0 and bool(np.median(moved_px) < _STILL_SHARE * now.frame.shape[1])


def certified_sizes(profile: RigProfile, artefact: Artefact) -> dict[str, str]:
    """The sizes that an artefact needs, as text to edit. One that the profile does not give is empty."""
    known = known_sizes_mm(profile)
    return {size: f"{known[key]:.7g}" if key in known else "" for size, key in SIZE_KEYS.get(artefact, {}).items()}


def typed_sizes_mm(typed: dict[str, str]) -> list[float | None]:
    """The diameter and the spacing."""
    return [typed_mm(typed[size], f"certified {size}") if size in typed else None for size in ("diameter", "spacing")]


def share_of_limit(record: VerificationRecord) -> float:
    """That of the worst figure."""
    return max(abs(figure.value_mm) / figure.limit_mm for figure in record.figures)


def nominal_size_mm(board: Board) -> tuple[float, float]:
    return board.columns * board.square_mm, board.rows * board.square_mm


def print_size_mm(board: Board, width: str, height: str) -> tuple[float, float]:
    """The measured size of the print, from what was typed."""
    size_mm = typed_mm(width, "width"), typed_mm(height, "height")
    for name, measured, nominal in zip(("width", "height"), size_mm, nominal_size_mm(board), strict=True):
        if abs(measured / nominal - 1) > _WORST_PRINT_ERROR:
            raise Refusal(f"The {name} should be close to {nominal:g} mm.", "Measure across all the squares.")
    return size_mm


def save_print_size(scanner: "Scanner", size_mm: tuple[float, float]) -> None:
    profile, measured = scanner.profile, {"measured_width_mm": size_mm[0], "measured_height_mm": size_mm[1]}
    if profile.board:
        scanner.edit_profile({f"board.{key}": value for key, value in measured.items()})
    elif size_mm != profile.printed_board.size_mm:  # a virtual rig's board has no table until it is changed
        scanner.edit_profile({"board": profile.printed_board.model_dump(exclude_none=True) | measured})


def verdict(summary: CalibrationSummary) -> list[Check]:
    """What deserves a look in a calibration that the fit accepted."""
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
        Check(not left_out, f"{summary.stops} stops used, {len(summary.stops_left_out) or 'none'} left out", left_out),
    ]


def corrections(summary: CalibrationSummary) -> dict[str, str]:
    """The faults of the board, the stage and the lamp that the fit found and allowed for."""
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


def exposures_of(scan: Scan) -> int:
    """More than one if it was bracketed."""
    return 1 + next(index for index in count() if not bracket_folder(scan.frames_folder, index).is_dir())
