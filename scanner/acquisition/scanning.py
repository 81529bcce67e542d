"""Capturing an object, or the empty scene. Each frame is written while the next one is being exposed."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from nelu3d.calibration.target.detection import find_board
from nelu3d.core.capture import Capture, bracket_folder
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic, flush, share_folder
from nelu3d.core.images import write_png
from nelu3d.core.json_files import write_json
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.drift.verdict import Drift, Verdict
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor
from nelu3d.scanner.acquisition.brackets import add_bracket_at, take_with_brackets
from nelu3d.scanner.acquisition.live import render_for_display
from nelu3d.scanner.acquisition.photographer import OnFrame, Photographer
from nelu3d.scanner.acquisition.steadiness import Take
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.scanner.workspace.history import FRAMES, RECORD, THUMBNAIL, Scan, ScanRecord
from nelu3d.threads import CORES

_THUMBNAIL_PX = 240
_TRIES = 2  # one late or blended frame looks like a moved projector, but will not come twice
_DARKER = 3  # the reference needed this many times the scan's light, so the backdrop may only be too dark to see
log = logging.getLogger(__name__)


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
    with atomic(folder, only_copy=True) as draft, ThreadPoolExecutor(CORES + 1, "save") as saver:
        frames = draft / FRAMES
        frames.mkdir(parents=True)
        saves: dict[str, Future] = {}
        saver.submit(monitor.kept.empty)  # it is read once, and then remembered

        def write(stem: str, frame: np.ndarray) -> None:
            write_png(frames / f"{stem}.png", frame)
            flush(frames / f"{stem}.png")
            if stem == "white":
                write_png(draft / THUMBNAIL, render_for_display(frame, camera, _THUMBNAIL_PX))
                flush(draft / THUMBNAIL)

        def save(stem: str, frame: np.ndarray) -> None:
            if stem in saves:  # a retake must land after the frame that it replaces
                saves[stem].result()
            saves[stem] = saver.submit(write, stem, frame)

        progress.report("Capturing", 0, 1)
        with photographer.with_fine_waves(None if record.quick else monitor.kept.state.fine_period_px):
            take, drift, problem = take_and_check(photographer, monitor, progress, save)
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
        take, problem = take_with_brackets(photographer, progress, needs_light=False)
    if take.exposure.brightness.clips:  # darkness is no fault: the best background is one that no light meets
        take.exposure.require_usable()
    if problem:
        raise problem
    if find_board(take.capture.white, photographer.profile.printed_board):
        raise BoardInView("The board is still in view.", "Take it away, and capture the empty scene again.")
    progress.report("Capturing the empty scene", 1, 1)
    return take.capture


def take_and_check(
    photographer: Photographer,
    monitor: DriftMonitor,
    progress: Progress,
    on_frame: OnFrame = lambda stem, frame: None,
    needs_light: bool = True,
) -> tuple[Take, Drift, Refusal | None]:
    """Return a take, its drift and whatever spoils it. The verdict is not noted."""
    for _ in range(_TRIES):
        take, problem = take_with_brackets(photographer, progress, on_frame, monitor.kept.empty, needs_light)
        drift = Drift(Verdict.unseen, monitor.limit_mm)
        if problem or (needs_light and take.exposure.problem):
            break
        drift = monitor.measure(take.capture)
        unresolved = drift.failed or drift.verdict is Verdict.unseen
        if unresolved and (exposure_us := _choose_backdrop_exposure_us(photographer, monitor, take)):
            take, problem = add_bracket_at(photographer, take, exposure_us, progress)
            drift = drift if problem else monitor.measure(take.capture)
        if not (drift.failed or problem):
            break
        log.warning("%s", problem.cause if problem else drift.text)
    return take, drift, problem


def require_no_drift(photographer: Photographer, monitor: DriftMonitor, progress: Progress) -> None:
    """Check a scene that may be moving, so the take need not be steady. The verdict is noted."""
    for _ in range(_TRIES):
        if not (drift := monitor.measure(photographer.take(progress, adapt=True).capture)).failed:
            break
    monitor.note(drift)
    monitor.require_no_failure()


def _choose_backdrop_exposure_us(photographer: Photographer, monitor: DriftMonitor, take: Take) -> float | None:
    if photographer.profile.exposure.exposure_us or (empty := monitor.reference()) is None:
        return None
    ours, theirs = (max(_light_ratio(each, take.capture) for each in (c, *c.brackets)) for c in (take.capture, empty))
    now_us = take.exposure.exposure_us
    wanted_us = photographer.rules.round_down(now_us * theirs)
    return wanted_us if wanted_us >= _DARKER * ours * now_us else None


def _light_ratio(capture: Capture, other: Capture) -> float:
    """Return how much brighter the camera's settings make `capture`."""
    ours, theirs = ((c.info.exposure_us or 1) * 10 ** ((c.info.gain_db or 0) / 20) for c in (capture, other))
    return ours / theirs
