"""Scans on their way to a mesh, and which scan the viewer shows."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole
from nelu3d.scanner import offline
from nelu3d.scanner.workspace.history import RECORD, KeptVerdict, Scan
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.window.connection import Connection

if TYPE_CHECKING:
    from nelu3d.metrology.inspection.inspection import Report


class Scans:
    def __init__(self, rig: Connection, viewer: Viewer) -> None:
        self._rig, self.viewer = rig, viewer
        self._previewing = rig.shell.worker()
        self._jobs: dict[Path, Job] = {}
        self.chosen: Scan | None = None
        self._in_viewer: Path | None = None  # the scan's folder
        self._verdicts: dict[Path, str] = {}
        viewer.shown.on_verdict = self._keep_verdict

    def last_verdict(self, scan: Scan) -> str:
        if scan.folder not in self._verdicts:
            self._verdicts[scan.folder] = ""
            with suppress(Refusal):  # a damaged record must not hide the scan
                for kept in scan.verdicts:
                    self._verdicts[scan.folder] = f"{kept.outcome.capitalize()}, against {kept.model}"
        return self._verdicts[scan.folder]

    def _keep_verdict(self, report: "Report") -> None:
        if self._in_viewer and (self._in_viewer / RECORD).is_file() and report.checks:
            found = {"outcome": report.outcome, "summary": report.summary, "model": report.facts["Model"]}
            Scan.open(self._in_viewer).keep_verdict(
                KeptVerdict(time=datetime.now(UTC), plan=report.plan.tables, **found)
            )
            self._verdicts.pop(self._in_viewer, None)

    def stay_inside(self) -> None:
        self._rig.extrapolate = False
        if self.chosen:
            self.reconstruct(self.chosen)

    @property
    def chosen_is_shown(self) -> bool:
        return self.chosen is not None and self.chosen.folder == self._in_viewer

    def job_of(self, scan: Scan | None) -> Job | None:
        return self._rig.computing.running(self._jobs.get(scan.folder)) if scan else None

    def queue(self) -> list[Job]:
        return [job for job in self._rig.computing.jobs if job in self._jobs.values()]

    def choose(self, scan: Scan) -> None:
        self.chosen = scan
        if scan.has_result:
            self._show(scan, scan.result_folder)

    def reconstruct(self, scan: Scan) -> None:
        """A scan that has to wait for others gets its preview at once."""
        self.chosen = scan
        shell, post, extrapolate = self._rig.shell, self._rig.shell.post, self._rig.extrapolate

        def preview(result: Result) -> None:
            if self.job_of(scan):
                self._show(scan, result, finished=False)

        def quickly(progress: Progress) -> Result:
            frames, calibration = scan.frames_folder, scan.calibration_file
            return offline.reconstruct(
                frames, calibration, method="preview", extrapolate=extrapolate, progress=progress
            )

        def fully(progress: Progress) -> Result | Whole:
            if scan.is_whole:
                return scan.merge(progress)
            return scan.reconstruct("sdf", progress, lambda made: post(partial(preview, made)), extrapolate=extrapolate)

        def failed(error: Exception) -> None:
            shell.fail(error.within(f"{scan.title} has no new mesh.") if isinstance(error, Refusal) else error)

        if self.queue() and not (scan.record.spoiled or scan.is_whole):
            self._previewing.start("Preview", quickly, preview, failed)
        self._jobs[scan.folder] = self._rig.computing.start(scan.title, fully, partial(self._show, scan), failed)

    def _show(self, scan: Scan, source: Result | Whole | Path, finished: bool = True) -> None:
        def opened() -> None:
            if scan.folder != self._in_viewer:  # the mesh takes its preview's place without a jump
                self.viewer.shown.look_from()
            self._in_viewer = scan.folder

        if self.chosen and scan.folder == self.chosen.folder:
            self.viewer.shown.open(source, self.chosen.title, opened, preview=not finished)
