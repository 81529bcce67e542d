import pytest
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.workspace import Workspace

from nelu3d.core.sweep import write_camera
from tests.window import walks
from tests.window.desk import window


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


def frames(home):
    sweep = Workspace(home).calibrations("virtual-dlp").unfinished().sweep_folder
    return {path.relative_to(sweep): path.read_bytes() for path in sweep.glob("[0-9]*/*.png")}


def stops(frames):
    return len({path.parent for path in frames})


def test_a_sweep_goes_on_after_a_pulled_cable(display, home):
    with window(display, home) as desk:
        go_to_the_sweep(desk)
        desk.ask("before_stage_move(4, lambda _: window.rig.scanner.bench.unplug('camera'))")
        desk.click("Start the sweep")
        assert "camera" in desk.until(lambda: desk.ask("window.shell.error"), expect_error=True)
        desk.see("3 of 7", expect_error=True)
        assert desk.clipped() == []
        before = frames(home)

        desk.click("Dismiss", expect_error=True)
        desk.click("Resume the sweep")
        assert "camera" in desk.until(lambda: desk.ask("window.shell.error"), expect_error=True)

        desk.ask("window.rig.scanner.bench.plug('camera')")
        desk.click("Resume the sweep", expect_error=True)
        desk.see("Every stop is checked and saved")
    assert (stops(before), stops(frames(home))) == (3, 7)
    assert before.items() <= frames(home).items()


def test_a_lens_known_from_a_file_can_be_measured_afresh(display, home):
    with window(display, home) as desk:
        desk.click("Try the virtual rig")
        desk.click("Resume it")
        desk.click("Take views instead")
        desk.see("0 of at least")
        assert not desk.find("Next", "Button")


def test_stopping_and_closing_in_mid_sweep_halt_the_stage_and_keep_the_frames(display, home, tmp_path):
    halted = tmp_path / "halted"
    with window(display, home) as desk:
        go_to_the_sweep(desk)
        desk.ask(f"endless_move(2, {str(halted)!r})")
        desk.click("Start the sweep")
        desk.until(lambda: desk.ask("endless_move_began.is_set()"))
        desk.see("1 of 7")
        desk.click("Pause")
        desk.click("Go on")
        desk.key("Escape")
        desk.see("Resume the sweep")
        halted.unlink()

        desk.ask(f"endless_move(4, {str(halted)!r})")  # the first move goes back to check the saved stop
        desk.click("Resume the sweep")
        desk.until(lambda: desk.ask("endless_move_began.is_set()"))
        assert desk.close() == 0
    assert halted.exists()
    before = frames(home)
    assert stops(before) == 3

    with window(display, home) as desk:
        desk.see("A calibration was left unfinished")
        desk.click("Calibrate this rig")
        desk.click("Resume it")
        desk.see("3 of 7")
        desk.click("Resume the sweep")
        desk.see("Every stop is checked and saved")
    assert before.items() <= frames(home).items()
