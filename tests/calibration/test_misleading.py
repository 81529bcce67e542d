"""Recordings that could give a plausible wrong mesh, or a refusal that points the wrong way."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nelu3d import Scanner
from nelu3d.calibration.fit import fit_sweep
from nelu3d.core.board import Board
from nelu3d.core.board_print import cells
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.light_faults import blaming_the_light
from nelu3d.core.origin import ANOTHER_CAMERA
from nelu3d.core.progress import Progress
from nelu3d.drivers.virtual import sheet
from nelu3d.drivers.virtual.scenes import SPHERE_RADIUS_MM
from nelu3d.profiles.patterns import PatternSettings
from nelu3d.reconstruction.drift.following import measure_drift
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.pipeline import reconstruct
from tests.reconstruction.bench import Bench
from tests.scanner.benches import RIG, small_workspace
from tests.test_real_drivers import fit_sphere

FULL = Board(columns=12, rows=9, square_mm=20, marker_mm=15, border=0)


def changing(bench, change):
    capture = bench.capture
    bench.capture = lambda *frames: change(capture(*frames))
    return bench


def sphere_radius_mm(result):
    points_mm = result.mesh.vertices_mm.astype(float)
    for within_mm in (5, 1, 0.3):
        centre_mm, radius_mm = fit_sphere(points_mm)
        points_mm = points_mm[np.abs(np.linalg.norm(points_mm - centre_mm, axis=1) - radius_mm) < within_mm]
    return fit_sphere(points_mm)[1]


@pytest.mark.parametrize("first_id", [1, 12, 100])
def test_a_board_whose_markers_start_elsewhere_measures_true(first_id, tmp_path):
    bench = Bench(board=FULL.model_copy(update={"first_id": first_id}))
    sweep = bench.poses(tmp_path, 8)
    FULL.write(sweep / "board.json")
    assert sphere_radius_mm(reconstruct(bench.scan("sphere"), fit_sweep(sweep), "preview")) == pytest.approx(
        SPHERE_RADIUS_MM, abs=0.08
    )


@pytest.mark.parametrize("printed", ["from 12", "negative"])
def test_a_guided_calibration_reads_such_a_board_and_a_negative_one(printed, tmp_path, monkeypatch):
    described = {f"board__{key}": value for key, value in FULL.nominal_settings.items()}
    workspace = small_workspace(tmp_path, "lcd", virtual__stage=False, sweep__most_poses=8, sweep__poses=8, **described)
    with Scanner.open(RIG, workspace) as scanner:
        if printed == "negative":
            monkeypatch.setattr(sheet, "cells", lambda board: (*cells(board)[:2], ~cells(board)[2]))
            scanner.bench.board = FULL.model_copy(update={"marker_mm": 15.001})  # so that its traces are its own
        else:
            scanner.bench.board = FULL.model_copy(update={"first_id": 12})
        scanner.bench.configure(scanner.bench.settings)
        scanner.calibrate()
        scanner.bench.place("sphere")
        assert sphere_radius_mm(scanner.scan(method="preview")) == pytest.approx(SPHERE_RADIUS_MM, abs=0.15)


def with_dim_flash(share):
    return changing(Bench(), lambda c: replace(c, white=np.uint16(c.black + share * (np.float32(c.white) - c.black))))


def with_another_lamp():
    bench, other = Bench(), Bench(baseline_deg=180, baseline_mm=300)

    def relit(capture):
        other.rig._subject, other.rig.stage_mm = bench.rig._subject, bench.rig.stage_mm
        return replace(capture, white=other.rig.photograph(np.full_like(bench.patterns[0], 255), 1e6 / 60))

    return changing(bench, relit)


def test_a_true_flash_is_not_blamed_for_another_fault():
    capture = Bench().scan("pawn")
    shaded = np.linspace(0.25, 1, capture.white.shape[0])[:, None]  # as if the slowest waves were all dark there
    patterns = [
        np.uint16(capture.black + shaded * np.maximum(np.float32(each) - capture.black, 0)) for each in capture.patterns
    ]
    with pytest.raises(Refusal, match=r"^The size is wrong"), blaming_the_light([replace(capture, patterns=patterns)]):
        raise Refusal("The size is wrong.")


def with_flicker(rolling_s):
    bench = Bench(kind="lcd", flicker=1, room_light=0.4, brightness=0.6)
    expose = bench.rig.expose
    bench.rig.expose = lambda image, start_s, length_s: 2.4 * expose(image, 1.0071 * start_s, length_s / 4, rolling_s)
    return bench


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: with_dim_flash(0.5), r"dimmer than the patterns: it has about 5\d%"),
        (lambda: with_dim_flash(0.02), "dimmer than the patterns"),
        (with_another_lamp, "another lamp"),
        (lambda: with_flicker(0), "flicker with the mains"),
        (lambda: with_flicker(0.03), "flicker with the mains"),
    ],
)
def test_a_scan_names_a_wrong_flash_and_flicker(virtual_calibration, make, cause):
    with pytest.raises(Refusal, match=cause):
        reconstruct(make().scan("pawn"), virtual_calibration, "preview")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: with_dim_flash(0.002), "dimmer than the patterns"),
        (lambda: with_flicker(0), "flicker with the mains"),
        (lambda: with_flicker(0.03), "flicker with the mains"),
        (lambda: Bench(PatternSettings(stripes=40), brightness=2.2), "overexposed at stop 000"),
    ],
)
def test_a_fit_names_them_too_and_takes_no_clipped_pose(make, cause, tmp_path):
    with pytest.raises(Refusal, match=cause):
        fit_sweep(make().sweep(tmp_path))


def test_a_capture_names_flicker_while_it_is_taken(tmp_path):
    faults = {"virtual__flicker": 1, "virtual__room_light": 2, "virtual__brightness": 5}
    with Scanner.open(RIG, small_workspace(tmp_path, "lcd", **faults)) as scanner:
        assert "flicker with the mains" in scanner.photographer.take_steady(Progress())[1].cause


@pytest.mark.parametrize("scene", ["pawn", "tray", "shiny-sphere", "metal-corner"])
@pytest.mark.parametrize("rig", [{}, {"patterns": PatternSettings(family="gray", count=9), "room_light": 0.3}])
def test_sound_light_is_blamed_for_nothing(scene, rig):
    with pytest.raises(Refusal, match=r"^Something else"), blaming_the_light([Bench(**rig).scan(scene, 1, False)]):
        raise Refusal("Something else.")


def phase_shifts(width, height):
    cycles = np.arange(width) / np.repeat([52, 61], 3)[:, None] + np.arange(6)[:, None] / 3
    return [np.tile(np.uint8(128 + 127 * np.sin(2 * np.pi * row)), (height, 1)) for row in cycles]


def without_white_and_black(folder):
    for path in [*folder.rglob("white.png"), *folder.rglob("black.png")]:
        path.unlink()
    return folder


@pytest.mark.parametrize("patterns", [phase_shifts, PatternSettings(family="gray", count=9)], ids=["phases", "gray"])
def test_phase_shifts_and_gray_codes_need_no_white_or_black_frame(patterns, tmp_path):
    bench = Bench(patterns)
    calibration = fit_sweep(without_white_and_black(bench.sweep(tmp_path / "sweep")))
    bench.scan("sphere").write(tmp_path / "scan")
    scan = Capture.read(without_white_and_black(tmp_path / "scan"))
    coverage, error_mm, astray = bench.score(reconstruct(scan, calibration))
    assert (coverage > 0.9, error_mm < 0.1, astray < 0.01) == (True, True, True)


def test_three_unrelated_waves_do_need_one(tmp_path):
    with pytest.raises(Refusal, match="Otherwise add white"):
        fit_sweep(without_white_and_black(Bench(PatternSettings(stripes=40)).sweep(tmp_path)))


def test_a_white_frame_that_was_only_lost_is_not_derived(virtual_sweep, virtual_calibration, tmp_path):
    Bench().scan("sphere", with_empty=False).write(tmp_path / "scan")
    with pytest.raises(Refusal, match=r"The scan has no white\.png.*but the sweep has"):
        reconstruct(Capture.read(without_white_and_black(tmp_path / "scan")), virtual_calibration)
    (shutil.copytree(virtual_sweep, tmp_path / "sweep") / "003" / "white.png").unlink()
    assert "no white.png" in fit_sweep(tmp_path / "sweep").summary.stops_left_out["003"]


def test_a_picture_that_has_moved_as_a_whole_is_not_corrected_as_the_projectors_drift(tmp_path):
    bench = Bench(PatternSettings(), width=800, height=600)
    calibration, scan = fit_sweep(bench.sweep(tmp_path, 5)), bench.scan("pawn")
    for shift_px in (-5, 5):
        warp = np.float32([[1, 0, shift_px], [0, 1, 0]])
        frames = scan.white, scan.black, *scan.patterns
        white, black, *patterns = (cv2.warpAffine(f, warp, (800, 600), borderMode=cv2.BORDER_REPLICATE) for f in frames)
        panned = replace(scan, white=white, black=black, patterns=tuple(patterns))
        assert measure_drift(panned, scan.empty, calibration, 0.05).failed
    bench.rig.adjust(projector_bump_deg=0.2)
    assert measure_drift(bench.capture(), scan.empty, calibration, 0.05).verdict == "corrected"


def test_another_rig_of_the_same_model_is_told_by_its_sensors_grain(virtual_calibration, tmp_path):
    calibration = Calibration.load(virtual_calibration.save(tmp_path / "rig.nelu"))
    own, other = (Bench(seed=seed).scan("pawn", with_empty=False) for seed in (0, 2))
    assert [ANOTHER_CAMERA in reconstruct(s, calibration, "preview").report["warnings"] for s in (own, other)] == [0, 1]
    facts = {"rig": {"camera": "of one model, with no serial number", "pixel format": "Mono12"}}
    calibration = replace(calibration, summary=calibration.summary.model_copy(update=facts))
    with pytest.raises(Refusal, match="another camera"):
        reconstruct(replace(other, info=other.info.model_copy(update=facts)), calibration, "preview")
