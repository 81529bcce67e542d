import pytest

from nelu3d.core.errors import Refusal
from nelu3d.drivers.serial_ports import Port
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.setup import hardware, new_rig
from nelu3d.scanner.workspace.workspace import Workspace


def test_a_new_rig_cannot_go_on_without_its_devices_or_its_measured_board(open_window, tmp_path):
    workspace = Workspace(tmp_path)
    desk = open_window(tmp_path)
    desk.click("Set up my own rig")
    desk.fill("Name", "bench 2")
    desk.click(workspace.template("dlp")["description"])
    desk.see("Which is the camera?")
    desk.click("Create")
    desk.see("One question is still open", expect_error=True)
    assert desk.clipped() == []
    desk.click("Dismiss")
    desk.click(workspace.template("virtual-lcd")["description"])
    desk.click("Create")
    desk.see("Not calibrated yet")
    desk.bench.unplug("stage")
    desk.click("Calibrate this rig")
    desk.see("Connect the rig")
    desk.until(lambda: [state.connected for state in desk.window.rig.states] == [True, True, False])
    assert not desk.find("Next")
    desk.bench.plug("stage")
    desk.click("Next")
    desk.fill("Measured width, mm", "24")
    desk.see("The width should be close to 240 mm")
    assert not desk.find("Next")
    desk.fill("Measured width, mm", "239,5")
    desk.click("Save the board as a PDF")
    desk.see("Open the PDF")
    desk.click("Next")
    desk.see("Aim, focus and expose")
    desk.close()
    assert workspace.rig("bench 2").read().printed_board.size_mm == (239.5, 180)
    assert [path.read_bytes()[:4] for path in tmp_path.glob("boards/*.pdf")] == [b"%PDF"]


def test_a_real_rig_with_nothing_plugged_in_says_what_is_missing(open_window, tmp_path):
    workspace = Workspace(tmp_path)
    workspace.create_rig("bench", workspace.template("analog") | {"stage": {"driver": "manual", "travel_mm": 100}})
    workspace.edit_rig("bench", {"projector.port": str(tmp_path / "no such port")})
    (tmp_path / "profiles" / "typo.toml").write_text("[camra]")
    desk = open_window(tmp_path)
    desk.click("typo")
    desk.see("Did you mean camera?", expect_error=True)
    desk.click("bench")
    desk.see("No GenTL producer")
    desk.see("no such port")
    assert desk.clipped() == []
    with pytest.raises(Refusal, match="Another program"):
        Scanner.open("bench", workspace)


def test_the_answers_reach_the_profile_and_no_rig_is_replaced(tmp_path):
    workspace, nothing = Workspace(tmp_path), hardware.Found({}, "None was found.")
    plugged = new_rig.Plugged(nothing, nothing, hardware.Found({"COM3": Port("COM3", "0042", "Zaber")}, ""))
    answers = {}
    for _ in range(2):  # the stage's own questions follow the choice of stage
        for question in new_rig.questions(workspace.template("lcd"), plugged, answers):
            options = [option for option in question.options if "Zaber" in option or "60 Hz" in option]
            if question.text not in (new_rig.CAMERA, new_rig.TURNTABLE):
                answers[question.text] = [*options, *question.options, "12,5"][0]
    profile = new_rig.create(workspace, " bench-2 ", "lcd", plugged, answers).read()
    stage = profile.stage
    assert (stage.driver, stage.port, stage.travel_mm, stage.microstep_um) == ("zaber", "COM3", 12.5, 12.5)
    assert profile.exposure.mains_hz == 60
    with pytest.raises(Refusal, match="already a rig"):
        new_rig.create(workspace, "Bench-2", "virtual-dlp", plugged, {})
