import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from nelu3d import OperatorAction, Scanner
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Cancelled, DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Sweep
from nelu3d.drivers.virtual.rig import VirtualRig
from tests.scanner.benches import RIG, ready_to_sweep, saved_frames, small_workspace

POSITIONS_MM = [25, 50, 75, 100, 125]


@pytest.fixture
def scanner(tmp_path):
    with Scanner.open(RIG, small_workspace(tmp_path)) as opened:
        yield opened


def after_stop(count, action):
    return lambda status: action() if status.done == count else None


def assert_whole(session):
    stops = Sweep.open(session.kept.sweep_folder).stops
    assert [stop.position_mm for stop in stops] == POSITIONS_MM
    assert not list(session.kept.sweep_folder.glob(".partial-*"))
    captures = [Capture.read(stop.folder) for stop in stops]
    assert all(np.mean(capture.white >= capture.clip_level) < 0.001 for capture in captures)
    return captures


def test_nothing_moves_before_the_user_has_agreed(scanner):
    session = scanner.begin_calibration()
    for move in (session.sweep, scanner.park, lambda: scanner.jog(1), lambda: scanner.move_to(10)):
        with pytest.raises(Refusal, match="agreed"):
            move()
    assert not scanner.bench.stage.homed


def test_a_board_that_comes_closer_never_clips(tmp_path):
    with Scanner.open(RIG, small_workspace(tmp_path, "lcd", virtual__stage_reversed=True)) as scanner:
        session = ready_to_sweep(scanner)
        session.sweep()
        exposures_us = [capture.info.exposure_us for capture in assert_whole(session)]
        assert exposures_us[-1] < exposures_us[0]
        assert scanner.park() == 0


def test_a_stop_with_something_in_the_way_is_retaken(scanner, monkeypatch):
    bench, visits = scanner.bench, []
    move = bench.stage.move_to

    def move_and_meddle(position_mm, progress):
        visits.append(position_mm)
        bench.place("bowl") if visits == [25, 50, 75] else bench.mount_board()
        return move(position_mm, progress)

    monkeypatch.setattr(bench.stage, "move_to", move_and_meddle)
    session = ready_to_sweep(scanner)
    session.sweep()
    assert visits == [25, 50, 75, 100, 75, 125]
    brightness = [capture.white.mean() for capture in assert_whole(session)]
    assert brightness == sorted(brightness, reverse=True)


def test_a_missing_board_is_refused_at_the_first_stop(scanner):
    session = ready_to_sweep(scanner)
    scanner.simulate(OperatorAction.PLACE_OBJECT)
    with pytest.raises(Refusal, match=r"25 mm failed 3 times.*not found"):
        session.sweep()
    assert (session.stops, scanner.position_mm()) == ((0, 5), 25)


def test_a_pulled_cable_costs_no_frame_and_withdraws_the_agreement(scanner):
    session = ready_to_sweep(scanner)
    with pytest.raises(DeviceError):
        session.sweep(on_stop=after_stop(2, lambda: scanner.bench.unplug("stage")))
    before = saved_frames(session.kept.folder)
    assert session.stops == (3, 5)
    assert [state.connected for state in scanner.connect()] == [True, True, False]
    scanner.bench.plug("stage")
    with pytest.raises(Refusal, match="agreed"):
        session.sweep()
    scanner.allow_motion()
    scanner.bench.adjust(room_light=0.1)
    session.sweep()
    assert_whole(session)
    assert before.items() < saved_frames(session.kept.folder).items()


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (lambda scanner: scanner.bench.adjust(projector_bump_deg=0.03), "has moved since"),
        (lambda scanner: scanner.edit_profile({"patterns.stripes": 50}), "pattern set was"),
    ],
)
def test_halves_that_would_not_fit_together_are_refused(scanner, meddle, message):
    session = ready_to_sweep(scanner)
    with pytest.raises(Cancelled):
        session.sweep(on_stop=after_stop(1, scanner.stop))
    meddle(scanner)
    with pytest.raises(Refusal, match=message):
        session.sweep()


def test_closing_a_paused_sweep_from_another_thread_keeps_its_frames(scanner):
    session, paused, ends = ready_to_sweep(scanner), threading.Event(), []

    def sweep():
        with pytest.raises(Cancelled) as cancelled:
            session.sweep(Progress(), after_stop(1, lambda: (session.pause(), paused.set())))
        ends.append(cancelled)

    thread = threading.Thread(target=sweep)
    thread.start()
    assert paused.wait(60)
    thread.join(0.3)
    scanner.close()
    thread.join()
    assert (len(ends), session.stops) == (1, (1, 5))


def test_the_time_left_counts_down(scanner):
    seen = []
    ready_to_sweep(scanner).sweep(on_stop=lambda status: seen.append(status.seconds_left))
    assert seen[0] is None
    assert seen[1:] == pytest.approx(np.array([3, 2, 1, 0]) * seen[3], rel=0.02)


def test_the_same_view_twice_or_no_board_adds_no_view(tmp_path):
    with Scanner.open(RIG, small_workspace(tmp_path, known_intrinsics=False)) as scanner:
        session = scanner.begin_calibration()
        assert "not found" in session.add_view().rejected
        scanner.simulate(OperatorAction.HOLD_BOARD)
        assert session.add_view().count == 1
        assert "already" in session.add_view().rejected
        assert scanner.begin_calibration(resume=True).views().count == 1
        with pytest.raises(Refusal, match="intrinsics are not known"):
            session.sweep()


def test_intrinsics_of_another_image_size_are_refused_before_the_sweep(scanner):
    scanner.edit_profile({"virtual.width": 480})
    with pytest.raises(Refusal, match=r"400 x 300.*480 x 300"):
        scanner.begin_calibration()


def test_jogging_stays_within_the_travel_and_sets_the_ends(scanner):
    scanner.allow_motion()
    assert (scanner.jog(40), scanner.jog(-100), scanner.jog(1000)) == (40, 0, 150)
    scanner.set_end("far")
    assert scanner.file.read().ends_mm == (25, 150)


def test_a_hand_moved_stage_is_asked_for_each_stop_once(tmp_path, monkeypatch):
    workspace = small_workspace(tmp_path)
    virtual = workspace.rig(RIG).read().virtual
    bench, marks_mm = VirtualRig(virtual), []
    bench.mount_board()
    tables = workspace.template("dlp") | {
        "stage": {"driver": "manual", "travel_mm": 150},
        "projector": {"driver": "screen", "lag_frames": 0},
        "board": virtual.board.model_dump(),
        "sweep": {"near_mm": 25, "far_mm": 125, "stops": 5, "intrinsics": "camera.json"},
    }
    workspace.create_rig("by-hand", tables)
    monkeypatch.setattr("nelu3d.drivers.camera.genicam.open_camera", lambda _: bench.camera)
    monkeypatch.setattr("nelu3d.drivers.projector.screen.open_screen", lambda _: bench.projector)

    def wind(instruction):
        marks_mm.append(float(re.search(r"([\d.]+) mm", instruction)[1]))
        bench.stage_mm = marks_mm[-1]
        return ""

    monkeypatch.setattr("builtins.input", wind)
    with Scanner.open("by-hand", workspace) as scanner:
        session = ready_to_sweep(scanner)
        session.sweep()
    assert_whole(session)
    assert marks_mm == [0, *POSITIONS_MM]


KILLED_SWEEP = """
import os, signal, sys
from pathlib import Path
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d import Scanner
from tests.scanner.benches import RIG, ready_to_sweep

write = Path.write_bytes
def write_or_die(path, data):
    if path.name == "pattern_01.png" and path.parent.name == sys.argv[2]:
        write(path, bytes(data)[:1000])
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return write(path, data)
Path.write_bytes = write_or_die

with Scanner.open(RIG, sys.argv[1]) as scanner:
    ready_to_sweep(scanner, resume=sys.argv[2] != "000").sweep()
"""


def test_a_kill_in_mid_write_at_every_stop_loses_no_saved_frame(tmp_path):
    workspace, before = small_workspace(tmp_path), {}
    for stop in range(5):
        command = [sys.executable, "-c", KILLED_SWEEP, str(tmp_path), f"{stop:03d}"]
        run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
        assert (run.returncode != 0, run.stderr) == (True, "")
        now = saved_frames(tmp_path)
        assert len(now) == 25 * stop
        assert before.items() <= now.items()
        before = now
    with Scanner.open(RIG, workspace) as scanner:
        session = ready_to_sweep(scanner, resume=True)
        session.sweep()
    assert_whole(session)
    assert before.items() < saved_frames(tmp_path).items()
