"""One view's surface is closed into a solid, with a made-up flat back."""

import numpy as np
import scipy

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh
from nelu3d.geometry.mesh import triangle_normals
from nelu3d.geometry.vectors import unit
from nelu3d.metrology.raycasting import Surface

MADE_UP_COLOUR = (110, 150, 215)
MAX_FILLED_HOLE = 0.02  # of the measured area; a larger hole is taken to be a real one
BACK_THICKNESS_MM = 1.0
MAX_RAYS_ACROSS = 2500


def close(mesh: Mesh) -> Mesh:
    """Make a solid of what the camera saw in front, and a flat back just behind its farthest point.

    The front is resampled on a grid of camera rays, so that the solid is manifold and cannot cut itself, whatever the
    scan's holes and islands. Its vertices lie on the measured surface; the ones that were made up are blue.
    """
    rays = _ray_grid(mesh)
    hits, triangle = Surface(mesh.vertices_mm, mesh.triangles).cast(np.zeros(3), rays)
    measured = triangle >= 0
    covered = _fill_gaps(measured)
    cells = _remove_pinches(covered[:-1, :-1] & covered[1:, :-1] & covered[:-1, 1:] & covered[1:, 1:])
    if not cells.any():
        raise Refusal("There is too little surface to close.", "Export it as measured.")
    depth_mm = _interpolate_gaps(hits[..., 2], covered & ~measured)
    colours = np.where(measured[..., None], mesh.colours[mesh.triangles[triangle, 0]], MADE_UP_COLOUR)

    nodes, triangles = _triangulate_solid(cells)
    rays, depth_mm, colours = rays.reshape(-1, 3)[nodes], depth_mm.ravel()[nodes], colours.reshape(-1, 3)[nodes]
    vertices = np.concatenate([rays * depth_mm[:, None], rays * (depth_mm.max() + BACK_THICKNESS_MM)])
    normals = np.zeros_like(vertices)
    np.add.at(normals, triangles, triangle_normals(vertices, triangles)[:, None])
    colours = np.concatenate([colours, np.broadcast_to(MADE_UP_COLOUR, colours.shape)]).astype(np.uint8)
    return Mesh(vertices.astype(np.float32), unit(normals).astype(np.float32), colours, triangles.astype(np.int32))


def _ray_grid(mesh: Mesh) -> np.ndarray:
    """Make rays (rows, columns, 3) with z = 1, as dense as the mesh's vertices and with an empty margin."""
    slopes = mesh.vertices_mm[:, :2].astype(float) / mesh.vertices_mm[:, 2:]
    corners = slopes[mesh.triangles[:: max(1, len(mesh.triangles) // 10_000)]]
    pitch = np.median(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).min(axis=1))
    pitch = max(pitch, np.ptp(slopes, axis=0).max() / MAX_RAYS_ACROSS)
    x, y = (np.arange(axis.min() - 2.99 * pitch, axis.max() + 3 * pitch, pitch) for axis in slopes.T)
    return np.stack(np.broadcast_arrays(x, y[:, None], 1.0), axis=-1)


def _fill_gaps(measured: np.ndarray) -> np.ndarray:
    bridged = measured | scipy.ndimage.binary_closing(measured, np.ones((3, 3)), iterations=2)
    holes, _ = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(bridged) & ~bridged)
    small = np.bincount(holes.ravel()) <= MAX_FILLED_HOLE * measured.sum()
    return bridged | (small[holes] & (holes > 0))


def _remove_pinches(cells: np.ndarray) -> np.ndarray:
    """Two cells that touch only at a corner would share an edge of the wall with four triangles."""
    while True:
        a, b, c, d = cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]
        pinched = (a == d) & (b == c) & (a != b)
        if not pinched.any():
            return cells
        a[pinched] = b[pinched] = False


def _interpolate_gaps(depth_mm: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Give each gap the mean depth of its neighbours that have one."""
    if not gaps.any():
        return depth_mm
    filled = depth_mm.ravel().copy()
    unknown = np.flatnonzero(gaps)
    neighbours = unknown[:, None] + np.array([-1, 1, -gaps.shape[1], gaps.shape[1]])
    is_gap, known_mm = gaps.ravel()[neighbours], filled[neighbours]
    rows, columns = np.nonzero(is_gap)[0], np.searchsorted(unknown, neighbours[is_gap])
    links = scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(unknown),) * 2)
    anchor = 1e-9  # holds a gap that touches nothing measured
    system = scipy.sparse.diags_array((is_gap | np.isfinite(known_mm)).sum(axis=1) + anchor) - links
    pull_mm = np.nansum(known_mm, axis=1) + anchor * np.nanmax(depth_mm)
    filled[unknown] = scipy.sparse.linalg.spsolve(system.tocsc(), pull_mm)
    return filled.reshape(depth_mm.shape)


def _triangulate_solid(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the n grid nodes in use, and triangles over n front vertices followed by n back ones."""
    row, column = np.nonzero(cells)
    width = cells.shape[1] + 1
    # Anticlockwise seen from the camera: down the left side, along the bottom, up the right side, back along the top.
    ring = (row * width + column)[:, None] + np.array([0, width, width + 1, 1])
    nodes, ring = np.unique(ring, return_inverse=True)
    front = np.concatenate([ring[:, [0, 1, 3]], ring[:, [1, 2, 3]]])
    triangles = [front, front[:, ::-1] + len(nodes)]
    padded = np.pad(cells, 1)
    for side, (down, right) in enumerate([(0, -1), (1, 0), (0, 1), (-1, 0)]):
        rim = ~padded[row + 1 + down, column + 1 + right]
        start, end = ring[rim, side], ring[rim, (side + 1) % 4]
        triangles += [np.column_stack([end, start, start + len(nodes)])]
        triangles += [np.column_stack([end, start + len(nodes), end + len(nodes)])]
    return nodes, np.concatenate(triangles)
