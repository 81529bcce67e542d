"""Capturing an object, or the empty scene. Each frame is written while the next one is being exposed."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from nelu3d.calibration.target.detection import find_board
from nelu3d.core.capture import THREADS, Capture, bracket_folder
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic, flush, share_folder
from nelu3d.core.images import write_png
from nelu3d.core.json_files import write_json
from nelu3d.core.progress import Progress
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor
from nelu3d.scanner.acquisition.brackets import steady_bracketed_take
from nelu3d.scanner.acquisition.checking import checked_take
from nelu3d.scanner.acquisition.live import for_display
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.scanner.workspace.history import FRAMES, RECORD, THUMBNAIL, Scan, ScanRecord

_THUMBNAIL_PX = 240


def capture_scan(
    photographer: Photographer,
    folder: Path,
    record: ScanRecord,
    monitor: DriftMonitor,
    progress: Progress,
    *,
    verifying: bool = False,
) -> Scan:
    """Frames are kept even if the object or the projector moved, but the scan is then refused.

    `verifying` goes on without a reference that disagrees, since the artefact is then the better judge.
    """
    camera = photographer.devices.camera.info
    with atomic(folder) as draft, ThreadPoolExecutor(THREADS, "save") as saver:
        frames = draft / FRAMES
        frames.mkdir(parents=True)
        saves: dict[str, Future] = {}
        saver.submit(monitor.kept.empty)  # it is read once, and then remembered

        def write(stem: str, frame: np.ndarray) -> None:
            write_png(frames / f"{stem}.png", frame)
            flush(frames / f"{stem}.png")
            if stem == "white":
                write_png(draft / THUMBNAIL, for_display(frame, camera, _THUMBNAIL_PX))
                flush(draft / THUMBNAIL)

        def save(stem: str, frame: np.ndarray) -> None:
            if stem in saves:  # a retake must land after the frame that it replaces
                saves[stem].result()
            saves[stem] = saver.submit(write, stem, frame)

        progress.report("Capturing", 0, 1)
        with photographer.with_fine_waves(None if record.quick else monitor.kept.state.fine_period_px):
            take, drift, problem = checked_take(photographer, monitor, progress, save)
        take.exposure.require_usable()
        for index, bracket in enumerate(take.capture.brackets):
            saves[f"bracket {index}"] = saver.submit(bracket.write, bracket_folder(frames, index))
        if monitor.reference_for(take.capture) and not (verifying and drift.failed):
            share_folder(monitor.kept.empty_folder, frames / "empty")
        warnings = []
        if not (problem or verifying):
            monitor.note(drift)
            problem, warnings = monitor.status().refusal, monitor.warnings(drift)
        info = take.capture.info.model_copy(update=record.labels)
        write_json(frames / "capture.json", info.model_dump(mode="json", exclude_defaults=True))
        findings: dict[str, object] = {"warnings": warnings}
        if problem:
            findings |= {"spoiled": problem.text, "spoiled_actions": list(problem.actions)}
        write_json(draft / RECORD, record.model_dump(mode="json") | findings)
        for saved in saves.values():
            saved.result()
    if problem:
        raise problem.within(after=f"The frames are kept in {folder / FRAMES}.")
    progress.report("Capturing", 1, 1)
    return Scan.open(folder)


class BoardInView(Refusal):
    """The empty scene still holds the board."""


def capture_empty(photographer: Photographer, kept: KeptCalibration, progress: Progress) -> Capture:
    progress.report("Capturing the empty scene", 0, 1)
    with photographer.with_fine_waves(kept.state.fine_period_px):
        take, problem = steady_bracketed_take(photographer, progress, needs_light=False)
    if take.exposure.brightness.clips:  # darkness is no fault: the best background is one that no light meets
        take.exposure.require_usable()
    if problem:
        raise problem
    if find_board(take.capture.white, photographer.profile.printed_board):
        raise BoardInView("The board is still in view.", "Take it away, and capture the empty scene again.")
    progress.report("Capturing the empty scene", 1, 1)
    return take.capture
