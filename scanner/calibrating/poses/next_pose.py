"""Where to prop the board next, and when there are poses enough."""

import math
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from nelu3d.profiles.rig import SweepSettings
from nelu3d.scanner.calibrating.poses.coverage import Coverage
from nelu3d.scanner.operators import EDGES, Placement

TILT_DEG = 22

_EACH_TILT = 2
_MIN_CROSSINGS = 3
_DEPTH_SHARES = (0, -0.5, 0.5, -0.25, 0.25)  # of the volume's depth, from its middle
_OVERHANG = 0.95  # the outer squares hold no corner, so they may leave the view


@dataclass(frozen=True, eq=False)
class PoseTarget:
    instruction: str
    placement: Placement
    outline_px: np.ndarray  # (4, 2)


def is_enough(coverage: Coverage, settings: SweepSettings) -> bool:
    count = len(coverage.poses)
    return count >= settings.most_poses or (
        count >= settings.poses
        and min(coverage.shares.values()) >= settings.coverage
        and min(coverage.tilts.values()) >= min(_EACH_TILT, settings.poses // len(EDGES))
        and coverage.crossings >= _MIN_CROSSINGS
    )


def choose_next_target(coverage: Coverage) -> PoseTarget:
    volume = coverage.volume
    if coverage.poses:
        places = dict(_list_candidates(coverage))
        placement = max(places, key=_Merit(coverage))
        where = f"{places[placement]}, {_describe_depth(placement.offset_mm)}"
    else:
        centre_px = volume.camera.width / 2, volume.camera.height / 2
        placement = Placement(centre_px=centre_px, offset_mm=0, far_edge="right", tilt_deg=TILT_DEG)
        where = "in the middle of the light, where the middle of your objects will be"
    return PoseTarget(instruction_for(placement, where), placement, volume.pose_of(placement).outline_px(volume.camera))


def instruction_for(placement: Placement, where: str) -> str:
    verb = "Turn" if placement.far_edge in ("left", "right") else "Lean"
    return f"Prop the board {where}. {verb} its {placement.far_edge} edge 20 to 25 degrees away from the camera."


class _Merit:
    """This scores what a placement adds: empty cells first, then a tilt that is short, then the gaps between poses."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage, self._tilts = coverage, coverage.tilts
        self._open, self._view = coverage.wanted & ~coverage.covered, coverage.wanted.any(0)
        self._needs_crossing = coverage.crossings < _MIN_CROSSINGS

    def __call__(self, placement: Placement) -> float:
        coverage, volume = self._coverage, self._coverage.volume
        pose = volume.pose_of(placement)
        if any(pose.is_like(taken) for taken in coverage.poses):
            return -math.inf
        depths_mm = np.where(self._view, pose.depths_mm(volume.rays), np.nan)
        seen = np.isfinite(depths_mm)
        cells = max(int(np.count_nonzero(seen)), 1)
        filled = np.count_nonzero(volume.layers(depths_mm) & self._open) / cells
        gaps = np.fmin.reduce(np.abs(coverage.depths_mm - depths_mm) / volume.depth_mm, initial=0.5)[seen].sum() / cells
        surplus = self._tilts[placement.far_edge] - min(self._tilts.values())
        crosses = volume.cross(depths_mm, coverage.depths_mm)
        return filled + 0.5 * gaps - 0.15 * surplus + crosses * (1 if self._needs_crossing else 0.05)


def _list_candidates(coverage: Coverage) -> list[tuple[Placement, str]]:
    """Return placements that keep the board inside the lit view as far as it fits, each with its place in words."""
    volume, camera = coverage.volume, coverage.volume.camera
    view = coverage.wanted.any(0)
    corner, span = np.reshape(cv2.boundingRect(np.uint8(view)), (2, 2)) * camera.width / view.shape[1]
    candidates = []
    for share, edge in product(_DEPTH_SHARES, EDGES):
        offset_mm = float(f"{share * volume.depth_mm:.2g}")
        slant = np.cos(np.radians(TILT_DEG)) ** np.array([edge in ("left", "right"), edge in ("top", "bottom")])
        board_px = _OVERHANG * slant * volume.board_mm * camera.focal_px / (volume.middle_mm + offset_mm)
        play = np.maximum(span - board_px, 0) / 2
        steps = np.ceil(play / (0.8 * board_px)).clip(max=3).astype(int) * (play > 0.03 * board_px)
        for across, down in product(*(np.arange(-count, count + 1) / max(count, 1) for count in steps)):
            x, y = (corner + span / 2 + play * (across, down)).tolist()
            placement = Placement(centre_px=(x, y), offset_mm=offset_mm, far_edge=edge, tilt_deg=TILT_DEG)
            candidates.append((placement, _describe_place(across, down)))
    return candidates


def _describe_place(across: float, down: float) -> str:
    """Describe a place in words. Both arguments run from -1 to 1 over the room that the board has."""
    sides = [("top", "", "bottom")[int(np.sign(down)) + 1], ("left", "", "right")[int(np.sign(across)) + 1]]
    if not (side := " ".join(filter(None, sides))):
        return "in the middle of the light"
    how_far = "at" if {abs(across), abs(down)} <= {0, 1} else "part of the way to"
    return f"{how_far} the {side} of the lit part of the camera's view"


def _describe_depth(offset_mm: float) -> str:
    if not offset_mm:
        return "as far from the camera as the first pose"
    return f"{abs(offset_mm):g} mm {'further from' if offset_mm > 0 else 'nearer to'} the camera than the first pose"
