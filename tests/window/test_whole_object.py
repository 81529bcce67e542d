import numpy as np
import pytest
import trimesh

from nelu3d.scanner.workspace.workspace import Workspace
from tests.reconstruction.plugs import stand_plug
from tests.window import walks
from tests.window.desk import Desk, HandsOnDesk


@pytest.mark.parametrize("kind", [Desk, HandsOnDesk], ids=["by Qt's events", "by real clicks"])
def test_a_calibration_with_no_stage_then_a_whole_object_and_its_export(open_window, tmp_path, kind):
    home = walks.small_rig(tmp_path / "home", rig="virtual-webcam", webcam=False, scene="figure")
    Workspace(home).edit_rig("virtual-webcam", {"sweep.most_poses": 8, "sweep.poses": 8})
    desk = open_window(home, kind=kind)

    def look(desk, name):
        assert desk.clipped() == [], name

    assert walks.calibrate_by_hand(desk, look) < 0.5
    walks.turn_all_round(desk, "bear", 6)
    desk.see("Amber has not been seen yet")
    desk.see("Turn the part over")
    look(desk, "whole")
    seen = desk.read("Surface seen")
    if kind is Desk:
        desk.menu("Drop view 005")
        walks.grown(desk, 5)
        desk.menu("Retake view 001")
        desk.click("It is turned over: go on")
        walks.grown(desk, 11)
        assert int(desk.read("Surface seen")[:-1]) > int(seen[:-1])
    desk.click("Finish")
    walks.finished_mesh(desk, "bear")
    desk.click("Export")
    desk.click("Closed")
    solid = trimesh.load_mesh(walks.export(desk, tmp_path / "bear.stl"))
    assert solid.is_watertight
    assert np.ptp(solid.vertices[:, 2]) == pytest.approx(105, abs=8)  # it stands upright
    (scan,) = Workspace(home).scans()
    assert (scan.is_whole, scan.has_result) == (True, True)


def test_the_placement_that_decides_a_join_is_asked_for_while_the_part_is_on_the_table(
    open_window, tmp_path, monkeypatch
):
    stand_plug(monkeypatch, "pawn")
    desk = open_window(walks.calibrated_analog_rig(tmp_path / "home"))
    walks.turn_all_round(desk, "plug", 6)
    desk.click("It is turned over: go on")
    desk.see("Another placement is needed")
    assert (bool(desk.says("Lay the part on its side")), desk.says("Turn the part over")) == (True, None)
    assert desk.clipped() == []
    desk.click("It lies that way: go on")
    walks.grown(desk, 18)
    assert not desk.says("Another placement is needed")
