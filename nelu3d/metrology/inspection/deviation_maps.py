"""The deviation map as pictures for a report, each from a side that shows much that the others do not."""

from itertools import product

import numpy as np
from matplotlib import colormaps

from nelu3d.geometry.vectors import dot, unit
from nelu3d.metrology.inspection.deviation import Deviation

COLOURS = "RdYlBu_r"
_MAX_PICTURES = 3
_MAX_PIXELS = 360
_UNSEEN = np.array([0.72, 0.72, 0.72])


def draw_maps(deviation: Deviation, range_mm: float) -> list[np.ndarray]:
    """Draw RGB pictures. The first shows the worst point, and the model is grey wherever nothing was judged."""
    judged = np.flatnonzero(deviation.judged)
    worst = judged[np.argsort(np.abs(deviation.deviation_mm[judged]))[-20:]]
    sides = unit(np.array(list(product((-1, 1), repeat=3)))[:, None] * (0.55 + 0.6 * np.eye(3))).reshape(-1, 3)
    facing = np.maximum(sides @ deviation.placed.normals[judged[:: 1 + len(judged) // 2000]].T, 0)
    score = facing.mean(axis=1) + 0.5 * np.mean(sides @ deviation.placed.normals[worst].T > 0.4, axis=1)
    shown = np.zeros(facing.shape[1])
    pictures: list[np.ndarray] = []
    while len(pictures) < _MAX_PICTURES and score.max() > 0.03:
        side = np.argmax(score)
        pictures.append(_draw_map(deviation, range_mm, sides[side]))
        shown = np.maximum(shown, facing[side])
        score = np.maximum(facing - shown, 0).mean(axis=1)
    return pictures


def _draw_map(deviation: Deviation, range_mm: float, towards: np.ndarray) -> np.ndarray:
    """Draw the part from far away in this direction, with the part's z upwards."""
    cad, scan = deviation.cad, deviation.placed
    right = unit(np.cross([0, 0, 1.0], towards))
    view = np.stack([right, np.cross(right, towards), -towards])  # across, down, away
    corners = cad.vertices @ view.T
    low, high = corners.min(axis=0) - 0.04 * cad.size, corners.max(axis=0) + 0.04 * cad.size
    pixel_mm = max((high - low)[:2].max() / _MAX_PIXELS, 0.8 * deviation.measured.spacing_mm)
    front = np.flatnonzero(deviation.judged & (scan.normals @ towards > 0))
    points = scan.points[front] @ view.T
    x, y = (np.arange(low[axis], high[axis], pixel_mm) for axis in (0, 1))
    hits, triangle = cad.surface.cast(np.stack(np.broadcast_arrays(x, y[:, None], low[2]), -1) @ view, -towards)
    shade = 0.6 + 0.4 * np.abs(dot(cad.normals[triangle], towards))
    picture = np.where(triangle[..., None] >= 0, shade[..., None] * _UNSEEN, 1.0)

    # Each point covers four pixels, the far ones first. One that lies deep behind the model's front is hidden.
    cells = np.floor((points[:, :2] - low[:2]) / pixel_mm).astype(int)
    inside = ((cells >= 0) & (cells < [len(x) - 1, len(y) - 1])).all(axis=1)
    order = np.flatnonzero(inside)[np.argsort(-points[inside, 2].astype(np.float32))]
    columns = (cells[order, :1] + np.array([0, 1, 0, 1])).ravel()
    rows = (cells[order, 1:] + np.array([0, 0, 1, 1])).ravel()
    values_mm, depths_mm = deviation.deviation_mm[front[order]], points[order, 2]
    behind_mm = (depths_mm - 4 * np.maximum(-values_mm, 0)).repeat(4) + (hits @ towards)[rows, columns]
    visible = ~(behind_mm > 5 * pixel_mm)
    lit = 0.75 + 0.25 * scan.normals[front[order]] @ towards
    on_top = np.full(picture.shape[:2], -1)
    on_top[rows[visible], columns[visible]] = np.flatnonzero(visible) // 4
    shown = on_top[on_top >= 0]
    picture[on_top >= 0] = colormaps[COLOURS](0.5 + values_mm[shown] / (2 * range_mm))[:, :3] * lit[shown, None]
    return (255 * picture).astype(np.uint8)
