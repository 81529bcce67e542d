"""Parts with known shapes, and what a scanner would measure of them."""

import numpy as np
import open3d as o3d
from scipy.spatial.transform import Rotation

from nelu3d.core.mesh import Mesh
from nelu3d.core.result import Result
from nelu3d.geometry.mesh import triangle_normals
from nelu3d.geometry.vectors import dot
from nelu3d.metrology.raycasting import Surface


def arrays(mesh):
    return np.asarray(mesh.vertices).copy(), np.asarray(mesh.triangles).copy()


def prism(outline, faces, height):
    outline, faces, count = np.array(outline, float), np.array(faces), len(outline)
    vertices = np.vstack([np.column_stack([outline, np.full(count, z)]) for z in (0, height)])
    here, following = np.arange(count), (np.arange(count) + 1) % count
    walls = [
        np.column_stack(corners)
        for corners in [(here, following, following + count), (here, following + count, here + count)]
    ]
    return vertices - np.ptp(vertices, axis=0) / 2, np.vstack([faces[:, ::-1], faces + count, *walls])


def bracket():
    """An L with unequal legs and one sloping end, 80 x 50 x 30 mm."""
    outline = [(0, 0), (80, 0), (68, 18), (24, 18), (24, 50), (0, 50)]
    return prism(outline, [(0, 1, 2), (0, 2, 3), (0, 3, 4), (0, 4, 5)], 30)


def pebble():
    vertices, triangles = arrays(o3d.geometry.TriangleMesh.create_sphere(1, 40))
    x, y, z = vertices.T
    return vertices * (1 + 0.2 * np.sin(3 * x + 1) * np.cos(2 * y + 0.8) + 0.15 * np.sin(4 * z + x))[:, None] * [
        36,
        28,
        22,
    ], triangles


def ball_on_plate():
    """A ball 40 mm across, 25 mm left of the middle of a plate of 120 x 80 mm."""
    plate = o3d.geometry.TriangleMesh.create_box(120, 80, 5).translate((-60, -40, 0))
    return arrays(plate + o3d.geometry.TriangleMesh.create_sphere(20, 100).translate((-25, 0, -20)))


def write(path, part, scale=1.0):
    mesh = o3d.geometry.TriangleMesh(o3d.utility.Vector3dVector(part[0] * scale), o3d.utility.Vector3iVector(part[1]))
    assert o3d.t.io.write_triangle_mesh(
        str(path), o3d.t.geometry.TriangleMesh.from_legacy(mesh.compute_vertex_normals())
    )
    return path


def scan(part, rotation=None, noise_mm=0.03, pixels=160):
    """The Result of scanning a part 500 mm from the camera, with a view 140 mm wide."""
    vertices = (rotation or Rotation.identity()).apply(part[0]) + np.array([0, 0, 500])
    slopes = np.linspace(-0.14, 0.14, pixels)
    rays = np.stack(np.broadcast_arrays(slopes, slopes[:, None], 1.0), axis=-1)
    hits, triangle = Surface(vertices, part[1]).cast(np.zeros(3), rays)
    normals = triangle_normals(vertices, part[1])[triangle]
    facing = -dot(normals, rays)
    seen = (triangle >= 0) & (facing > 0.25)
    depth = np.where(seen, hits[..., 2] + np.random.default_rng(1).normal(0, noise_mm, seen.shape), np.nan)
    index = np.where(seen, np.cumsum(seen).reshape(seen.shape) - 1, -1).astype(np.int32)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    triangles = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in [(a, b, c), (d, c, b)]])
    triangles = triangles[triangles.min(axis=1) >= 0]
    triangles = triangles[np.ptp(depth[seen][triangles], axis=1) < 800 / pixels]
    photo = np.uint8(np.where(seen, facing, 0)[..., None] * [220, 190, 150])
    fields = (np.float32(rays * depth[..., None])[seen], np.float32(normals)[seen], photo[seen])
    return Result(
        np.float32(depth),
        np.float32(np.where(seen[..., None], normals, np.nan)),
        np.float32(np.where(seen, np.minimum(facing, 1), 0)),
        Mesh(*fields, np.zeros((0, 3), np.int32)),
        Mesh(*fields, triangles),
        photo,
        {"measured": {"pixels": int(seen.sum()), "triangles": len(triangles)}, "warnings": [], "capture": {}},
    )


def in_ball(mesh, centre_mm, radius_mm):
    return np.linalg.norm(mesh.vertices_mm - centre_mm, axis=1) <= radius_mm
