"""Solve the views of a whole object and merge them, from a recorded folder or while they are being taken."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.camera import CameraModel
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal, refusing_unusable_paths
from nelu3d.core.progress import Progress
from nelu3d.core.views import EMPTY, ViewLabel, read_labels
from nelu3d.core.whole import Whole
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.scanner.offline import load_calibration
from nelu3d.scanner.sequence.folder import shared_empty
from nelu3d.threads import count_at_once, read_ahead

if TYPE_CHECKING:
    from nelu3d.reconstruction.field.calibration import Calibration
    from nelu3d.reconstruction.whole.solved_view import SolvedView


_BYTES_PER_PIXEL = 200  # that a view needs while it is being solved
_POLL_S = 0.1


@refusing_unusable_paths()
def merge(
    views: Path | str,
    calibration: Path | str,
    *,
    scheduler: str | None = None,
    device: str = "auto",
    progress: Progress | None = None,
    settings: Settings = DEFAULTS,
) -> Whole:
    """Merge a folder of views into a whole object. `scheduler` is the address of a Dask cluster to solve them on."""
    views, calibration, progress = Path(views), Path(calibration), progress or Progress()
    labels, summary = read_labels(views), CalibrationSummary.read(calibration)
    empty = Capture.read(folder) if (folder := shared_empty(views)) else None

    from nelu3d.reconstruction.compute.devices import require_device
    from nelu3d.reconstruction.whole.solved_view import try_solve_view

    def captures() -> Iterator[Capture]:
        """Yield the views, and then the bare table: the shared one, or else the first view's."""
        table = empty
        for label in labels:
            capture = Capture.read(views / label.name)
            table = table or capture.empty
            yield replace(capture, empty=capture.empty or empty)
        yield from [table] if table else []

    require_device(device)
    field = load_calibration(calibration, summary.id)
    if scheduler is None:
        at_once = _count_views_at_once(summary)
        outcomes = read_ahead(lambda capture: try_solve_view(capture, field, settings), captures(), at_once)
    else:
        from nelu3d.scanner.sequence.cluster import solve_views

        outcomes = solve_views(scheduler, captures(), calibration, settings, progress)
    return _merge_outcomes(labels, outcomes, field, progress, device, settings)


def _count_views_at_once(summary: CalibrationSummary) -> int:
    camera = CameraModel.from_json(summary.camera)
    return count_at_once(_BYTES_PER_PIXEL * camera.width * camera.height)


def _merge_outcomes(
    labels: list[ViewLabel],
    outcomes: Iterator["SolvedView | Refusal"],
    calibration: "Calibration",
    progress: Progress,
    device: str,
    settings: Settings,
) -> Whole:
    """Merge the views as they are solved. `outcomes` yields one for each label, and then the bare table's if any."""
    tracked = zip(progress.track("Solving the views", labels), outcomes, strict=False)
    solved = dict(islice(tracked, 1))
    from nelu3d.reconstruction.whole.merging import merge_views, require_room  # while the next views are solved

    require_room(len(labels) * sum(len(view) for view in solved.values() if not isinstance(view, Refusal)))
    solved.update(tracked)
    table = next((outcome for outcome in list(outcomes) if not isinstance(outcome, Refusal)), None)
    return merge_views(solved, calibration, table, progress, device, settings)


class BackgroundSolver:
    """This solves each view in the background, while the next is being taken."""

    def __init__(self, views_folder: Path, calibration_file: Path) -> None:
        self._folder, self._calibration_file = views_folder, calibration_file
        self._loading, at_once = Lock(), 1
        with suppress(Refusal):  # each solve reports a calibration that cannot be read
            at_once = _count_views_at_once(CalibrationSummary.read(calibration_file))
        self._workers = ThreadPoolExecutor(max(at_once // 2, 1), "solve")  # the rig and the window need cores too
        self._solves: dict[str, Future[SolvedView | Refusal]] = {}

    def begin(self, name: str) -> None:
        """The bare table is solved once, from the first view's copy of it."""
        self._solves[name] = self._workers.submit(self._solve, self._folder / name)
        if EMPTY not in self._solves and (table := self._folder / name / EMPTY).is_dir():
            self._solves[EMPTY] = self._workers.submit(self._solve, table)

    def finish(self) -> None:
        """Wait until no view's files are being read, so that they may be moved."""
        wait(self._solves.values())

    def problem(self, name: str) -> Refusal | None:
        """Return why a view gave no surface, or None until it has been solved."""
        solve = self._solves.get(name)
        outcome = solve.result() if solve and solve.done() and not (solve.cancelled() or solve.exception()) else None
        return outcome if isinstance(outcome, Refusal) else None

    def merge(self, labels: list[ViewLabel], progress: Progress, device: str, settings: Settings) -> Whole:
        for label in labels:
            if label.name not in self._solves:  # the thread that saved this view has not begun it yet
                self.begin(label.name)
        names = [label.name for label in labels] + ([EMPTY] if EMPTY in self._solves else [])
        outcomes = (self._wait_for(name, progress) for name in names)
        return _merge_outcomes(labels, outcomes, self._calibration(), progress, device, settings)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)

    def _wait_for(self, name: str, progress: Progress) -> "SolvedView | Refusal":
        while wait([self._solves[name]], _POLL_S).not_done:
            progress.check()
        return self._solves[name].result()

    def _calibration(self) -> "Calibration":
        with self._loading:  # or else each worker would load its own
            return load_calibration(self._calibration_file, CalibrationSummary.read(self._calibration_file).id)

    def _solve(self, folder: Path) -> "SolvedView | Refusal":
        from nelu3d.reconstruction.whole.solved_view import try_solve_view

        return try_solve_view(Capture.read(folder), self._calibration())
