"""The surface that is shown while a part is being placed."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from nelu3d import Scanner
from nelu3d.drivers.virtual.scenes import MOVING, STILL, move_body
from nelu3d.drivers.virtual.shapes import Pose, column
from nelu3d.reconstruction.sequence.live_marks import Mark
from nelu3d.ui.presenters.viewfinder import check_range
from tests.scanner.benches import RIG, calibrated_workspace

NAMES = (f"part {number}" for number in count())


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    with Scanner.open(RIG, calibrated_workspace(tmp_path_factory)) as scanner:
        yield scanner


def shifted(scene, x=0, z=0):
    return move_body(STILL[scene], Pose(np.eye(3), column(x, 0, z)))


def look_at(scanner, monkeypatch, body, watch=None):
    name = next(NAMES)  # a bench traces each name once
    monkeypatch.setitem(STILL, name, body)
    scanner.bench.place(name)
    return (watch or scanner.watch_surface()).look()


def errors_mm(depth_mm, truth):
    """After the one offset that a calibration without given intrinsics leaves."""
    errors = (depth_mm - truth.depth_mm[: len(depth_mm), : depth_mm.shape[1]])[np.isfinite(depth_mm)]
    return np.nan_to_num(np.abs(errors - np.nanmedian(errors)), nan=np.inf)


@pytest.mark.parametrize("scene", ["pawn", "bowl"])
def test_it_shows_most_of_a_part_within_three_times_a_scans_error(scanner, monkeypatch, scene):
    scan = look_at(scanner, monkeypatch, STILL[scene])
    truth, still = scanner.bench.truth(), scanner.scan(quick=True)
    live, full = errors_mm(scan.surface.depth_mm, truth), errors_mm(still.depth_mm, truth)
    assert len(live) > 0.7 * len(full)
    assert np.minimum(live, 2).mean() < 3 * np.minimum(full, 2).mean()
    assert np.mean(live > 2) < 0.005
    assert check_range(scan).ok
    assert scan.surface.share(Mark.too_dark) < 0.003  # its shadow on the wall is no fault


def test_a_part_at_rest_costs_one_steady_pattern_and_a_moved_one_leaves_nothing_behind(scanner, monkeypatch):
    watch = scanner.watch_surface()
    first, frames = look_at(scanner, monkeypatch, STILL["sphere"], watch), len(scanner.bench.camera.frame_times_s)
    assert watch.look() is first
    assert len(scanner.bench.camera.frame_times_s) <= frames + 1
    for move in ({"z": 2}, {"x": 25, "z": -10}):
        depth_mm = look_at(scanner, monkeypatch, shifted("sphere", **move), watch).surface.depth_mm
        truth = scanner.bench.truth()
        assert np.isfinite(depth_mm).sum() > 0.7 * truth.measurable.sum()
        assert np.mean(errors_mm(depth_mm, truth) > 2) < 0.005
        assert abs(np.nanmedian(depth_mm - first.surface.depth_mm)) > 1


@pytest.mark.parametrize("speed_mm_s", [10, 40])
def test_a_moving_part_gives_holes_and_no_ghosts(scanner, monkeypatch, speed_mm_s):
    watch = scanner.watch_surface()
    still = look_at(scanner, monkeypatch, STILL["pawn"], watch)

    def sliding(time_s, _):
        return shifted("pawn", *[speed_mm_s * time_s] * 2)

    monkeypatch.setitem(MOVING, "moving-pawn", sliding)
    scanner.bench.place("moving-pawn")
    _, scan = watch.look(), watch.look()  # at first it has not moved yet
    assert not scan.still
    assert check_range(scan) is None
    assert scan.surface.share(Mark.moving) > 0.5 * still.surface.share(Mark.surface)
    assert scan.surface.share(Mark.surface) < 0.05 * still.surface.share(Mark.surface)


@pytest.mark.parametrize(("z", "mark", "words"), [(-45, Mark.too_near, "Too near"), (90, Mark.too_far, "Too far")])
def test_what_is_outside_the_volume_is_amber_and_said(scanner, monkeypatch, z, mark, words):
    scan = look_at(scanner, monkeypatch, shifted("sphere", z=z))
    assert check_range(scan).text.startswith(words)
    assert scan.surface.share(mark) > 0.005
    red, green, blue = np.moveaxis(scan.picture().astype(int), 2, 0)
    assert np.mean((red > green + 20) & (green > blue + 60)) > 0.005


def test_a_part_that_is_too_dark_is_marked_and_an_empty_bench_is_not(scanner, monkeypatch):
    body = STILL["sphere"]
    scan = look_at(scanner, monkeypatch, replace(body, finish=replace(body.finish, albedo=0.0, gloss=0.0)))
    assert scan.surface.share(Mark.too_dark) > 0.03
    assert check_range(scan).text == "No depth is found"
    scanner.bench.clear()
    assert check_range(scanner.watch_surface().look()) is None
