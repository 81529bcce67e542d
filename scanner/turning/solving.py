"""Solving each view in the background, while the next is being taken."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.views import EMPTY, ViewLabel
from nelu3d.core.whole import Whole
from nelu3d.reconstruction.settings import Settings
from nelu3d.scanner.offline import loaded

if TYPE_CHECKING:
    from nelu3d.reconstruction.field.calibration import Calibration
    from nelu3d.reconstruction.whole.solved_view import SolvedView

_GLANCE_S = 0.1


class BackgroundSolver:
    def __init__(self, views_folder: Path, calibration_file: Path) -> None:
        self._folder, self._calibration_file = views_folder, calibration_file
        self._worker = ThreadPoolExecutor(1, "solve")
        self._solves: dict[str, Future[SolvedView | Refusal]] = {}

    def begin(self, name: str) -> None:
        """The bare table is solved once, from the first view's copy of it."""
        self._solves[name] = self._worker.submit(self._solve, self._folder / name)
        if EMPTY not in self._solves and (table := self._folder / name / EMPTY).is_dir():
            self._solves[EMPTY] = self._worker.submit(self._solve, table)

    def finish(self) -> None:
        """Wait until no view's files are being read, so that they may be moved."""
        wait(self._solves.values())

    def problem(self, name: str) -> Refusal | None:
        """Why a view gave no surface. None until it has been solved."""
        solve = self._solves.get(name)
        outcome = solve.result() if solve and solve.done() and not (solve.cancelled() or solve.exception()) else None
        return outcome if isinstance(outcome, Refusal) else None

    def merge(self, labels: list[ViewLabel], progress: Progress, device: str, settings: Settings) -> Whole:
        from nelu3d.reconstruction.whole.merging import merge_views

        for label in labels:
            if label.name not in self._solves:
                self.begin(label.name)
        solved = {label: self._outcome(label.name, progress) for label in progress.track("Solving the views", labels)}
        table = self._outcome(EMPTY, progress) if EMPTY in self._solves else None
        table = None if isinstance(table, Refusal) else table
        return merge_views(solved, self._calibration(), table, progress, device, settings)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _outcome(self, name: str, progress: Progress) -> "SolvedView | Refusal":
        while wait([self._solves[name]], _GLANCE_S).not_done:
            progress.check()
        return self._solves[name].result()

    def _calibration(self) -> "Calibration":
        return loaded(self._calibration_file, CalibrationSummary.read(self._calibration_file).id)

    def _solve(self, folder: Path) -> "SolvedView | Refusal":
        from nelu3d.reconstruction.whole.solved_view import try_solve_view

        return try_solve_view(Capture.read(folder), self._calibration())
