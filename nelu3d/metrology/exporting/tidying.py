"""Small loose pieces are removed from a mesh, and its small holes are capped."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import scipy

from nelu3d.core.mesh import Mesh
from nelu3d.geometry.graph import Graph
from nelu3d.geometry.mesh import find_edges
from nelu3d.geometry.vectors import unit


def find_mainland(mesh: Mesh, max_island_mm: float) -> np.ndarray:
    """Mark the vertices of the pieces that are wider than this. The widest always stays."""
    count = len(mesh.vertices_mm)
    piece = Graph(mesh.triangles.ravel(), np.roll(mesh.triangles, 1, 1).ravel(), count).pieces(np.ones(count, bool))
    low, high = np.full((piece.max() + 1, 3), np.inf), np.full((piece.max() + 1, 3), -np.inf)
    np.minimum.at(low, piece, mesh.vertices_mm)
    np.maximum.at(high, piece, mesh.vertices_mm)
    widths_mm = (high - low).max(1)
    return (widths_mm > min(max_island_mm, np.nextafter(widths_mm.max(), 0)))[piece]


def fill_holes(mesh: Mesh, max_hole_mm: float) -> Mesh:
    """Cap each hole that is no wider than this with a fan around one new vertex. The new vertices come last."""
    middles: list[np.ndarray] = []
    normals, fans = [], [mesh.triangles]
    for rim in _trace_rims(mesh.triangles):
        points = mesh.vertices_mm[rim]
        if np.ptp(points, axis=0).max() > max_hole_mm or scipy.spatial.distance.pdist(points).max() > max_hole_mm:
            continue
        middle, normal = points.mean(0), mesh.normals[rim].sum(0)
        if np.cross(points - middle, np.roll(points, 1, 0) - middle).sum(0) @ normal > 0:  # or else it is an outline
            fans.append(np.column_stack([rim, np.roll(rim, 1), np.full(len(rim), len(mesh.normals) + len(middles))]))
            middles.append(middle)
            normals.append(unit(normal))
    if not middles:
        return mesh
    colours = np.vstack([mesh.colours, np.zeros((len(middles), 3), np.uint8)])
    triangles = np.vstack(fans).astype(np.int32)
    return Mesh(np.vstack([mesh.vertices_mm, middles]), np.vstack([mesh.normals, normals]), colours, triangles)


def _trace_rims(triangles: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each loop of open edges, in the direction of its triangles. Loops that touch are parted there."""
    ends, inner, outer = find_edges(triangles)
    ends, corners = ends[outer < 0], triangles[inner[outer < 0]]
    is_forward = ((corners == ends[:, :1]) & (np.roll(corners, -1, 1) == ends[:, 1:])).any(1)
    onward = defaultdict(list)
    for start, end in np.where(is_forward[:, None], ends, ends[:, ::-1]).tolist():
        onward[start].append(end)
    for start in list(onward):
        path = {start: 0}  # each vertex with its place
        while onward[vertex := next(reversed(path))]:
            if (vertex := onward[vertex].pop()) not in path:
                path[vertex] = len(path)
                continue
            loop = [path.popitem()[0] for _ in range(len(path) - path[vertex] - 1)]
            if len(loop) >= 2:
                yield np.array([vertex, *reversed(loop)])
