"""From rough points on a board to exact ones, for each kind of print."""

from dataclasses import dataclass

import numpy as np

from nelu3d.calibration.target.mapping import fit_board_to_image, local_maps, quadratic_terms, sample
from nelu3d.calibration.target.symmetry import Edges, Located, Smoothed, locate
from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel

MIN_CORNERS = 6
SPREAD = 2.5  # squares from a known point, up to which the map is trusted to find more
STRAY, STRAY_PX = 0.06, 1.0  # squares and pixels: whatever lies farther from where it was expected is something else
CHESSBOARD_EDGES = (Edges.straight(0.12, 0.88, 0.25), Edges.straight(0.1, 0.4, 0.2))  # outer squares may be cut short


@dataclass(frozen=True, eq=False)
class Refined:
    chosen: np.ndarray  # (n,) indices of the places that were found
    pixels: np.ndarray  # (n, 2)
    blur_px: float


def charuco_edges(board: Board) -> tuple[Edges, ...]:
    margin = (1 - board.marker_share) / 2
    start, clear = min(max(margin, 0.12), 0.25), 0.6 * margin
    if board.border == 1:  # the points are the middles of squares
        return (Edges.straight(start - 0.5, 0.5 - start, clear, out=0.5),)
    return Edges.straight(start, 1 - start, clear), Edges.straight(0.1, 0.4, clear)


def refine(
    grey: np.ndarray,
    known: tuple[np.ndarray, np.ndarray],
    places: np.ndarray,
    edges: tuple[Edges, ...] | None,
    camera: CameraModel | None,
) -> Refined | None:
    """Locate `places` (n, 2), spreading out from `known` places and their rough pixels.

    Each of `edges` is tried where those before it failed. None stands for circles, one square apart.
    """
    if not (to_pixels := fit_board_to_image(*known, camera)):
        return None
    square_px = np.sqrt(np.median(np.abs(np.linalg.det(local_maps(to_pixels, known[0])[:, 1:3]))))
    smooth = Smoothed.of(grey, square_px)
    found, reached = None, np.zeros(len(places), bool)
    for _ in range(12):
        apart = np.maximum(*(np.abs(np.subtract.outer(places[:, axis], known[0][:, axis])) for axis in (0, 1)))
        new = (apart.min(1) < SPREAD) & ~reached
        reached |= new
        last = found and not new.any()
        tried = np.flatnonzero(reached)
        if len(tried) < MIN_CORNERS:
            return None
        maps = local_maps(to_pixels, places[tried])
        same = apart[tried].min(1) == 0  # a known point is a better start than any smooth map
        maps[same, 0] = known[1][apart[tried].argmin(1)[same]]
        shapes = edges or _find_outlines(smooth, maps, same)
        located = _locate(smooth, maps, shapes, found.blur_px if found else 0.0) if shapes else None
        if located is None:
            return None
        good = located.good & (np.linalg.norm(located.pixels - maps[:, 0], axis=1) < STRAY * square_px + STRAY_PX)
        if good.sum() < MIN_CORNERS:
            return None
        found = Refined(tried[good], located.pixels[good], float(np.median(located.blur_px[good])))
        if last:
            break
        # Rough points cannot say how the edges bend. Exact ones can, unless they lie in one line.
        if np.linalg.eigvalsh(np.cov(places[found.chosen].T))[0] > 0.2:
            known = places[found.chosen], found.pixels
            to_pixels = fit_board_to_image(*known, camera) or to_pixels
    return found


def _locate(smooth: Smoothed, maps: np.ndarray, edges: tuple[Edges, ...], blur_px: float) -> Located | None:
    located = locate(smooth, maps, edges[0], blur_px)
    if not located.good.any():
        return None
    usual = max(6 * float(np.median(located.asymmetry[located.good])), 0.01)  # more is dirt, or a shadow on one edge
    located.good[located.asymmetry > usual] = False
    for shorter in edges[1:]:
        if len(failed := np.flatnonzero(~located.good)):
            again = locate(smooth, maps[failed], shorter, blur_px)
            located.pixels[failed], located.blur_px[failed] = again.pixels, again.blur_px
            located.good[failed] = again.good & (again.asymmetry < usual)
    return located


def _find_outlines(smooth: Smoothed, maps: np.ndarray, known: np.ndarray) -> tuple[Edges] | None:
    """Make outlines at the radii seen. Returns None unless the `known` shapes are round on the board."""
    radii, angles = np.linspace(0, 0.5, 33), 2 * np.pi * np.arange(24) / 24
    polar = radii[:, None, None] * np.c_[np.cos(angles), np.sin(angles)]
    pixels = quadratic_terms(polar.reshape(-1, 2)) @ smooth.binned_maps(maps)
    values = sample(smooth.image, pixels).reshape(len(maps), len(radii), -1)
    whole = known & np.isfinite(values).all((1, 2))
    if not whole.any():
        return None
    values = np.nan_to_num(values)
    values -= values[:, -1:].mean(-1, keepdims=True)
    depth = np.abs(values.mean(2)).max(1)
    clear = whole & (depth >= 0.4 * np.percentile(depth[whole], 85))  # some may lie outside the light
    typical = np.median(values[clear], 0)
    ink = typical.mean(1)[np.abs(typical.mean(1)).argmax()]
    if not ink:
        return None
    outline = np.clip(typical / ink, 0, 1).sum(0)
    harmonics = 2 * np.abs(np.fft.rfft(outline)) / outline.sum()
    if harmonics[2] > 0.15 or harmonics[4] > 0.06:
        return None
    fall = -np.diff(values.mean(2) / ink)
    edge = np.maximum(fall - 0.5 * fall.max(1, keepdims=True), 0) + 1e-12
    found = edge @ (radii[1:] + radii[:-1]) / 2 / edge.sum(1)
    return (Edges.arcs(np.where(depth > 0.1 * np.median(depth[clear]), found, np.median(found[clear]))),)
