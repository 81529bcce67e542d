"""Fitting sweeps of the virtual rig, and scanning with what was fitted."""

import shutil

import cv2
import numpy as np
import pytest

from nelu3d.calibration.field import plain
from nelu3d.calibration.fit import fit_sweep
from nelu3d.core.errors import Refusal
from nelu3d.profiles.patterns import PatternSettings
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.pipeline import reconstruct
from tests.reconstruction.bench import Bench

SMALL = {"width": 320, "height": 240}


def sphere_error_mm(bench, calibration):
    coverage, error_mm, _ = bench.score(reconstruct(bench.scan("sphere"), calibration, "preview"))
    assert coverage > 0.93
    return error_mm


def blotches(width, height):
    noise = np.random.default_rng(1).standard_normal((3, height, width))
    return [np.uint8(np.clip(128 + 2000 * cv2.GaussianBlur(plane, (0, 0), 8), 0, 255)) for plane in noise]


def test_the_fit_is_judged_on_stops_inside_the_sweep(virtual_calibration):
    summary = virtual_calibration.summary
    assert 0 < summary.repeatability_mm < 0.02
    assert all(560 < stop.depth_mm < 640 for stop in summary.checked_stops)
    assert (summary.stops, summary.stops_left_out, summary.scale_verified) == (7, {}, True)


@pytest.mark.parametrize(
    "rig",
    [
        {"patterns": PatternSettings(family="mixed", angle_deg=-50), "baseline_deg": -50, "stage_reversed": True},
        {"patterns": blotches, "scale": 0.05},
        {"patterns": PatternSettings(family="random", count=1), "scale": 8},
        {"patterns": PatternSettings(family="gray", count=9), "kind": "lcd"},
        {"colour": True},
    ],
    ids=["slanted baseline", "tiny, varying both ways", "huge, one pattern", "gray code on an lcd", "colour"],
)
def test_other_rigs_and_patterns_need_no_setting(rig, tmp_path):
    bench = Bench(**SMALL, **rig)
    assert sphere_error_mm(bench, fit_sweep(bench.sweep(tmp_path, 6))) < 0.15


def test_patterns_that_repeat_within_the_volume_give_no_mesh(tmp_path):
    def phases(width, height):
        wave = 128 + 127 * np.sin(2 * np.pi * (np.arange(width) / 50 + np.arange(3)[:, None] / 3))
        return [np.tile(np.uint8(row), (height, 1)) for row in wave]

    bench = Bench(phases, **SMALL)
    with pytest.raises(Refusal, match="repeat"):
        reconstruct(bench.scan("sphere"), fit_sweep(bench.sweep(tmp_path)), "preview")


def test_a_bowed_board_a_pitching_stage_and_a_drifting_lamp_are_corrected(tmp_path):
    size = {"width": 480, "height": 360}
    bench, clean = Bench(**size, board_bow_mm=0.3, stage_pitch_deg=0.02, lamp_drift=0.03), Bench(**size)
    calibration, reference = (
        fit_sweep(bench.sweep(tmp_path / "faulty", 8)),
        fit_sweep(clean.sweep(tmp_path / "clean", 8)),
    )
    assert calibration.summary.board_bow_mm == pytest.approx(0.3, abs=0.08)
    assert calibration.summary.lamp_variation > reference.summary.lamp_variation
    error_mm = bench.score(reconstruct(bench.scan("pawn"), calibration))[1]
    assert error_mm < 1.5 * clean.score(reconstruct(clean.scan("pawn"), reference))[1]


@pytest.mark.parametrize(
    ("stale", "source"), [("003/pattern_01", "003/pattern_00"), ("002/pattern_00", "001/pattern_00")]
)
def test_a_stop_with_a_stale_frame_is_left_out(virtual_sweep, tmp_path, stale, source):
    sweep = shutil.copytree(virtual_sweep, tmp_path / "sweep")
    shutil.copyfile(sweep / f"{source}.png", sweep / f"{stale}.png")
    calibration = fit_sweep(sweep)
    folder, pattern = stale.split("/")
    assert list(calibration.summary.stops_left_out) == [folder]
    assert pattern in calibration.summary.stops_left_out[folder]
    assert sphere_error_mm(Bench(), calibration) < 0.08


def test_a_stop_with_a_pattern_missing_is_named(virtual_sweep, tmp_path):
    sweep = shutil.copytree(virtual_sweep, tmp_path / "sweep")
    (sweep / "005/pattern_02.png").unlink()
    with pytest.raises(Refusal, match="Stop 005 has 2 mono patterns"):
        fit_sweep(sweep)


def test_a_sweep_whose_black_frames_are_lit_is_refused_for_that(virtual_sweep, tmp_path):
    sweep = shutil.copytree(virtual_sweep, tmp_path / "sweep")
    for white in sweep.glob("*/white.png"):
        shutil.copyfile(white, white.with_stem("black"))
    with pytest.raises(Refusal, match="no brighter than black"):
        fit_sweep(sweep)


def test_a_projector_that_wobbles_between_stops_is_refused(tmp_path):
    bench, random = Bench(**SMALL), np.random.default_rng(0)
    sweep = bench.sweep(tmp_path, 7, lambda stop: bench.rig.adjust(projector_bump_deg=random.normal(0, 0.4)))
    with pytest.raises(Refusal, match=r"projector .*moved"):
        fit_sweep(sweep)


def test_plain_coordinates_work_on_a_dense_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "_STEPS", 400)
    bench = Bench(**SMALL)
    fitted = fit_sweep(bench.sweep(tmp_path / "sweep", 24), coordinates="plain")
    calibration = Calibration.load(fitted.save(tmp_path / "rig.nelu"))
    assert calibration.summary.coordinates == "plain"
    assert sphere_error_mm(bench, calibration) < 0.5


def test_light_from_two_lenses_is_not_taken_for_a_bump_and_gets_plain_coordinates(tmp_path, monkeypatch):
    bench, other = Bench(**SMALL), Bench(**SMALL, baseline_mm=100, baseline_deg=180).rig
    world, own = bench.rig, bench.rig.photograph

    def photograph(image, *exposure):
        other.stage_mm = world.stage_mm
        return (own if image is bench.patterns[1] or image.min() == image.max() else other.photograph)(image, *exposure)

    other.mount_board()
    monkeypatch.setattr(world, "photograph", photograph)
    monkeypatch.setattr("nelu3d.calibration.fit._fit_plain_field", lambda *_: "plain")
    assert fit_sweep(bench.sweep(tmp_path, 24)) == "plain"


def test_a_small_bump_in_mid_sweep_is_refused(tmp_path):
    bench = Bench(**SMALL)
    sweep = bench.sweep(tmp_path, 7, lambda stop: bench.rig.adjust(projector_bump_deg=0.03 * (stop > 3)))
    with pytest.raises(Refusal, match=r"projector .*moved"):
        fit_sweep(sweep)
