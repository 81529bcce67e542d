"""Taking a whole object's views. All but the last tests leave the solving out, since only the taking is at stake."""

import threading
from contextlib import closing

import numpy as np
import pytest
import trimesh

from nelu3d import Cancelled, DeviceError, OperatorAction, Progress, Refusal, Scanner
from nelu3d.core.views import read_labels
from nelu3d.drivers.devices import Devices
from nelu3d.drivers.stage.connect import open_turntable
from nelu3d.profiles.stage import GrblTableSettings
from nelu3d.scanner.operators import Unattended
from nelu3d.scanner.turning.merging import BackgroundSolver
from tests.drivers.fakes.grbl import FakeGrbl
from tests.reconstruction.plugs import stand_plug
from tests.scanner.benches import RIG, calibrated_workspace, saved_frames


@pytest.fixture
def scanner(tmp_path_factory):
    with Scanner.open(RIG, calibrated_workspace(tmp_path_factory)) as scanner:
        yield scanner


@pytest.fixture
def unsolved(monkeypatch):
    monkeypatch.setattr(BackgroundSolver, "_solve", lambda self, folder: None)


def on_disk(session):
    return [(label.name, label.placement, label.angle_deg) for label in read_labels(session.scan.views_folder)]


def until(session, count, fault):
    """Take views, with a fault once so many are saved."""
    with pytest.raises((DeviceError, Cancelled)):
        session.capture_placement(on_view=lambda _: len(session.views) == count and fault())


def as_real(scanner, **more):
    """The same bench, on which nothing is simulated any more."""
    bench = scanner.bench
    openers = {"camera": lambda: bench.camera, "projector": lambda: bench.projector} | more
    scanner.guard.change(Devices(openers, bench.clock), scanner.profile)
    scanner._simulator = type(scanner._simulator)(None)
    return bench


@pytest.mark.parametrize("device", ["turntable", "camera"])
def test_a_fault_loses_no_view_and_the_rest_are_taken_in_another_run(scanner, unsolved, device):
    with scanner.begin_views(3, part="pawn") as session:
        until(session, 2, lambda: scanner.bench.unplug(device))
    before = saved_frames(session.scan.views_folder)
    scanner.close()
    with Scanner.open(RIG, scanner.workspace) as again, again.resume_views() as resumed:
        assert (resumed.scan.record.part, resumed.views_missing) == ("pawn", 1)
        resumed.capture_placement()
    assert on_disk(resumed) == [("000", "1", 0), ("001", "1", 120), ("002", "1", 240)]
    assert before.items() <= saved_frames(session.scan.views_folder).items()


def test_a_view_is_retaken_at_its_angle_or_dropped_and_its_frames_are_kept(scanner, unsolved):
    with scanner.begin_views(2) as session:
        session.capture_placement()
        first = set(saved_frames(session.scan.folder).values())
        assert (session.retake(0).angle_deg, scanner.bench.table_deg) == (0, 0)
        session.drop("001")
        assert (on_disk(session), session.views_missing) == ([("000", "1", 0)], 0)
        assert len(first - set(saved_frames(session.scan.folder).values())) <= 1  # its thumbnail
        with pytest.raises(Refusal, match="has no view 001"):
            session.retake("001")
        session.next_placement()
        with pytest.raises(Refusal, match="has been turned over"):
            session.retake("000")
    scanner.capture()
    with pytest.raises(Refusal, match="not an unfinished whole object"):
        scanner.resume_views()


def test_a_table_that_forgets_its_angle_goes_on_under_a_new_zero(scanner, unsolved):
    with FakeGrbl({22: 0}) as fake:
        settings = GrblTableSettings(port=fake.port, steps_per_turn=3600, speed_deg_s=180, settle_s=0)
        as_real(scanner, turntable=lambda: open_turntable(settings, pytest.fail))
        with closing(scanner), scanner.begin_views(4) as session:
            until(session, 2, scanner.stop)
            scanner.guard.devices.disconnect(["turntable"])
            session.capture_placement()
    assert [placement for _, placement, _ in on_disk(session)] == ["1", "1", "1-1", "1-1"]
    assert [angle_deg for *_, angle_deg in on_disk(session)] == pytest.approx([0, 90, 90, 180], abs=0.1)


def test_with_no_turntable_the_operator_turns_the_part_and_is_offered_another_placement(scanner, unsolved):
    asked, answers = [], [True, False]
    scanner.edit_profile({"virtual.turntable": False})
    as_real(scanner)
    with scanner.begin_views(2) as session:
        with pytest.raises(Refusal, match="nobody is there to turn the part"):
            session.capture_placement()
        scanner.operator = Unattended()
        scanner.operator.agree = lambda _: answers.pop(0)
        scanner.operator.do = lambda action: asked.append(action) or True
        session.take_placements(Progress())
    assert ["about 180 degrees" in each for each in asked] == [True, False, True]
    assert asked[1] is OperatorAction.TURN_OVER
    assert [(view.placement, view.angle_deg) for view in session.views] == [(1, None), (1, None), (2, None), (2, None)]


def test_a_view_is_solved_while_the_next_is_taken_and_one_without_a_surface_is_told(scanner, monkeypatch):
    next_is_saved, told = threading.Event(), []

    def solve(self, folder):
        return Refusal("It is dark.") if next_is_saved.wait(30) else None

    monkeypatch.setattr(BackgroundSolver, "_solve", solve)
    with scanner.begin_views(2) as session:
        session.capture_placement(on_view=lambda view: view.name == "001" and next_is_saved.set())
        session.drop("001")
        scanner.operator.tell = told.append
        session.next_placement()
        session.take_placements(Progress())
    assert told.count("Warning: view 000 gave no surface. It is dark.") == 1


@pytest.mark.parametrize(("views", "placements"), [(1, 1), (-3, None), (8, 0), (401, None), (250, 2)])
def test_an_impossible_number_of_views_is_refused_before_anything_is_kept(scanner, views, placements):
    with pytest.raises(Refusal, match="whole object"):
        scanner.scan_views(views, placements=placements)
    assert scanner.workspace.scans() == []


def test_a_whole_object_is_true_closed_kept_and_exported_upright(scanner, tmp_path):
    scanner.bench.place("figure")
    whole = scanner.scan_views(4, part="bear", placements=1)
    scanner.bench.place("figure")
    assert np.median(np.abs(scanner.bench.true_distance_mm(whole.mesh.vertices_mm))) < 0.2
    (scan,) = scanner.workspace.scans("bear")
    assert (scan.is_whole, scan.has_result, scanner.unfinished_views()) == (True, True, None)

    low_mm, high_mm = trimesh.load(whole.save(tmp_path / "bear.stl")).bounds
    assert (high_mm[2], high_mm[0], low_mm[0]) == pytest.approx((98.5, 46, -46), abs=3)
    assert -0.5 < low_mm[2] < 6
    assert trimesh.load(whole.save(tmp_path / "bear.glb")).bounds[1, 1] == pytest.approx(high_mm[2] / 1000, abs=1e-5)


def test_the_placement_that_decides_a_join_is_offered_and_can_be_added_later(scanner, monkeypatch):
    stand_plug(monkeypatch, "pawn")
    with pytest.raises(Refusal, match=r"on its side.*resume_views"):
        scanner.scan_views(6, placements=2)
    asked = []
    scanner.operator.agree = scanner.operator.do = lambda words: asked.append(words) or True
    with scanner.resume_views() as session:
        whole = session.merge_placements(Progress(), "cpu")
    assert ("more than one way" in asked[0], asked[1:]) == (True, [OperatorAction.LAY_OTHERWISE])
    assert (len(whole.report["views"]), whole.report["scan_next"]) == (18, None)
