"""Verifying, the reference check, bursts and extrapolation, in one window on one calibrated analog rig."""

import json

import pytest

from nelu3d.core.result import Result
from nelu3d.drivers.virtual.scenes import STILL
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.qt.jobs import Job
from tests.window import walks


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = walks.calibrated_analog_rig(tmp_path_factory.mktemp("home"))
    Workspace(home).edit_rig("virtual-analog", {"accuracy.tolerance_mm": 0.5, "accuracy.form_tolerance_mm": 3})
    return home


@pytest.fixture
def desk(open_window, home):
    desk = open_window(home)
    desk.see("or press the space bar")
    return desk


def test_a_sphere_of_another_size_fails_and_leads_to_recalibrating(desk, home):
    desk.window.open_file = (opened := []).append
    desk.click("Verify")
    desk.click("Sphere")
    desk.fill("Certified diameter, mm", "82,0")
    assert walks.verify(desk, "Sphere") == "Fail"
    assert float(desk.read("Size error").split()[0]) == pytest.approx(-2, abs=0.5)
    assert "nelu3d" not in desk.see("The last verification with the sphere failed")
    desk.click("Recalibrate")
    desk.see("Connect the rig")

    desk.click("Verify")
    desk.fill("Certified diameter, mm", "80")
    assert walks.verify(desk, "Sphere") == "Pass"
    desk.until(lambda: not desk.says("The last verification"))
    assert desk.clipped() == []
    desk.click("Open the report")
    failed, passed = Workspace(home).verifications("virtual-analog")
    assert (failed.passed, opened) == (False, [passed.report])


def test_a_due_check_is_prompted_for_and_a_slid_projector_is_restored(desk, home):
    notes = Workspace(home).calibrations("virtual-analog").active().folder / "checks.json"
    fresh = notes.read_text()
    notes.write_text(json.dumps(json.loads(fresh) | {"confirmed": "2020-01-01T00:00:00Z"}))
    desk.window.rig.refresh()
    desk.go("Scan")
    desk.see("Nothing has confirmed the calibration")
    desk.bench.adjust(wall_shift_mm=8.0)
    desk.click("Check now")
    desk.see("The reference check failed")
    desk.until(lambda: desk.find("Recalibrate"))
    assert desk.clipped() == []
    before = desk.window.rig.readiness.active
    desk.bench.adjust(wall_shift_mm=0.0, projector_shift_mm=1.0)
    desk.click("Restore with the board")
    desk.until(lambda: desk.window.rig.readiness.active != before)
    desk.click("Check now")
    desk.see("The calibration holds")
    Workspace(home).calibrations("virtual-analog").activate(before.name)
    notes.write_text(fresh)


def test_a_bracketed_scan_says_so_and_extrapolating_is_a_choice(desk, home, monkeypatch):
    desk.go("Scan")
    desk.until(lambda: desk.window.rig.idle())
    monkeypatch.setitem(STILL, "shiny-sphere", walks.nearer("shiny-sphere", 22))
    desk.bench.place("shiny-sphere")
    desk.see("Too near")
    desk.click("Extrapolate")
    walks.scan(desk, "shiny")
    walks.finished_mesh(desk, "shiny")
    desk.see("This scan was bracketed")
    desk.see("is extrapolated")
    desk.see("Amber is extrapolated")
    assert desk.clipped() == []
    assert Result.load(Workspace(home).scans()[0].result_folder).extrapolated.any()


def test_a_cancelled_burst_goes_on_where_it_stopped_and_plays(desk, home, monkeypatch):
    def held(job, step):
        if step.task == "Reconstructing the frames" and step.done == 1:
            monkeypatch.setattr(Job, "_heard", heard)
            job.progress.sleep(3600)

    heard = Job._heard
    monkeypatch.setattr(Job, "_heard", held)
    walks.record(desk, "pawn", 3)
    first = desk.until(lambda: next(home.glob("bursts/*/results/00000/mesh.ply"), None))
    written = first.stat().st_mtime_ns
    desk.click("Cancel")
    desk.see("1 of 3 frames reconstructed")
    desk.click("Go on reconstructing")
    desk.see("3 of 3 frames reconstructed")
    assert first.stat().st_mtime_ns == written
    desk.see("pawn 00000")
    desk.click("+1")
    desk.see("pawn 00001")
    desk.key("Space")
    desk.see("pawn 00002")
    assert desk.clipped() == []
