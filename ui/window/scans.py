"""Scans on their way to a mesh, and which scan the viewer shows."""

from collections.abc import Callable
from functools import partial

from nelu3d.scanner import offline
from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import Element
from nelu3d.ui.widgets.parts import progress_of
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.guidance import exposures_of
from nelu3d.ui.window.reach import Reach

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result


def name_of(scan: Scan) -> str:
    return scan.record.part or f"Scan {scan.record.time.astimezone():%Y-%m-%d %H.%M.%S}"


class Scans:
    def __init__(self, rig: Connection, shown: Shown) -> None:
        self._rig, self._shown = rig, shown
        self._previewing = rig.shell.worker()
        self._jobs: dict[str, Job] = {}
        self.chosen: Scan | None = None
        self._in_viewer: Scan | None = None
        self.exposures = 1  # of the chosen scan
        self.reach = Reach()

    def stay_inside(self) -> None:
        self.reach.extrapolate = False
        if self.chosen:
            self.reconstruct(self.chosen)

    @property
    def chosen_is_shown(self) -> bool:
        return self.chosen is not None and self.chosen == self._in_viewer

    def job_of(self, scan: Scan) -> Job | None:
        job = self._jobs.get(scan.name)
        return job if job in self._rig.computing.jobs else None

    def queue(self) -> list[Element]:
        return [progress_of(job) for job in self._rig.computing.jobs if job in self._jobs.values()]

    def choose(self, scan: Scan) -> None:
        self.chosen, self.exposures = scan, exposures_of(scan)
        if scan.has_result:
            self._shown.open(
                partial(Result.load, scan.result_folder), name_of(scan), scan.result_folder, self._showing(scan)
            )

    def reconstruct(self, scan: Scan) -> None:
        """A scan that has to wait for others gets its preview at once."""
        self.chosen, self.exposures = scan, exposures_of(scan)
        shell, extrapolate = self._rig.shell, self.reach.extrapolate

        def preview(result: Result) -> None:
            if self.job_of(scan):
                self._show(scan, result, finished=False)

        def quickly(progress: Progress) -> Result:
            return offline.reconstruct(
                scan.frames_folder, scan.calibration_file, method="preview", extrapolate=extrapolate, progress=progress
            )

        def fully(progress: Progress) -> Result:
            return scan.reconstruct(
                "sdf", progress, lambda result: shell.post(partial(preview, result)), extrapolate=extrapolate
            )

        def failed(error: Exception) -> None:
            shell.fail(error.within(f"{name_of(scan)} has no new mesh.") if isinstance(error, Refusal) else error)

        if self.queue() and not scan.record.spoiled:
            self._previewing.start("Preview", quickly, preview, failed)
        finished = partial(self._show, scan, finished=True)
        self._jobs[scan.name] = self._rig.computing.start(name_of(scan), fully, finished, failed)

    def _show(self, scan: Scan, result: Result, finished: bool) -> None:
        if scan == self.chosen:
            self._shown.open(
                lambda: result, name_of(scan), scan.result_folder if finished else None, self._showing(scan)
            )

    def _showing(self, scan: Scan) -> Callable[[], None]:
        def opened() -> None:
            if scan != self._in_viewer:  # the mesh takes its preview's place without a jump
                self._shown.reset_viewpoint()
            self._in_viewer = scan

        return opened
