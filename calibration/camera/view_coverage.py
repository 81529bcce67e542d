"""Which views of the board a camera calibration still needs, to guide whoever holds it."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.calibration.target.detection import Corners

GRID_ROWS, GRID_COLUMNS = 3, 4
CORNERS_PER_CELL = 3
MIN_TILT_DEGREES = 15
TILTS = ("right", "bottom", "left", "top")  # the side of the image on which the board is furthest away


@dataclass(frozen=True, eq=False)
class ViewCoverage:
    covered: np.ndarray  # (GRID_ROWS, GRID_COLUMNS) bool: the parts of the image that have held corners
    tilts_needed: tuple[str, ...]  # of TILTS

    @property
    def complete(self) -> bool:
        return bool(self.covered.all()) and not self.tilts_needed

    @property
    def advice(self) -> str:
        if self.tilts_needed:
            return f"Tilt the board by about 30 degrees, with its {self.tilts_needed[0]} edge away from the camera."
        if self.complete:
            return "These views are enough."
        row, column = np.argwhere(~self.covered)[0]
        place = ("top", "middle", "bottom")[row], ("far left", "left", "right", "far right")[column]
        return f"Move the board's squares to the {' '.join(place)} of the image."


def view_coverage(views: list[Corners], width: int, height: int) -> ViewCoverage:
    x, y = np.vstack([np.zeros((0, 2)), *(view.pixels for view in views)]).T
    counts = np.histogram2d(y, x, (GRID_ROWS, GRID_COLUMNS), [(0, height), (0, width)])[0]
    taken = {side for degrees, side in map(tilt_of, views) if degrees >= MIN_TILT_DEGREES}
    return ViewCoverage(counts >= CORNERS_PER_CELL, tuple(side for side in TILTS if side not in taken))


def covered_share(views: list[Corners], width: int, height: int) -> float:
    """Return the share of the image that lies between corners."""
    pixels = np.vstack([view.pixels for view in views]).astype(np.float32)
    return cv2.contourArea(cv2.convexHull(pixels)) / (width * height)


def tilt_of(view: Corners) -> tuple[float, str]:
    """Return the tilt in degrees, and the far side. Foreshortening tells these without the focal length."""
    points_mm, pixels = view.points_mm[:, :2], view.pixels
    board_from_image = cv2.findHomography(pixels - pixels.mean(0), points_mm - points_mm.mean(0))[0]
    if board_from_image is None:
        return 0.0, TILTS[0]
    longer, shorter = np.linalg.svd(board_from_image[:2, :2], compute_uv=False)
    away_x, away_y = -board_from_image[2, :2]  # the last row is the inverse of the depth
    return float(np.degrees(np.arccos(shorter / longer))), TILTS[round(np.arctan2(away_y, away_x) / (np.pi / 2)) % 4]
