"""History, the settings and the frame of the window, on the oldest stored workspace."""

import shutil
import threading

import pytest
from PySide6.QtWidgets import QApplication, QTextBrowser

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.presenters.profile_forms import TableForm
from nelu3d.ui.window import history
from tests.inspection import parts
from tests.scanner.benches import calibrated_workspace
from tests.stored.workspaces import RIG, stored_workspace
from tests.window import walks


@pytest.fixture
def workspace(tmp_path):
    return stored_workspace(tmp_path / "home")


def test_a_scan_is_corrected_exported_binned_and_restored_or_imported(open_window, workspace, tmp_path):
    desk, name = open_window(workspace.home), "<b>łożysko & 轴承"
    desk.go("History")
    desk.click(workspace.scans()[0].record.part or "Unnamed")
    desk.see("Triangles")
    desk.menu("Correct its details")
    desk.fill("Part", name)
    desk.click("Save the details")
    desk.until(lambda: desk.shown.name == name)
    desk.menu("Export as one file…")
    desk.answer_file(tmp_path / "for Ada")
    desk.see("for Ada.zip")
    for way_back in ("Restore", "Import…"):
        desk.until(lambda: desk.find("Reconstruct again"))
        desk.menu("Move to the bin")
        desk.see("0 scans")
        if way_back == "Restore":
            desk.click("Bin")
            desk.click(name)
        desk.click(way_back)
        if way_back == "Import…":
            desk.answer_file(tmp_path / "for Ada.zip")
        desk.until(workspace.scans)
    assert workspace.scans()[0].record.part == name


def test_settings_are_saved_from_their_forms_and_a_wrong_one_changes_nothing(open_window, workspace):
    desk = open_window(workspace.home)
    desk.click(RIG)
    desk.click("Settings")
    desk.fill("Gain, dB", "99")
    desk.click("Save")
    desk.see("Nothing was saved", expect_error=True)
    desk.click("Done")
    desk.see("are not saved", expect_error=True)
    desk.fill("Gain, dB", "1,5")
    desk.choose("Mains, Hz", "50")
    desk.click("Save")
    desk.until(lambda: workspace.rig(RIG).read().exposure.gain_db)  # a worker saves it
    desk.see("Exposed for")
    exposure = workspace.rig(RIG).read().exposure
    assert (exposure.gain_db, exposure.mains_hz) == (1.5, 50)
    assert desk.until(lambda: desk.window.live.look).histogram.sum() == pytest.approx(1)
    for table in TableForm.tables(workspace.rig(RIG).read()):
        desk.click(table.capitalize())
        assert desk.clipped() == []


def test_every_table_of_a_real_rig_survives_its_form_and_a_driver_can_be_changed(tmp_path):
    workspace = Workspace(tmp_path)
    tables = workspace.template("dlp") | {"stage": {"driver": "grbl", "travel_mm": 100, "port": "COM3"}}
    tables["camera"] |= {"serial": "0042", "region": [0, 8, 640, 480], "producers": [str(tmp_path / "a b.cti")]}
    before = workspace.create_rig("bench", tables).read()

    def saved(table, **typed):
        form = TableForm(workspace.rig("bench").read(), table)
        form.typed |= typed
        return workspace.edit_rig("bench", form.changes()).read()

    assert set(TableForm.tables(before)) == set(RigProfile.model_fields) - {"description", "virtual"}
    for table in TableForm.tables(before):
        form = TableForm(before, table)
        assert all(setting.meaning for setting in form.settings)
        assert saved(table, **{key: f"{text} " for key, text in form.typed.items() if key != "driver"}) == before
    assert saved("stage", driver="manual").stage.travel_mm == 100
    assert not saved("stage", driver="none").has_stage
    assert saved("turntable", driver="manual").has_turntable


def test_the_operator_is_remembered_and_an_error_moves_nothing(open_window, workspace, monkeypatch):
    workspace.remember("rig", RIG)
    desk = open_window(workspace.home)
    desk.fill("Operator", "Żaneta")
    place = (scan := desk.find("Extrapolate")[0]).mapToGlobal(scan.rect().center()), desk.window.centralWidget().size()
    desk.window.fail(Refusal("A long story. " * 60))
    desk.see("A long story", expect_error=True)
    assert (scan.mapToGlobal(scan.rect().center()), desk.window.centralWidget().size()) == place
    assert desk.clipped() == []

    monkeypatch.setenv("PATH", "")
    desk.go("Rig")
    desk.click("Settings")
    desk.click("Open the file")
    desk.see("No program on this computer could open", expect_error=True)
    desk.click("Log")
    assert "A long story" in desk.widgets(QTextBrowser)[0].toPlainText()
    desk.close()
    assert open_window(workspace.home).window.rig.labels["operator"] == "Żaneta"


def test_the_keyboard_alone_reaches_and_presses_a_button(open_window):
    desk = open_window()
    desk.until(desk.window.isActiveWindow)
    for _ in range(30):
        desk.key("Tab")
        if QApplication.focusWidget() in desk.find("Set up my own rig"):
            break
    desk.key("Space")
    desk.see("What kind of rig is it?")


def test_a_quick_scan_is_offered_only_where_a_thorough_one_is_possible(open_window, workspace, tmp_path_factory):
    desk = open_window(workspace.home)
    desk.click(RIG)
    desk.go("Scan")
    desk.until(desk.window.rig.ready)
    assert not desk.find("Quick")
    desk.close()

    thorough = calibrated_workspace(tmp_path_factory)
    desk = open_window(thorough.home)
    desk.click(RIG)
    desk.go("Scan")
    desk.click("Quick")
    walks.scan(desk, "pawn")
    walks.finished_mesh(desk, "pawn")
    assert len(Capture.read(thorough.scans()[0].frames_folder).patterns) == 3


def test_history_keeps_a_verdict_and_shows_older_scans(open_window, workspace, tmp_path, monkeypatch):
    scan = workspace.scans()[0]
    shutil.copytree(scan.folder, scan.folder.with_name("second"))
    for each in workspace.scans():
        shutil.rmtree(each.result_folder, ignore_errors=True)
        walks.bracket_scan(each.result_folder)
    monkeypatch.setattr(history, "_PER_PAGE", len(workspace.scans()) - 1)
    desk, name = open_window(workspace.home), scan.record.part or "Unnamed"
    desk.go("History")
    desk.click("Show older scans")
    desk.until(lambda: not desk.find("Show older scans"))
    desk.click(name, which=0)
    walks.compare(desk, parts.write(tmp_path / "bracket.stl", parts.bracket()))
    desk.click("Plan")
    desk.fill("Whole surface, ± mm", "0.3")
    desk.click("Inspect")
    desk.see("Pass, against bracket.stl")
    assert desk.clipped() == []
    desk.fill("Whole surface, ± mm", "0.01")
    desk.until(lambda: not desk.says("Every check is within"))
    (kept,) = (kept for each in workspace.scans() for kept in each.verdicts)
    assert (kept.outcome, kept.plan) == ("pass", {"tolerance_mm": 0.3})


def test_a_job_that_has_just_begun_is_laid_out_before_it_is_painted(open_window, workspace):
    desk, ended = open_window(workspace.home), threading.Event()
    desk.click(RIG)
    desk.until(desk.window.rig.ready)
    desk.window.attempt(lambda: desk.window.rig.use("A job that has just begun", lambda _: ended.wait()))
    try:
        assert desk.says("A job that has just begun")
        assert desk.clipped_at_once() == []
    finally:
        ended.set()
