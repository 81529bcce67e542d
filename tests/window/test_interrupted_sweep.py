import threading

import pytest

from nelu3d.core.sweep import write_camera
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.workspace import Workspace
from tests.window import walks


@pytest.fixture
def home(tmp_path):
    """A workspace in which a calibration has been begun, with a lens that needs no views."""
    with Scanner.open("virtual-dlp", walks.small_rig(tmp_path / "home")) as scanner:
        write_camera(scanner.begin_calibration().kept.sweep_folder, scanner.bench.camera_model)
    return tmp_path / "home"


def go_to_the_sweep(desk):
    desk.click("Try the virtual rig")
    desk.click("Resume it")
    desk.see("The intrinsics are known")
    desk.click("Next")
    desk.see("Set the near and far ends")
    desk.click("Next")
    desk.see("Start the sweep")


def hold_at_move(desk, number, button):
    began = threading.Event()
    walks.before_stage_move(desk, number, lambda progress: (began.set(), progress.sleep(3600)))
    desk.click(button)
    desk.until(began.is_set)


def frames(home):
    sweep = Workspace(home).calibrations("virtual-dlp").unfinished().sweep_folder
    return {path.relative_to(sweep): path.read_bytes() for path in sweep.glob("[0-9]*/*.png")}


def stops(frames):
    return len({path.parent for path in frames})


def test_a_sweep_goes_on_after_a_pulled_cable(open_window, home):
    desk = open_window(home)
    go_to_the_sweep(desk)
    walks.before_stage_move(desk, 4, lambda _, bench=desk.bench: bench.unplug("camera"))
    desk.click("Start the sweep")
    assert "camera" in desk.until(lambda: desk.window.error, expect_error=True).text
    desk.see("3 of 7", expect_error=True)
    assert desk.clipped() == []
    before = frames(home)

    desk.click("Dismiss")
    desk.click("Resume the sweep")
    assert "camera" in desk.until(lambda: desk.window.error, expect_error=True).text

    desk.bench.plug("camera")
    desk.click("Resume the sweep")
    desk.see("Every stop is checked and saved")
    desk.close()
    assert (stops(before), stops(frames(home))) == (3, 7)
    assert before.items() <= frames(home).items()


def test_a_lens_known_from_a_file_can_be_measured_afresh(open_window, home):
    desk = open_window(home)
    desk.click("Try the virtual rig")
    desk.click("Resume it")
    desk.click("Take views instead")
    desk.see("0 of at least")
    assert not desk.find("Next")


def test_stopping_and_closing_in_mid_sweep_halt_the_stage_and_keep_the_frames(open_window, home, tmp_path):
    halted = tmp_path / "halted"
    desk = open_window(home)
    go_to_the_sweep(desk)
    desk.bench.stage.stop = halted.touch
    hold_at_move(desk, 2, "Start the sweep")
    desk.see("1 of 7")
    desk.click("Pause")
    desk.click("Go on")
    desk.key("Escape")
    desk.see("Resume the sweep")
    halted.unlink()

    hold_at_move(desk, 4, "Resume the sweep")  # the first move goes back to check the saved stop
    desk.close()
    assert halted.exists()
    before = frames(home)
    assert stops(before) == 3

    desk = open_window(home)
    desk.see("A calibration was left unfinished")
    desk.click("Calibrate this rig")
    desk.click("Resume it")
    desk.see("3 of 7")
    desk.click("Resume the sweep")
    desk.see("Every stop is checked and saved")
    desk.close()
    assert before.items() <= frames(home).items()
