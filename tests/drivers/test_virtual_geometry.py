"""Scans are scored against this geometry, so it is checked by means that share nothing with the renderer."""

from typing import get_args

import cv2
import numpy as np
import pytest

from nelu3d.core.board import Board
from nelu3d.core.board_print import charuco_layout
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.drivers.virtual.scenes import BALL_RADIUS_MM, BALL_SPACING_MM, MOVING, SPHERE_RADIUS_MM, STEP_MM, STILL
from nelu3d.drivers.virtual.shapes import BENCH
from nelu3d.profiles.virtual import SceneName, VirtualSettings
from tests.drivers.small_rig import flat, photo, small_rig


def surface_points(rig):
    return (rig.camera_model.rays * rig.truth().depth_mm[..., None]).astype(float)


def fit_sphere(points):
    solution = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1))[0]
    return solution[:3], np.sqrt(solution[3] + solution[:3] @ solution[:3])


def seen_corners(rig):
    """The saddle points that OpenCV finds, on the nominal board and in the image."""
    board, frame = rig.board, (photo(rig, flat(rig)) / 16).astype(np.uint8)
    pixels, ids = cv2.aruco.CharucoDetector(charuco_layout(board)).detectBoard(frame)[:2]
    return charuco_layout(board).getChessboardCorners()[ids.ravel()].astype(float), pixels.reshape(-1, 2)


@pytest.mark.parametrize(("view", "scale", "print_scale"), [(None, 1, 1), (1, 1, 1), (2, 0.1, 0.97)])
def test_board_corners_have_no_bias(view, scale, print_scale):
    board = Board(columns=10, rows=7, square_mm=22 * scale, marker_mm=12 * scale, border=0)
    rig = VirtualRig(VirtualSettings(width=640, height=480, noise=0, scale=scale, print_scale=print_scale), board)
    rig.camera.set_exposure(16667)
    rig.mount_board() if view is None else rig.hold_board(view)
    on_board_mm, pixels = seen_corners(rig)
    rotation, origin_mm = rig.board_pose()
    errors = pixels - rig.camera_model.project(print_scale * on_board_mm @ rotation.T + origin_mm)
    assert len(errors) > 45
    assert np.abs(errors.mean(0)).max() < 0.02
    assert errors.std() < 0.07


@pytest.mark.parametrize("size", [(320, 240), (480, 360), (640, 360), (640, 480)])
def test_the_recommended_board_can_be_read_at_both_ends(size):
    rig = small_rig(width=size[0], height=size[1], noise=1)
    rig.mount_board()
    board = rig.settings.board
    for position_mm in (rig.settings.near_mm, rig.settings.far_mm):
        rig.stage_mm = position_mm
        assert len(seen_corners(rig)[0]) > 0.7 * 2 * (board.columns + board.rows - 4)


@pytest.mark.parametrize(("baseline_deg", "kind"), [(0, "dlp"), (-90, "dlp"), (150, "lcd")])
def test_the_light_in_the_photographs_agrees_with_the_true_depth(baseline_deg, kind):
    rig = small_rig(kind=kind, scene="flat", baseline_deg=baseline_deg, projector_gamma=1, bits=12, indirect_light=0)
    truth, axis = rig.truth(), int(baseline_deg == -90)
    place = np.indices(flat(rig).shape)[1 - axis]
    shifts = np.arange(4) / 4
    waves = [np.rint(127.5 + 127 * np.cos(2 * np.pi * (place / 21 - shift))).astype(np.uint8) for shift in shifts]
    phasor = sum(photo(rig, wave) * np.exp(2j * np.pi * shift) for wave, shift in zip(waves, shifts, strict=True))
    inside = cv2.erode(truth.measurable.astype(np.uint8), np.ones((7, 7))) > 0
    error_px = np.angle(phasor[inside] * np.exp(-2j * np.pi * truth.projector_px[inside, axis] / 21)) * 21 / 2 / np.pi
    assert abs(error_px.mean()) < 0.005
    assert error_px.std() < 0.02


def test_the_projector_is_a_lens_that_stands_where_the_baseline_says():
    rig = small_rig(scene="bowl", baseline_deg=-90, baseline_mm=150, scale=3, projector_distortion=0)
    seen = rig.truth().measurable
    points, pixels = np.c_[surface_points(rig)[seen], np.ones(seen.sum())], rig.truth().projector_px[seen]
    rows = [np.c_[points * (1 - axis), points * axis, -points * pixels[:, axis, None]] for axis in (0, 1)]
    projection = np.linalg.svd(np.concatenate(rows), full_matrices=False)[2][-1].reshape(3, 4)
    np.testing.assert_allclose(np.linalg.solve(projection[:, :3], -projection[:, 3]), (0, -450, 0), atol=0.5)


@pytest.mark.parametrize("scale", [0.05, 1, 20])
def test_the_sphere_is_exact_at_any_scale(scale):
    rig = small_rig(scene="sphere", scale=scale)
    seen = np.isfinite(rig.truth().depth_mm)
    points = surface_points(rig)[seen]
    centre, _ = fit_sphere(points)
    radius_mm = SPHERE_RADIUS_MM * scale
    np.testing.assert_allclose(np.linalg.norm(points - centre, axis=1), radius_mm, atol=1e-3 * scale)
    np.testing.assert_allclose(rig.truth().normals[seen], (points - centre) / radius_mm, atol=2e-3)
    np.testing.assert_allclose(rig.camera_model.project(points), np.argwhere(seen)[:, ::-1], atol=1e-3)
    assert 0.7 < rig.truth().measurable.sum() / seen.sum() < 0.93


def test_the_gauges_have_their_stated_sizes():
    rig = small_rig(scene="ball-bar")
    points = surface_points(rig)[rig.truth().measurable]
    (left, radius_mm), (right, _) = (fit_sphere(points[side * points[:, 0] > 58]) for side in (-1, 1))
    assert (np.linalg.norm(left - right), radius_mm) == pytest.approx((BALL_SPACING_MM, BALL_RADIUS_MM), abs=2e-3)
    rig.place("steps")
    front = rig.truth().normals @ BENCH.rotation[:, 2] < -0.999999
    levels = np.unique(np.round(surface_points(rig)[front] @ BENCH.rotation[:, 2], 2))
    np.testing.assert_allclose(np.diff(levels), [STEP_MM] * 4, atol=0.011)


@pytest.mark.parametrize("scene", get_args(SceneName))
def test_every_scene_is_whole_and_mostly_measurable(scene):
    for time_s in (0.03, 0.08, 0.15, 0.24):
        body = STILL.get(scene) or MOVING[scene](time_s, 400)
        grid = np.array(np.meshgrid(*np.linspace(body.low, body.high, 30, dtype=np.float32).T))
        outside = body.distance(grid.reshape(3, -1)).reshape(30, 30, 30) > 0
        outside[1:-1, 1:-1, 1:-1] = True
        assert outside.all(), "its box cuts it"
    rig = small_rig(scene=scene)
    assert rig.truth().measurable.sum() > 0.7 * np.isfinite(rig.truth().depth_mm).sum() > 150


@pytest.mark.parametrize("reverse", [False, True])
def test_the_board_travels_as_far_as_the_stage_says(reverse):
    rig = small_rig(stage_reversed=reverse, scale=2, stage_pitch_deg=0.02, board_bow_mm=0.3)
    rig.mount_board()
    poses = []
    for position_mm in (rig.settings.near_mm, rig.settings.far_mm):
        rig.stage_mm = position_mm
        rotation, origin_mm = rig.board_pose()
        poses.append((rotation, origin_mm + rotation[:, :2] @ rig.board.size_mm / 2))
    (near_rotation, near), (rotation, far) = poses
    assert (np.linalg.norm(far - near), far[2] - near[2]) == pytest.approx((200, 200), abs=0.1)
    assert np.degrees((rotation @ near_rotation.T)[2, 1]) == pytest.approx(0.02, abs=1e-4)
    assert np.nanmin((surface_points(rig) - far) @ rotation[:, 2]) == pytest.approx(-0.6, abs=2e-3)


def test_the_empty_scene_differs_only_by_the_object_and_its_shadow():
    rig = small_rig(scene="bowl")
    with_bowl, bowl = photo(rig, flat(rig)), np.isfinite(rig.truth().depth_mm)
    rig.clear()
    empty = photo(rig, flat(rig))
    assert not np.isfinite(rig.truth().depth_mm).any()
    np.testing.assert_allclose(with_bowl[:, 120:], empty[:, 120:], atol=1)
    shadow = ~bowl & (with_bowl < 0.5 * empty)
    core = cv2.erode(shadow.astype(np.uint8), np.ones((9, 9))) > 0
    assert core.sum() > 300
    assert (with_bowl[core] < 0.05 * empty[core]).all(), "light leaks through the thin wall"
