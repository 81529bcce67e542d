"""Points on a machined shape, through fusion and meshing."""

import numpy as np
import trimesh

from nelu3d.geometry.vectors import unit
from nelu3d.reconstruction.meshing.fusion import Cloud, fuse
from nelu3d.reconstruction.meshing.solid import extract_solid
from nelu3d.reconstruction.whole.holes import fair_holes

CELL_MM = 0.37
TURN = trimesh.transformations.euler_matrix(0.3, 0.5, 0.2)[:3, :3]


def no_free_space(points_mm, free_space_mm):
    return np.full(len(points_mm), -np.inf, np.float32)


def parts_mm(points_mm):
    """The distances to a plate, to a fin 1.5 mm thick that stands on it, and to the wall of a hole."""
    local = points_mm @ TURN
    plate, fin = (
        (np.abs(local - middle) - half).max(1) for middle, half in ((0, (12, 9, 2.5)), ((6, 0, 6), (0.75, 6, 6)))
    )
    return plate, fin, 3 - np.hypot(local[:, 0] + 4, local[:, 1])


def distance_mm(points_mm):
    plate, fin, hole = parts_mm(points_mm)
    return np.maximum(np.minimum(plate, fin), hole)


def normals_at(points_mm):
    return unit(
        np.column_stack([distance_mm(points_mm + step) - distance_mm(points_mm - step) for step in 1e-3 * np.eye(3)])
    )


def test_a_fin_and_a_hole_survive():
    chance = np.random.default_rng(0)
    points_mm = chance.uniform((-13, -10, -3), (13, 10, 13), (800_000, 3)) @ TURN.T
    points_mm = points_mm[np.abs(distance_mm(points_mm)) < 0.12]
    normals = normals_at(points_mm)
    points_mm -= distance_mm(points_mm)[:, None] * normals
    beside = [points_mm + step for step in 0.25 * np.vstack([TURN.T, -TURN.T]) + 1e-2]
    clear = np.min([(normals_at(point) * normals).sum(1) for point in beside], 0) > 0.9
    cloud = Cloud(*(np.float32(part[clear]) for part in (points_mm, normals, np.ones(len(normals)))))

    solid = extract_solid(fuse(cloud, no_free_space, CELL_MM))
    mesh = trimesh.Trimesh(solid.vertices_mm, solid.triangles, process=False)
    errors_mm = np.abs(distance_mm(mesh.triangles_center))
    assert (mesh.is_watertight, solid.handles) == (True, 1)
    assert abs(mesh.volume / (24 * 18 * 5 + 1.5 * 12 * 9.5 - np.pi * 9 * 5) - 1) < 0.005
    assert errors_mm.mean() < 0.006
    assert np.percentile(errors_mm, 99) < 0.1


def test_a_rounded_edge_keeps_its_radius_although_its_points_are_the_least_certain():
    half_mm, radius_mm = np.array([6, 5, 3]), 2.2 * CELL_MM
    outside = np.random.default_rng(0).uniform(-1.1, 1.1, (30_000, 3)) * (half_mm + radius_mm)
    outside = outside[(np.abs(outside) > half_mm).any(1)]
    normals = unit(outside - outside.clip(-half_mm, half_mm))
    points_mm = outside.clip(-half_mm, half_mm) + radius_mm * normals
    weights = np.where(np.abs(normals).max(1) > 0.999, 1, 0.05)
    cloud = Cloud(*map(np.float32, (points_mm @ TURN.T, normals @ TURN.T, weights)))

    local = extract_solid(fuse(cloud, no_free_space, CELL_MM)).vertices_mm @ TURN
    errors_mm = np.linalg.norm(local - local.clip(-half_mm, half_mm), axis=1) - radius_mm
    assert np.percentile(np.abs(errors_mm), 99) < 0.08


def test_a_hole_in_a_ball_is_spanned_by_a_dome_and_stays_made_up():
    normals = np.float32(unit(np.random.default_rng(0).normal(size=(80_000, 3))))
    normals = normals[normals[:, 2] < 0.93]
    sunk = extract_solid(fuse(Cloud(12 * normals, normals, np.ones(len(normals), np.float32)), no_free_space, CELL_MM))
    solid = fair_holes(sunk)
    before_mm, after_mm = (np.abs(np.linalg.norm(each.vertices_mm, axis=1) - 12).max() for each in (sunk, solid))
    assert after_mm < min(0.15, before_mm / 2)
    assert np.array_equal(solid.vertices_mm[solid.measured], sunk.vertices_mm[sunk.measured])
    assert not solid.measured[np.argmax(solid.vertices_mm[:, 2])]
