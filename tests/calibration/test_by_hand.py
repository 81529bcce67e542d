"""Fitting poses that were propped by hand, with no stage and no intrinsics."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from nelu3d.calibration.field import training
from nelu3d.calibration.fit import fit_sweep
from nelu3d.calibration.settings import FitSettings
from nelu3d.core.board import Board
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.drivers.virtual.sensor import tone_curve
from nelu3d.metrology.artefacts.fits import fit_sphere
from nelu3d.profiles.patterns import PatternSettings
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.scanner.patterns import make_patterns
from tests.reconstruction.bench import Bench

CHESSBOARD = Board(type="chessboard", columns=11, rows=8, square_mm=18)


def assert_measures_the_sphere(bench, calibration, diameter_within_mm=0.1, form_mm=0.08):
    result = reconstruct(bench.scan("sphere"), calibration, "preview")
    measurable = VirtualRig(bench.rig.settings.model_copy(update={"scene": "sphere"})).truth().measurable
    measured = np.isfinite(result.depth_mm) & measurable
    assert measured.sum() > 0.93 * measurable.sum()
    points_mm = (calibration.camera.rays * result.depth_mm[..., None])[measured]
    sphere = fit_sphere(points_mm)
    assert sphere.diameter_mm == pytest.approx(80, abs=diameter_within_mm)
    assert np.abs(np.linalg.norm(points_mm - sphere.centre_mm, axis=1) - sphere.diameter_mm / 2).mean() < form_mm


@pytest.fixture(scope="module")
def bench():
    return Bench(board=CHESSBOARD)


@pytest.fixture(scope="module")
def sweep(bench, tmp_path_factory):
    return bench.poses(tmp_path_factory.mktemp("poses"), 6)


@pytest.fixture(scope="module")
def calibration(sweep):
    return fit_sweep(sweep)


def test_a_chessboard_gives_the_lens_the_light_and_true_lengths(bench, calibration):
    assert calibration.camera.focal_px == pytest.approx(bench.rig.camera_model.focal_px, rel=0.002)
    assert (calibration.summary.stops, calibration.summary.camera_gamma) == (6, 1)
    source_mm = calibration.light_rays.projector_mm
    assert source_mm[:2] == pytest.approx([200, 0], abs=30)  # stripes alone would leave y free
    assert_measures_the_sphere(bench, calibration)


@pytest.mark.parametrize(
    "board",
    [
        Board(columns=10, rows=8, square_mm=20, marker_mm=14, border=0),
        Board(type="circles", columns=9, rows=7, square_mm=20),
    ],
    ids=["charuco all over", "circles"],
)
def test_four_poses_of_other_boards_suffice(board, tmp_path):
    bench = Bench(board=board)
    assert_measures_the_sphere(bench, fit_sweep(bench.poses(tmp_path, 4)), 0.2)


def test_the_stripes_mlp_fills_what_dark_squares_and_uneven_poses_leave(sweep, calibration, monkeypatch):
    monkeypatch.setattr(training, "_striped_channels", lambda *_: ((), ()))
    grid_alone = fit_sweep(sweep)
    assert calibration.known.mean() > grid_alone.known.mean() + 0.1
    assert calibration.summary.repeatability_mm < 0.8 * grid_alone.summary.repeatability_mm


def test_stripes_that_run_both_ways_are_each_followed(tmp_path):
    def crossed(width, height):
        upright, level = (
            make_patterns(PatternSettings(family="waves", angle_deg=a), width, height).images for a in (0, 90)
        )
        return [*upright, *level]

    bench = Bench(crossed, CHESSBOARD)
    calibration = fit_sweep(bench.poses(tmp_path, 4))
    assert sorted(family.channels.tolist() for family in calibration.field.families) == [[0, 1, 2], [3, 4, 5]]
    assert_measures_the_sphere(bench, calibration, 0.2)


def test_a_webcams_tone_curve_is_found_and_kept(tmp_path):
    bench = Bench(board=CHESSBOARD, kind="lcd", webcam=True)
    fitted = fit_sweep(bench.poses(tmp_path / "poses", 8))
    calibration = Calibration.load(fitted.save(tmp_path / "rig.nelu"))
    assert np.array_equal(calibration.table.values, fitted.table.values)
    light, curve = np.array([0.1, 0.2, 0.4]), calibration.response.curve
    found = np.interp(tone_curve(light, bench.rig.settings.tone_contrast), np.linspace(0, 1, len(curve)), curve)
    assert found / found[-1] == pytest.approx(light / light[-1], rel=0.2)
    assert calibration.response.noise_gain > 2
    assert_measures_the_sphere(bench, calibration, 0.4, 0.25)


def test_a_hand_over_the_board_is_ignored(bench, sweep, calibration, tmp_path):
    copy = shutil.copytree(sweep, tmp_path / "poses")
    capture = Capture.read(copy / "001")
    for pattern in capture.patterns:  # nearer than the paper, a finger catches other light
        pattern[130:170, 170:230] = pattern[130:170, 161:221].copy()
    capture.write(copy / "001", force=True)
    spoilt = fit_sweep(copy)
    assert spoilt.summary.stops == 6
    assert_measures_the_sphere(bench, spoilt)


def test_a_side_that_the_board_seldom_reached_is_named(tmp_path):
    bench = Bench(board=Board(type="chessboard", columns=8, rows=7, square_mm=16))
    places = [(0.35, 0.5)] * 5 + [(0.68, 0.5)]
    (sentence,) = fit_sweep(bench.poses(tmp_path, 6, places=places)).summary.thin
    assert "right side" in sentence


@pytest.mark.parametrize(("first_bumped", "degrees"), [(3, 0.02), (6, 0.02), (4, 0.1), (5, 1)])
def test_a_bump_during_a_sweep_is_refused(first_bumped, degrees, tmp_path):
    bench = Bench()
    sweep = bench.sweep(tmp_path, 7, lambda stop: bench.rig.adjust(projector_bump_deg=degrees * (stop >= first_bumped)))
    with pytest.raises(Refusal, match=r"projector .*moved"):
        fit_sweep(sweep)


def test_distortion_left_at_zero_is_corrected_and_not_taken_for_bow(virtual_sweep, tmp_path):
    sweep, bench = shutil.copytree(virtual_sweep, tmp_path / "sweep"), Bench()
    camera = replace(bench.rig.camera_model, distortion=np.zeros(5))
    (sweep / "camera.json").write_text(json.dumps(camera.to_json()))
    calibration = fit_sweep(sweep)
    assert calibration.summary.board_bow_mm < 0.1
    assert bench.score(reconstruct(bench.scan("sphere"), calibration, "preview"))[1] < 0.15


def test_patterns_that_are_read_a_few_at_a_time_give_the_same_field(tmp_path, monkeypatch):
    sweep = Bench(PatternSettings(family="mixed", count=8), CHESSBOARD).poses(tmp_path, 4)
    at_once = fit_sweep(sweep)
    monkeypatch.setattr("nelu3d.calibration.light.stop_light._GROUP_VALUES", 1)
    np.testing.assert_allclose(fit_sweep(sweep).table.values, at_once.table.values, atol=2e-3)


def test_an_unsure_lens_is_refused_before_the_field_is_trained(sweep):
    tasks = []
    with pytest.raises(Refusal, match="cannot determine the lens"):
        fit_sweep(
            sweep, Progress(lambda step: tasks.append(step.task)), settings=FitSettings(worst_length_uncertainty=1e-7)
        )
    assert tasks[-1] == "Finding the light"
