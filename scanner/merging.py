"""Merging the recorded views of a whole object, which needs no rig."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal, refusing_unusable_paths
from nelu3d.core.progress import Progress
from nelu3d.core.views import read_labels
from nelu3d.core.whole import Whole
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.scanner.offline import loaded
from nelu3d.scanner.sequence.folder import shared_empty

_MAX_PIXELS_IN_PAIRS = 5e6  # larger views are solved one at a time, to save memory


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
    """The whole object in a folder of views. `scheduler` is the address of a Dask cluster that solves the views."""
    views, calibration, progress = Path(views), Path(calibration), progress or Progress()
    labels, summary = read_labels(views), CalibrationSummary.read(calibration)
    empty = Capture.read(folder) if (folder := shared_empty(views)) else None

    from nelu3d.reconstruction.compute.devices import load_torch_ahead, require_device
    from nelu3d.reconstruction.compute.threads import read_ahead
    from nelu3d.reconstruction.whole.merging import merge_views, require_room
    from nelu3d.reconstruction.whole.solved_view import try_solve_view

    def captures() -> Iterator[Capture]:
        """The views, and then the bare table: the shared one, or else the first view's."""
        table = empty
        for label in labels:
            capture = Capture.read(views / label.name)
            table = table or capture.empty
            yield replace(capture, empty=capture.empty or empty)
        yield from [table] if table else []

    require_device(device)
    load_torch_ahead()
    field = loaded(calibration, summary.id)
    if scheduler is None:
        at_once = 2 if field.camera.width * field.camera.height <= _MAX_PIXELS_IN_PAIRS else 1
        outcomes = read_ahead(lambda capture: try_solve_view(capture, field, settings), captures(), at_once)
    else:
        from nelu3d.scanner.sequence.cluster import solve_views

        outcomes = solve_views(scheduler, captures(), calibration, settings, progress)
    solved = {}
    for label in progress.track("Solving the views", labels):
        view = solved[label] = next(outcomes)
        if len(solved) == 1 and not isinstance(view, Refusal):
            require_room(len(labels) * len(view))  # before the others have taken their time
    table = next((outcome for outcome in list(outcomes) if not isinstance(outcome, Refusal)), None)
    return merge_views(solved, field, table, progress, device, settings)
