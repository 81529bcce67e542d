"""The deviation map as pictures for a report, each from a side that shows much that the others do not."""

from itertools import product

import numpy as np
from matplotlib import colormaps

from nelu3d.geometry.vectors import dot, length, unit
from nelu3d.metrology.inspection.coverage import Coverage, UnjudgedFace
from nelu3d.metrology.inspection.record import MAX_NUMBERED_FACES, Picture

COLOURS = "RdYlBu_r"
_MAX_PICTURES = 3
_MAX_PIXELS = 360
_UNSEEN, _UNJUDGED_FACE = (0.72, 0.72, 0.72), (0.72, 0.58, 0.85)
_SIDES = unit(np.array(list(product((-1, 1), repeat=3)))[:, None] * (0.55 + 0.6 * np.eye(3))).reshape(-1, 3)


def draw_maps(
    coverage: Coverage,
    range_mm: float,
    features: dict[str, np.ndarray],
    unjudged: list[UnjudgedFace],
    worst_mm: np.ndarray | None,
) -> list[Picture]:
    """Draw labelled pictures, of which the first shows the worst point. Faces that were not judged are violet."""
    deviation, cad = coverage.deviation, coverage.deviation.cad
    marks = [*features.items(), *((str(n), face.at_mm) for n, face in enumerate(unjudged[:MAX_NUMBERED_FACES], 1))]
    marks += [] if worst_mm is None else [("worst point", cad.surface.nearest(worst_mm[None])[0][0])]
    points = np.reshape([point for _, point in marks], (-1, 3))
    hits = cad.surface.cast(points + 2 * cad.size * _SIDES[:, None], -_SIDES[:, None])[0]
    in_sight = length(hits - points) < 0.01 * cad.size
    worth = np.array([5.0 if name == "worst point" else 0.1 for name, _ in marks])

    judged = np.flatnonzero(coverage.judged)
    facing = np.maximum(_SIDES @ deviation.placed.normals[judged[:: 1 + len(judged) // 2000]].T, 0)
    shown, pictures = np.zeros(facing.shape[1]), list[Picture]()
    violet = np.isin(cad.faces, [face.number for face in unjudged])
    while len(pictures) < _MAX_PICTURES:
        score = np.maximum(facing - shown, 0).mean(axis=1) + in_sight @ worth
        if score[side := np.argmax(score)] < 0.03:
            break
        here = np.flatnonzero(in_sight[side] & (worth > 0))
        pictures.append(_draw_map(coverage, range_mm, _SIDES[side], violet, [marks[at] for at in here]))
        shown, worth[here] = np.maximum(shown, facing[side]), 0
    return pictures


def _draw_map(
    coverage: Coverage, range_mm: float, towards: np.ndarray, violet: np.ndarray, marks: list[tuple[str, np.ndarray]]
) -> Picture:
    """Draw the part from far away in this direction, with the part's z upwards."""
    deviation = coverage.deviation
    cad, scan = deviation.cad, deviation.placed
    right = unit(np.cross([0, 0, 1.0], towards))
    view = np.stack([right, np.cross(right, towards), -towards])  # across, down, away
    corners = cad.vertices @ view.T
    low, high = corners.min(axis=0) - 0.04 * cad.size, corners.max(axis=0) + 0.04 * cad.size
    pixel_mm = max((high - low)[:2].max() / _MAX_PIXELS, 0.8 * deviation.measured.spacing_mm)
    front = np.flatnonzero(coverage.judged & (scan.normals @ towards > 0))
    points = scan.points[front] @ view.T
    x, y = (np.arange(low[axis], high[axis], pixel_mm) for axis in (0, 1))
    hits, triangle = cad.surface.cast(np.stack(np.broadcast_arrays(x, y[:, None], low[2]), -1) @ view, -towards)
    shade = 0.6 + 0.4 * np.abs(dot(cad.normals[triangle], towards))
    base = np.where(violet[triangle, None], _UNJUDGED_FACE, _UNSEEN)
    picture = np.where(triangle[..., None] >= 0, shade[..., None] * base, 1.0)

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
    places = ((name, (point @ view.T - low) / pixel_mm) for name, point in marks)
    labels = [(name, place[0], place[1]) for name, place in places]
    return Picture((255 * picture).astype(np.uint8), labels)
