"""The solid is rendered from its six sides, for the preview and to find the side that most needs another scan."""

from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.meshing.scan_result import CLAY_RGB
from nelu3d.reconstruction.meshing.solid import Solid
from nelu3d.threads import parallel_map

_PANEL_PX = 400
_CELLS_PER_PX = 1.25  # so that the vertices leave no gaps in the picture
_LAMP = np.array([-0.3, -0.35, -0.89], np.float32)
_MADE_UP, _BACKDROP = np.array([[255, 90, 220], [24, 26, 30]], np.float32)


@dataclass(frozen=True, eq=False)
class Side:
    name: str  # as the object stood in the first view, seen from the camera
    outwards: np.ndarray  # (3,)
    picture: np.ndarray  # RGB uint8
    made_up_mm2: float  # that shows from this side


def render_sides(solid: Solid, up: np.ndarray, cell_mm: float) -> list[Side]:
    middle_mm = (solid.vertices_mm.min(0) + solid.vertices_mm.max(0)) / 2
    right = np.cross(middle_mm, up) if abs(unit(middle_mm) @ up) < 0.99 else np.cross([0, -1, 0], up)
    right = unit(right)
    axes = np.array([right, -up, np.cross(up, right)], np.float32)  # right, down and away
    points_mm, normals = (solid.vertices_mm - middle_mm) @ axes.T, solid.normals @ axes.T
    points_mm -= (points_mm.min(0) + points_mm.max(0)) / 2
    width_mm = 2.2 * float(np.abs(points_mm).max())
    size = min(int(width_mm / cell_mm / _CELLS_PER_PX), 2 * _PANEL_PX)
    turns = {"front": (0, 0), "right": (0, 1), "top": (1, 0), "back": (0, 2), "left": (0, -1), "underside": (-1, 0)}

    def render(name: str) -> Side:
        turn = cv2.Rodrigues(np.array([*turns[name], 0]) * np.pi / 2)[0].astype(np.float32)
        shown = _nearest(points_mm @ turn.T * (size / width_mm) + size / 2, size)
        made_up = ~solid.measured[shown] & (shown >= 0)
        shade = np.clip(0.4 + 0.6 * normals[shown] @ (_LAMP @ turn), 0.35, 1)[..., None]
        picture = np.where(shown[..., None] < 0, _BACKDROP, shade * np.where(made_up[..., None], _MADE_UP, CLAY_RGB))
        picture = cv2.resize(picture.astype(np.uint8), (_PANEL_PX, _PANEL_PX), interpolation=cv2.INTER_CUBIC)
        cv2.putText(picture, name, (10, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (200, 200, 200), 1, cv2.LINE_AA)
        return Side(name, -turn[2] @ axes, picture, float(made_up.sum() * (width_mm / size) ** 2))

    return parallel_map(render, turns)


def tile_sides(sides: list[Side]) -> np.ndarray:
    return np.vstack([np.hstack([side.picture for side in row]) for row in (sides[:3], sides[3:])])


def _nearest(points_px: np.ndarray, size: int) -> np.ndarray:
    """Return the vertex that each pixel shows, or -1."""
    x, y, depth = points_px.T.astype(np.int64)
    nothing = np.iinfo(np.int64).max
    nearest = np.full(size * size, nothing)
    np.minimum.at(nearest, y * size + x, depth << 32 | np.arange(len(depth)))
    return np.where(nearest == nothing, -1, nearest & 0xFFFFFFFF).reshape(size, size)
