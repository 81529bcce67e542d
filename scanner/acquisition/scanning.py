"""Capturing an object, or the empty scene. Each frame is written while the next one is being exposed."""

import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from calibration.detection import find_board
from core.capture import THREADS
from core.errors import Refusal
from core.files import atomic
from core.images import write_png
from core.json_files import write_json
from core.progress import Progress
from scanner.acquisition.live import for_display
from scanner.acquisition.photographer import Photographer
from scanner.history import FRAMES, RECORD, THUMBNAIL, Scan, ScanRecord

_THUMBNAIL_PX = 240


def capture_scan(photographer: Photographer, folder: Path, record: ScanRecord, empty: Path, progress: Progress) -> Scan:
    """Frames that a moving object spoiled are kept too, but the scan is refused."""
    camera = photographer.rig.camera.info
    with atomic(folder) as draft, ThreadPoolExecutor(THREADS, "save") as saver:
        frames = draft / FRAMES
        frames.mkdir(parents=True)
        saves: dict[str, Future] = {}
        if empty.is_dir():
            saves["empty"] = saver.submit(shutil.copytree, empty, frames / "empty")

        def write(stem: str, frame: np.ndarray) -> None:
            write_png(frames / f"{stem}.png", frame)
            if stem == "white":
                write_png(draft / THUMBNAIL, for_display(frame, camera, _THUMBNAIL_PX))

        def save(stem: str, frame: np.ndarray) -> None:
            if stem in saves:  # a retake must land after the frame that it replaces
                saves[stem].result()
            saves[stem] = saver.submit(write, stem, frame)

        progress.report("Capturing", 0, 1)
        take, problem = photographer.steady_take(progress, save)
        take.exposure.require_usable()
        info = take.capture.info.model_copy(update=record.model_dump(include={"part", "operator", "note"}))
        write_json(frames / "capture.json", info.model_dump(mode="json", exclude_defaults=True))
        write_json(draft / RECORD, record.model_dump(mode="json") | {"spoiled": problem})
        for saved in saves.values():
            saved.result()
    if problem:
        raise Refusal(f"{problem} The frames are kept in {folder / FRAMES}.")
    progress.report("Capturing", 1, 1)
    return Scan.open(folder)


class BoardInView(Refusal):
    """The empty scene still holds the board."""


def capture_empty(photographer: Photographer, folder: Path, progress: Progress) -> None:
    progress.report("Capturing the empty scene", 0, 1)
    take, problem = photographer.steady_take(progress, needs_light=False)
    if take.exposure.brightness.clips:  # darkness is no fault: the best background is one that no light meets
        take.exposure.require_usable()
    if problem:
        raise Refusal(problem)
    if find_board(take.capture.white, photographer.profile.printed_board):
        raise BoardInView("The board is still in view. Take it away, and capture the empty scene again.")
    take.capture.write(folder, force=True)
    progress.report("Capturing the empty scene", 1, 1)
