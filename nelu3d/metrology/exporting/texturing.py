"""The colours of a dense mesh are kept in a picture, so that a simplified mesh loses none of them."""

import cv2
import numpy as np
import open3d as o3d
import scipy

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh, Texture
from nelu3d.geometry.graph import Graph
from nelu3d.geometry.mesh import find_edges, triangle_areas
from nelu3d.geometry.vectors import dot, length
from nelu3d.metrology.raycasting import Surface

MAX_TRIANGLES = 200_000  # that an atlas is made for
_GAMMA = 2.2
_MIN_COSINE = 0.2  # of the light's angle; the noise of steeper surface would be multiplied too much
_RIM_POINTS, _RIM_NEIGHBOURS = 4000, 12
_TEXELS_PER_VERTEX, _SIDES_PX = 3, (256, 4096)
_GUTTER_PX = 4
_TRIANGLES_PER_PIECE = 3000  # the atlas takes time by the square of this


def remove_shading(mesh: Mesh, projector_mm: np.ndarray) -> np.ndarray:
    """Return one view's colours as if every point faced the projector from the same distance."""
    towards = projector_mm - mesh.vertices_mm
    distances = length(towards)
    light = np.maximum(dot(mesh.normals, towards) / distances, _MIN_COSINE) / distances**2
    albedo = (mesh.colours / 255) ** _GAMMA / light[:, None]
    return (255 * (0.9 * albedo / np.percentile(albedo, 98)).clip(0, 1) ** (1 / _GAMMA)).astype(np.uint8)


def colour_made_up(mesh: Mesh, made_up: np.ndarray) -> np.ndarray:
    """Return the colours, with made-up surface taking those of the measured surface around it."""
    colours, borders = mesh.colours.copy(), mesh.triangles[made_up[mesh.triangles].any(1)]
    rim = np.unique(borders[~made_up[borders]])
    if len(rim):
        rim = rim[:: len(rim) // _RIM_POINTS + 1]
        nearest = range(1, min(_RIM_NEIGHBOURS, len(rim)) + 1)
        distances, around = scipy.spatial.KDTree(mesh.vertices_mm[rim]).query(mesh.vertices_mm[made_up], nearest)
        weights = (
            1 / (distances + 1e-6) - 1 / (1.01 * distances[:, -1:] + 1e-5)
        ) ** 2  # which fade, and leave no facets
        colours[made_up] = np.einsum("nk,nkc->nc", weights / weights.sum(1, keepdims=True), colours[rim[around]])
    return colours


def bake_texture(mesh: Mesh, dense: Mesh) -> Texture:
    """Each texel takes the colour of the nearest point of the dense mesh, so the charts agree along their seams."""
    if len(mesh.triangles) > MAX_TRIANGLES:
        raise Refusal(
            f"A texture can be made for up to {MAX_TRIANGLES:,} triangles, and this mesh has {len(mesh.triangles):,}.",
            "Give a larger tolerance, or leave the texture out.",
        )
    side = int(np.clip(256 * np.ceil(np.sqrt(_TEXELS_PER_VERTEX * len(dense.normals)) / 256), *_SIDES_PX))
    uv = _unwrap(mesh, side)
    flat = np.pad(uv.reshape(-1, 2), ((0, 0), (0, 1)))
    u, v = np.meshgrid(*[(np.arange(side) + 0.5) / side] * 2)
    starts = np.dstack([u, 1 - v, np.ones_like(u)])
    hits, triangle = Surface(flat, np.arange(len(flat)).reshape(-1, 3)).cast(starts, np.array([0, 0, -1.0]))
    inside = triangle >= 0
    shares = _find_shares(flat.reshape(-1, 3, 3)[triangle[inside]], hits[inside])
    points_mm = np.einsum("nk,nkc->nc", shares, mesh.vertices_mm[mesh.triangles[triangle[inside]]])
    nearest_mm, under = Surface(dense.vertices_mm, dense.triangles).nearest(points_mm)
    corners, image = dense.triangles[under], np.zeros((side, side, 3), np.uint8)
    shares = _find_shares(dense.vertices_mm[corners], nearest_mm)
    image[inside] = np.rint(np.einsum("nk,nkc->nc", shares, dense.colours[corners]))
    # Filtering reads past a chart's edge, so every other texel repeats the nearest one inside.
    _, labels = cv2.distanceTransformWithLabels(np.uint8(~inside), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    return Texture(uv, image[inside][labels - 1])


def _find_shares(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the barycentric coordinates (n, 3) of points that lie on their triangles."""
    offsets = corners - points[:, None]
    areas = length(np.cross(np.roll(offsets, -1, 1), np.roll(offsets, -2, 1))) + 1e-20
    return areas / areas.sum(1, keepdims=True)


def _unwrap(mesh: Mesh, side: int) -> np.ndarray:
    """Return each corner's place in the picture, (triangles, 3, 2). UVAtlas needs every vertex to have a single fan."""
    triangles, count = mesh.triangles, len(mesh.triangles)
    ends, one, other = find_edges(triangles)
    joined = other >= 0
    corners = [
        3 * each[joined, None] + (triangles[each[joined], None] == ends[joined, :, None]).argmax(-1)
        for each in (one, other)
    ]
    fan = Graph(corners[0].ravel(), corners[1].ravel(), 3 * count).pieces(np.ones(3 * count, bool))
    _, first, fan = np.unique(fan, return_index=True, return_inverse=True)
    points = mesh.vertices_mm[triangles.ravel()[first]] - mesh.vertices_mm.mean(0)
    points = points / np.sqrt(triangle_areas(mesh.vertices_mm, triangles).mean())  # it takes small triangles for none
    atlas = o3d.t.geometry.TriangleMesh(points.astype(np.float32), fan.reshape(-1, 3))
    try:
        with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
            atlas.compute_uvatlas(side, _GUTTER_PX, 0.3, parallel_partitions=count // _TRIANGLES_PER_PIECE + 1)
    except RuntimeError as error:
        raise Refusal("This mesh cannot be unwrapped for a texture.", "Remove its islands, or close it.") from error
    return atlas.triangle.texture_uvs.numpy()
