import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nelu3d.calibration.poses.tracking import track_sweep
from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Cancelled, Refusal
from nelu3d.core.images import read_image, write_png
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, Sweep
from tests.calibration.board_photos import BOARD, CAMERA, Bench, tilted_views

TRAVELS_MM = np.linspace(0, 120, 7)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Sweep.open(Bench().sweep(tmp_path_factory.mktemp("sweep"), TRAVELS_MM))


@pytest.fixture
def copy(clean, tmp_path):
    return shutil.copytree(clean.folder, tmp_path / "sweep")


def track(sweep):
    return track_sweep(sweep if isinstance(sweep, Sweep) else Sweep.open(sweep), Progress())


def positioned(sweep, positions):
    return replace(sweep, stops=[Stop(s.folder, p) for s, p in zip(sweep.stops, positions, strict=True)])


def error_mm(tracked, bench=None, travels_mm=TRAVELS_MM):
    """The furthest that a corner of the white middle lies from its true place, at any stop."""
    bench, bundle = bench or Bench(), tracked.fit.bundle
    shares = np.array([[0.2, 0.2], [0.8, 0.2], [0.2, 0.8], [0.8, 0.8]])
    errors_mm = []
    for index, stop in enumerate(tracked.stops):
        true = bench.points_mm(shares * bench.board.size_mm, travels_mm[int(stop.folder.name)])
        found = bundle.intersect(index, np.zeros(3), bundle_rays(bundle, bench.camera.project(true)))[0]
        errors_mm.append(np.abs(found - true).max())
    return max(errors_mm)


def bundle_rays(bundle, pixels):
    return np.c_[bundle.camera.undistort(pixels), np.ones(len(pixels))]


def test_planes_are_right_to_micrometres(clean):
    tracked = track(clean)
    assert error_mm(tracked) < 0.012
    assert tracked.scale_verified
    assert (tracked.left_out, tracked.board, tracked.fit.bundle.bow_mm) == ({}, BOARD, 0)


def test_markers_alone_suffice_but_do_not_verify_the_scale(clean):
    tracked = track(positioned(clean, [None] * 7))
    assert error_mm(tracked) < 0.015
    assert not tracked.scale_verified


def test_a_stage_may_count_down_or_start_far_away(clean):
    assert error_mm(track(positioned(clean, -50 - TRAVELS_MM))) < 0.012
    tracked = track(replace(clean, stops=clean.stops[::-1]))
    assert error_mm(tracked) < 0.012


def test_a_stage_moved_by_hand_does_not_spoil_the_planes(clean):
    tracked = track(positioned(clean, TRAVELS_MM + np.array([0.1, -0.15, 0.05, 0.2, -0.1, 0.12, -0.08])))
    assert error_mm(tracked) < 0.015
    assert not tracked.left_out


def test_a_stop_without_a_position_is_still_used(clean):
    tracked = track(positioned(clean, [*TRAVELS_MM[:-1], None]))
    assert len(tracked.stops) == 7
    assert error_mm(tracked) < 0.015


@pytest.mark.parametrize(
    ("settings", "tolerance_mm"),
    [
        ({"degrees": (0, 0, 180), "axis": (0, 0, 1)}, 0.04),
        ({"centre_mm": (50, 30, 400)}, 0.04),
        ({"print_scale": (0.997, 0.997)}, 0.05),
        ({"print_scale": (1.0, 0.998)}, 0.08),
        ({"bow_mm": (0.2, 0.05, -0.1)}, 0.06),
        ({"board": BOARD.model_copy(update={"border": 0, "legacy": True})}, 0.012),
    ],
)
def test_other_mounts_and_imperfect_boards(settings, tolerance_mm, tmp_path):
    bench = Bench(**settings)
    tracked = track(bench.sweep(tmp_path, TRAVELS_MM))
    assert len(tracked.stops) == 7
    assert error_mm(tracked, bench) < tolerance_mm
    assert tracked.fit.bundle.bow_mm == pytest.approx(0.31 if any(bench.bow_mm) else 0, abs=0.05)


@pytest.mark.parametrize("scale", [0.05, 8])
def test_no_length_is_tied_to_one_size_of_rig(clean, scale):
    board = BOARD.model_copy(update={"square_mm": 15 * scale, "marker_mm": 10.5 * scale})
    tracked = track(replace(positioned(clean, TRAVELS_MM * scale), board=board))
    travel_mm = tracked.fit.problem.stage.travel_mm(tracked.fit.bundle)
    assert (travel_mm - travel_mm[0]) / scale == pytest.approx(TRAVELS_MM, abs=0.012)


def test_a_print_at_97_percent_is_refused_until_it_is_measured(clean):
    nominal = BOARD.model_copy(update={"square_mm": 15 / 0.97, "marker_mm": 10.5 / 0.97})
    with pytest.raises(Refusal, match=r"reported 120.0 mm of travel, but the board moved 123.7 mm.\n.*at 97%"):
        track(replace(clean, board=nominal))
    measured = nominal.model_copy(update={"measured_width_mm": 180, "measured_height_mm": 150})
    assert error_mm(track(replace(clean, board=measured))) < 0.012


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (TRAVELS_MM / 25.4, "inches"),
        (TRAVELS_MM / 10, "centimetres"),
        (TRAVELS_MM * 1000, "micrometres"),
        (TRAVELS_MM * 80, "another unit"),
        (TRAVELS_MM * 0, "do not follow"),
        (TRAVELS_MM[[3, 0, 6, 1, 5, 2, 4]], "do not follow"),
    ],
)
def test_positions_that_are_not_millimetres_of_travel_are_refused(clean, positions, message):
    with pytest.raises(Refusal, match=message):
        track(positioned(clean, positions))


def test_a_stage_that_did_not_move_is_refused(copy):
    for index in range(1, 7):
        shutil.copyfile(copy / "000/white.png", copy / f"{index:03d}/white.png")
    with pytest.raises(Refusal, match=r"moved only 0\.0 mm.*stage"):
        track(copy)


def test_wrong_files_are_refused_by_name(clean):
    with pytest.raises(Refusal, match="set columns to 12, rows to 10"):
        track(replace(clean, board=BOARD.model_copy(update={"columns": 10, "rows": 12})))
    with pytest.raises(Refusal, match=r"1120 x 880 pixels.*560 x 440"):
        track(replace(clean, camera=replace(CAMERA, width=1120, height=880)))
    with pytest.raises(Refusal, match="white middle"):
        track(replace(clean, board=BOARD.model_copy(update={"rows": 11})))
    with pytest.raises(Refusal, match="at least 4"):
        track(replace(clean, stops=clean.stops[:2]))


def covered(image):
    image[:, 300:] = 900
    return image


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda image: cv2.GaussianBlur(image, (0, 0), 30), "not found"),
        (lambda image: cv2.blur(image, (6, 1)), "blurred"),
        (covered, "blocked"),
        (lambda image: np.roll(image, 3, 0), "bumped"),
        (lambda image: image[::2, ::2], "another size"),
        (lambda image: Bench().photo(61.05), "disagree by 1.0"),
        (lambda image: Bench().photo(39.5), "disagree by 20."),
    ],
)
def test_a_spoilt_stop_is_left_out_with_its_reason(copy, spoil, reason):
    write_png(copy / "003/white.png", spoil(read_image(copy / "003/white.png")))
    tracked = track(copy)
    assert list(tracked.left_out) == ["003"]
    assert reason in tracked.left_out["003"]
    assert error_mm(tracked) < 0.015


def test_damaged_and_repeated_stops_are_left_out(copy):
    (copy / "001/white.png").write_bytes(b"\x89PNG")
    shutil.copytree(copy / "004", copy / "004 - Copy")
    left_out = track(copy).left_out
    assert "white.png is cut short" in left_out["001"]
    assert left_out["004 - Copy"] == "the board had not moved from stop 004"


def test_tracking_can_be_cancelled(clean):
    progress = Progress(lambda step: progress.cancel())
    with pytest.raises(Cancelled):
        track_sweep(clean, progress)


def test_a_tilted_board_and_a_stage_give_the_lens_but_use_up_a_witness(clean):
    tracked = track(replace(clean, camera=None))
    assert tracked.fit.bundle.camera.focal_px == pytest.approx(1000, rel=0.001)
    assert tracked.fit.bundle.camera.matrix[:2, 2] == pytest.approx(CAMERA.matrix[:2, 2], abs=2)
    assert not tracked.scale_verified


def test_a_sweep_that_cannot_give_the_lens_asks_for_views(tmp_path):
    square_on = Bench(camera=CameraModel(560, 440, CAMERA.matrix, np.zeros(5)), degrees=(0.3, 0.2, 2))
    sweep = replace(Sweep.open(square_on.sweep(tmp_path, TRAVELS_MM)), camera=None)
    for attempt in (sweep, positioned(sweep, [None] * 7)):
        with pytest.raises(Refusal, match="tilted"):
            track(attempt)


def test_views_give_the_lens_and_leave_the_stage_a_witness(copy):
    (copy / "camera.json").unlink()
    (copy / "Views").mkdir()
    for index, photo in enumerate(tilted_views()):
        write_png(copy / f"Views/{index}.png", photo)
    tracked = track(copy)
    assert tracked.fit.bundle.camera.matrix == pytest.approx(CAMERA.matrix, abs=0.5)
    assert tracked.scale_verified
