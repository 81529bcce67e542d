"""The shared geometry, against known answers and against SciPy and trimesh."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from nelu3d.geometry.graph import Graph
from nelu3d.geometry.icp import outer_sums, point_to_plane_jacobian, solve_twist
from nelu3d.geometry.mesh import cut_mesh, find_edges, is_closed, triangle_areas, vertex_normals, weld
from nelu3d.geometry.minimum_zone import minimum_zone
from nelu3d.geometry.point_pairs import PairTable
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import OrientedPoints, adjoint, screw, separation_mm, to_twist, transform_points
from nelu3d.geometry.robust import fit_robustly, mad_sigma
from nelu3d.geometry.vectors import length, unit

CENTRE = np.array([10.0, -20.0, 500.0])
TWIST = np.array([0.3, -0.5, 0.8, 4.0, 2.0, -7.0])
BOX = trimesh.creation.box((2, 4, 6))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def cloud(random):
    return OrientedPoints(CENTRE + random.uniform(-50, 50, (80, 3)), unit(random.normal(size=(80, 3))))


def test_a_screw_turns_about_its_centre():
    turn = screw(TWIST * [1, 1, 1, 0, 0, 0], CENTRE)
    np.testing.assert_allclose(turn[:3, :3], Rotation.from_rotvec(TWIST[:3]).as_matrix(), atol=1e-9)
    np.testing.assert_allclose(transform_points(CENTRE, turn), CENTRE)


def test_a_small_screw_gives_its_twist_back():
    np.testing.assert_allclose(to_twist(screw(1e-4 * TWIST, CENTRE), CENTRE), 1e-4 * TWIST, rtol=1e-3)


def test_the_adjoint_carries_a_twist_into_another_frame():
    frame, twist = screw(TWIST, CENTRE), TWIST[::-1] / 10
    expected = frame @ screw(twist, CENTRE) @ np.linalg.inv(frame)
    np.testing.assert_allclose(screw(adjoint(frame, CENTRE) @ twist, CENTRE), expected, atol=1e-6)


def test_icp_steps_undo_a_motion(cloud):
    moved = cloud.moved(screw(TWIST / 10, CENTRE))
    for _ in range(4):
        gaps = np.sum((moved.points - cloud.points) * cloud.normals, axis=1)
        rows = np.c_[point_to_plane_jacobian(moved.points, cloud.normals, CENTRE), gaps]
        moved = moved.moved(screw(solve_twist(outer_sums(rows, np.ones(len(rows))), 50, 0), CENTRE))
    np.testing.assert_allclose(moved.points, cloud.points, atol=1e-6)


def test_point_pairs_find_a_large_motion(cloud):
    model_from_scan = screw(2 * TWIST, CENTRE)
    scan = cloud.moved(np.linalg.inv(model_from_scan))
    poses, votes = PairTable(cloud, 5).guess_poses(scan, anchors=5, per_anchor=1, max_matches=50)
    # A guess is right to within half a bin of 12 degrees, over a reach of under 100 mm.
    assert separation_mm(poses[votes.argmax()], model_from_scan, scan.points) < 10


@pytest.mark.parametrize(("form", "radius"), [("plane", 0), ("cylinder", 30), ("sphere", 30)])
def test_a_shape_is_fitted_to_a_noisy_patch(form, radius, random):
    true = Shape(form, CENTRE, unit(np.array([1.0, 2, 2])), radius)
    points = true.feet(CENTRE + np.array([20, -10, 0]) + random.uniform(-20, 20, (2000, 3)))
    noisy = OrientedPoints(points + random.normal(0, 0.02, points.shape), true.normals(points))
    fitted = Shape.guess(form, noisy).fitted(noisy.points)
    assert fitted.radius == pytest.approx(radius, abs=0.01)
    assert np.abs(fitted.heights(points)).max() < 0.01


def test_outliers_move_neither_a_robust_line_nor_its_sigma(random):
    x, wrong = np.linspace(-1, 1, 500), np.arange(500) % 10 == 0
    errors = random.normal(0, 0.01, 500) + 3 * wrong
    fit = fit_robustly(np.c_[np.ones(500), x], 1 + 2 * x + errors, np.full(500, 0.01), np.full(2, 10.0), 1.0)
    assert fit.solution == pytest.approx([1, 2], abs=0.003)
    assert not fit.inliers[wrong].any()
    assert mad_sigma(errors) == pytest.approx(0.01, rel=0.25)


def test_loose_triangles_weld_into_a_closed_box():
    corners, loose = np.reshape(BOX.triangles, (-1, 3)), np.arange(36).reshape(-1, 3)
    kept, triangles = weld(corners, loose)
    assert len(kept) == 8
    assert is_closed(triangles)
    assert not is_closed(triangles[1:])
    assert np.count_nonzero(find_edges(triangles[1:])[2] < 0) == 3
    assert triangle_areas(corners[kept], triangles).sum() == pytest.approx(BOX.area)


def test_a_section_goes_round_a_box():
    lines = cut_mesh(np.array(BOX.vertices), np.array(BOX.faces), 2, 1.0)
    np.testing.assert_allclose(lines[..., 2], 1)
    assert length(lines[:, 1] - lines[:, 0]).sum() == pytest.approx(12)


def test_the_normals_of_a_ball_point_outwards():
    ball = trimesh.creation.icosphere()
    np.testing.assert_allclose(vertex_normals(np.array(ball.vertices), np.array(ball.faces)), ball.vertices, atol=0.02)


def test_a_graph_finds_its_pieces_and_removes_a_spike():
    chain, nodes = Graph(np.arange(6), np.arange(1, 7), 7), np.arange(7)
    assert chain.sizes(nodes != 2).tolist() == [2, 2, 0, 4, 4, 4, 4]
    assert nodes[chain.around(nodes == 0, rings=2)].tolist() == [0, 1, 2]
    assert not chain.median(9.0 * (nodes == 3), nodes).any()


def test_the_minimum_zone_is_narrower_than_least_squares_makes_it():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 20_000))
    heights, tilts = np.maximum(x - 0.6, 0) + 0.3 * y, np.column_stack([x, y])
    left = heights - tilts @ np.linalg.lstsq(tilts, heights)[0]
    assert minimum_zone(heights, heights, tilts) == pytest.approx(0.32, abs=1e-3)  # under the chord, at the bend
    assert np.ptp(left) > 0.34
    assert minimum_zone(heights - 1, heights + 1, tilts) == 0
    assert minimum_zone(heights, heights, tilts[:, :0], centred=True) == pytest.approx(2 * heights.max())


@pytest.mark.parametrize("form", ["cone", "slot", "cylinder"])
@pytest.mark.parametrize("hollow", [False, True])
def test_a_shape_is_fitted_from_a_start_that_is_wrong_in_every_way(form, hollow):
    true = Shape(form, np.array([3.0, -2, 9]), np.array([0.6, 0, 0.8]), 8, hollow, 0.3 * (form == "cone"))
    points = true.feet(true.centre + np.random.default_rng(0).normal(0, 4, (300, 3)))
    start = true.stepped(np.array([0.5, 0.1, -0.03, 0.02, 0.03, -0.04])[: true.jacobian(points).shape[1]])
    assert np.abs(start.fitted(points).heights(points)).max() < 1e-6 < np.abs(start.heights(points)).mean()
