"""Whether a rig can scan."""

from contextlib import suppress
from dataclasses import dataclass

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner import offline
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.calibrations import KeptCalibration


@dataclass(frozen=True)
class Readiness:
    active: KeptCalibration | None = None
    summary: CalibrationSummary | None = None
    age_days: float = 0
    problem: str = ""  # why the active calibration cannot be used
    resumable: bool = False
    thorough: bool = False  # whether scans can take fine waves

    @classmethod
    def of(cls, scanner: Scanner) -> "Readiness":
        active, resumable = scanner.calibrations.active(), scanner.calibrations.unfinished() is not None
        if active is None:
            return cls(resumable=resumable)
        try:
            summary = active.summary
        except Refusal as damaged:
            return cls(problem=damaged.text, resumable=resumable)
        changes, thorough = [], False
        with suppress(DeviceError):  # a missing device is reported as that, and a scan checks again
            changes = active.changes(scanner.guard.depends_on())
            thorough = bool(active.state.fine_period_px) and scanner.photographer.can_be_thorough
        problem = f"It is stale: {'; '.join(changes)}. Change that back, or calibrate again." if changes else ""
        return cls(active, summary, active.age_days, problem, resumable, thorough)

    @property
    def can_scan(self) -> bool:
        return self.summary is not None and not self.problem

    def warm_engine(self, progress: Progress) -> None:
        """Reconstruct the empty scene and forget it, so that the first scan does not wait for the engine to load."""
        if self.active and self.can_scan:
            with suppress(Refusal):
                offline.reconstruct(self.active.empty_folder, self.active.file, method="preview", progress=progress)
