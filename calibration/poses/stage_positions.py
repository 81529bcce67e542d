"""The stage's positions beside the travel that the markers show: a second measure of scale and of every stop."""

from dataclasses import dataclass

import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.errors import Refusal
from nelu3d.core.units import MM_PER_UNIT

MAX_SCALE_DIFFERENCE = 0.005
MIN_POSITIONS = 3

_UNRELATED = (
    "The stage's positions do not follow the board's movement.",
    "Check that each row of stops.csv belongs to its folder, and that the stage neither sticks nor slips. Without "
    "stops.csv the board's corners alone are used.",
)


@dataclass(frozen=True, eq=False)
class StageLine:
    """The line travel = offset + slope * position fits the stops that agree. Arrays have an entry for each stop."""

    slope: float
    slope_sigma: float
    scatter_mm: float
    reading_mm: np.ndarray  # positions as travel, in the stage's own scale; NaN where there is none
    miss_mm: np.ndarray  # the markers' travel less the line's
    agrees: np.ndarray

    @property
    def scale(self) -> float:
        """The scale is millimetres by the print for each millimetre by the stage."""
        return abs(self.slope)

    @property
    def scales_differ(self) -> bool:
        return abs(self.scale - 1) > 4 * self.slope_sigma + 5e-5


def fit_stage_line(positions: np.ndarray, travel_mm: np.ndarray, pixel_mm: float) -> StageLine | None:
    """A missing position is NaN. Returns None if too few stops have one."""
    known = np.isfinite(positions)
    if known.sum() < MIN_POSITIONS:
        return None
    run, rise = (values[known] - values[known, None] for values in (positions, travel_mm))
    if not run.any():
        raise Refusal(*_UNRELATED)
    rough = travel_mm - np.median(rise[run > 0] / run[run > 0]) * positions
    rough -= np.nanmedian(rough)
    agrees = np.abs(rough) < max(9 * np.nanmedian(np.abs(rough)), pixel_mm / 2)
    if agrees.sum() < 2 / 3 * known.sum() or not np.ptp(positions[agrees]):
        raise Refusal(*_UNRELATED)
    centred, middle_mm = positions - positions[agrees].mean(), travel_mm[agrees].mean()
    spread = float(np.linalg.norm(centred[agrees]))
    slope = float(centred[agrees] @ travel_mm[agrees]) / spread**2
    miss_mm = travel_mm - middle_mm - slope * centred
    scatter_mm = float(np.linalg.norm(miss_mm[agrees]) / np.sqrt(max(agrees.sum() - 2, 1)))
    scatter_mm = max(scatter_mm, 0.05 * pixel_mm / agrees.sum())  # a few stops can agree by luck
    if scatter_mm > 0.02 * np.ptp(travel_mm[agrees]) or np.ptp(travel_mm[agrees]) < np.ptp(travel_mm[known]) / 10:
        raise Refusal(*_UNRELATED)
    return StageLine(slope, scatter_mm / spread, scatter_mm, middle_mm + np.sign(slope) * centred, miss_mm, agrees)


def require_same_scale(line: StageLine, board: Board, focal_is_known: bool) -> None:
    """`focal_is_known` says that the photographs themselves bear out the focal length."""
    difference = abs(line.scale - 1)
    if difference <= MAX_SCALE_DIFFERENCE:
        return
    if difference < 6 * line.slope_sigma:
        raise Refusal(*_UNRELATED)
    reported = float(np.ptp(line.reading_mm[line.agrees]))
    if not 0.4 < line.scale < 2.5:
        unit = next((name for name, mm in MM_PER_UNIT.items() if abs(line.scale / mm - 1) < 0.05), "another unit")
        raise Refusal(
            f"The stage's positions span {reported:g}, but the board moved {reported * line.scale:.4g} mm. They seem "
            f"to be in {unit}.",
            "Give both the positions in stops.csv and the board's square_mm in millimetres.",
        )
    if board.measured_width_mm or board.measured_height_mm:
        advice = "Measure the print's width and height again, and check the stage's scale with a ruler."
    else:
        count, word = (10, "ten") if max(board.columns, board.rows) >= 10 else (3, "three")
        advice = f"Measure {word} squares (they should span {count * board.square_mm:.1f} mm) and set board.square_mm."
    printed = f"board was printed at {round(100 / line.scale, 1):g}%"
    cause = f"The {printed}." if focal_is_known else f"Either the {printed}, or the intrinsics are for another focus."
    if not focal_is_known:
        advice += " If the print is right, calibrate the lens again, or remove the camera file."
    raise Refusal(
        f"The stage reported {reported:.1f} mm of travel, but the board moved {reported * line.scale:.1f} mm.\n{cause}",
        advice,
    )
