"""Tilted views of the board, from which the fit finds the camera's intrinsics."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nelu3d.calibration.camera.view_coverage import view_coverage
from nelu3d.calibration.target.detection import Corners, find_board
from nelu3d.core.board import Board
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.images import read_image, write_png
from nelu3d.scanner.acquisition.live import LiveView

MIN_VIEWS = 8
_SAME_VIEW_SHARE = 0.01  # of the image's width


@dataclass(frozen=True, eq=False)
class ViewStatus:
    count: int
    covered: np.ndarray  # (rows, columns) bool: the parts of the image that have held the board's corners
    enough: bool
    advice: str  # what to do next
    rejected: str = ""  # why the last view was not kept


class Views:
    def __init__(self, folder: Path, board: Board, size: tuple[int, int]) -> None:
        self._folder, self._board, self._size = folder, board, size
        paths = sorted(folder.glob("[0-9]*.png"))
        self._saved = len(paths)
        self._seen = [corners for path in paths if (corners := find_board(read_image(path), board))]

    def add(self, view: LiveView) -> ViewStatus:
        if view.corners is None:
            return self.status("The board was not found. Hold it still, in the light and in focus.")
        if any(self._alike(view.corners, other) for other in self._seen):
            return self.status("That view has been taken already.")
        with atomic(self._folder / f"{self._saved:02d}.png") as draft:
            write_png(draft, view.frame)
        self._saved += 1
        self._seen.append(view.corners)
        return self.status()

    def status(self, rejected: str = "") -> ViewStatus:
        count, coverage = len(self._seen), view_coverage(self._seen, *self._size)
        advice, enough = coverage.advice, False
        if count < MIN_VIEWS:
            advice = f"Take {MIN_VIEWS - count} more, in other places and tilts." if coverage.complete else advice
        elif coverage.complete or count >= 2 * MIN_VIEWS:  # the projector may not reach every part of the image
            from nelu3d.calibration.camera.intrinsics import calibrate_camera  # SciPy would slow the window's start

            try:
                calibrate_camera(self._seen, *self._size)
                advice, enough = "These views are enough.", True
            except Refusal as refusal:
                advice = refusal.text
        return ViewStatus(count, coverage.covered, enough, advice, rejected)

    def _alike(self, one: Corners, other: Corners) -> bool:
        _, ours, theirs = np.intersect1d(one.ids, other.ids, return_indices=True)
        moved_px = np.abs(one.pixels[ours] - other.pixels[theirs])
        return len(ours) > 0 and moved_px.max() < _SAME_VIEW_SHARE * self._size[0]
