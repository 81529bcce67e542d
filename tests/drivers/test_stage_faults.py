"""What goes wrong with any motorised stage, on each protocol."""

import random
import signal
import threading
import time
from contextlib import closing, suppress

import pytest

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.stage.connect import open_stage
from tests.drivers.fakes.pty_device import wait_until
from tests.drivers.serial_benches import APPROACH_MM, FAKES, connected, impatient, in_mid_move

OBEY_A_STOP = ["grbl", "zaber", "thorlabs"]


@pytest.fixture(params=FAKES)
def fake(request):
    return FAKES[request.param]()


def assert_reaches(stage, fake, position_mm):
    assert stage.move_to(position_mm, Progress()) == pytest.approx(position_mm, abs=0.005)
    assert fake.board_mm - APPROACH_MM == pytest.approx(position_mm, abs=0.005)


@pytest.mark.parametrize("how", ["stop", "cancel", "ctrl-c"])
def test_stop_in_mid_move_halts_the_carriage_and_keeps_the_position(fake, how):
    with connected(fake, speed_mm_s=10) as stage:
        progress, still_moving = Progress(), []
        action = {
            "stop": lambda: (stage.stop(), still_moving.append(fake.carriage.moving)),
            "cancel": progress.cancel,
            "ctrl-c": lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT),
        }[how]
        with in_mid_move(fake, action), pytest.raises(KeyboardInterrupt if how == "ctrl-c" else Cancelled):
            stage.move_to(90, progress)
        assert not any([*still_moving, fake.carriage.moving])
        assert fake.board_mm < 45
        if how != "ctrl-c" or stage.homed:  # Ctrl-C can land between a read and its use
            assert stage.position_mm() == pytest.approx(fake.board_mm - APPROACH_MM, abs=0.005)
            assert_reaches(stage, fake, 0.1)


def test_stop_on_the_way_back_leaves_no_slack_in_the_next_move(fake):
    with connected(fake, speed_mm_s=10) as stage:
        stage.move_to(20, Progress())
        with in_mid_move(fake, stage.stop), pytest.raises(Cancelled):
            stage.move_to(0, Progress())
        assert_reaches(stage, fake, stage.position_mm() + 0.05)


@pytest.mark.parametrize("fake", OBEY_A_STOP, indirect=True)
def test_stop_while_homing_leaves_the_stage_unhomed_and_usable(fake):
    with connected(fake, home=False) as stage:
        with in_mid_move(fake, stage.stop), pytest.raises(Cancelled):
            stage.home(Progress())
        assert not stage.homed
        assert not fake.carriage.moving
        stage.home(Progress())
        assert_reaches(stage, fake, 3)


def test_run_up_stays_inside_the_travel(fake):
    with connected(fake) as stage:
        for position_mm in (stage.travel_mm, 0.1, 0):
            assert_reaches(stage, fake, position_mm)
    assert (fake.carriage.lowest_mm, fake.carriage.highest_mm) == pytest.approx((0, 100), abs=1e-3)


@pytest.mark.parametrize("fake", ["zaber"], indirect=True)
def test_move_does_not_return_before_the_board_has_settled(fake):
    with connected(fake, settle_s=0.3) as stage:
        start = time.monotonic()
        stage.move_to(1, Progress())
        assert time.monotonic() - start >= 0.3


def test_pulled_cable_warns_of_the_motion_and_the_next_run_works(fake):
    with connected(fake) as stage:
        with in_mid_move(fake, fake.unplug), pytest.raises(DeviceError, match=r"no longer connected.*cut its power"):
            stage.move_to(90, Progress())
        assert not stage.homed
        stage.stop()
        wait_until(lambda: not fake.carriage.moving)
        fake.plug_in()
        with closing(open_stage(fake.settings(), pytest.fail)) as again:
            again.home(Progress())
            assert_reaches(again, fake, 3)


@pytest.mark.parametrize("fake", ["zaber", "thorlabs"], indirect=True)
def test_opening_ends_the_move_of_a_killed_program(fake):
    with fake:
        fake.carriage.go(140, 0.002)
        open_stage(fake.settings(), pytest.fail).close()
        assert not fake.carriage.moving


@pytest.mark.parametrize("fake", OBEY_A_STOP, indirect=True)
def test_silent_stage_is_still_told_to_stop(fake):
    with connected(fake, speed_mm_s=10) as stage:
        progress = Progress()

        def lose_replies():
            fake.silent = True
            progress.cancel()

        with in_mid_move(fake, lose_replies), impatient(spare_s=30), pytest.raises(DeviceError, match="not answer"):
            stage.move_to(90, progress)
        wait_until(lambda: not fake.carriage.moving)
        assert fake.board_mm < 45


def test_move_that_never_ends_runs_into_its_deadline(fake, monkeypatch):
    with connected(fake, speed_mm_s=5) as stage:
        monkeypatch.setattr("nelu3d.drivers.stage.controller.Controller.stopping_s", lambda _: 0.05)
        fake.carriage.frozen = True
        with impatient(reply_s=5), pytest.raises(DeviceError, match="did not finish its move"):
            stage.move_to(0.1, Progress())
        assert not stage.homed


@pytest.mark.parametrize("moving", [True, False])
def test_reset_controller_is_not_believed_until_it_is_homed(fake, moving):
    with connected(fake) as stage:
        stage.move_to(2, Progress())
        if moving:
            with in_mid_move(fake, fake.power_cycle), pytest.raises(DeviceError, match="was reset"):
                stage.move_to(90, Progress())
        else:
            fake.power_cycle()
            with pytest.raises(DeviceError, match="was reset"):
                stage.move_to(90, Progress())
        assert not stage.homed
        stage.home(Progress())
        assert_reaches(stage, fake, 3)


@pytest.mark.parametrize("fake", OBEY_A_STOP, indirect=True)
def test_move_that_ends_short_is_caught_by_the_read_back(fake):
    with (
        connected(fake) as stage,
        in_mid_move(fake, fake.carriage.brake),
        pytest.raises(DeviceError, match=r"should be at 90\.000 mm"),
    ):
        stage.move_to(90, Progress())


def test_noise_between_replies_is_passed_over(fake):
    noise = random.Random(0)
    fake.spoil_reply = lambda data: noise.randbytes(noise.randrange(40)) + data
    with connected(fake) as stage:
        for position_mm in (5, 2, 30):
            assert_reaches(stage, fake, position_mm)


def damaged(data, chance, rate):
    if chance.random() > rate:
        return data
    at = chance.randrange(len(data))
    flipped = bytes([data[at] ^ 1 << chance.randrange(8)])
    return data[:at] + chance.choice([flipped, flipped, b"", flipped + data[at : at + 1]]) + data[at + 1 :]


@pytest.mark.parametrize("seed", range(3))
def test_damaged_replies_never_give_a_wrong_position(fake, seed, monkeypatch):
    chance = random.Random(seed)
    with connected(fake) as stage:
        monkeypatch.setattr("nelu3d.drivers.stage.controller.Controller.stopping_s", lambda _: 0.1)
        fake.spoil_reply = lambda data: damaged(data, chance, 0.1)
        with impatient(), suppress(DeviceError):
            for position_mm in (2, 1, 3, 4):
                assert_reaches(stage, fake, position_mm)
        fake.spoil_reply = lambda data: data
        monkeypatch.undo()
        wait_until(lambda: not fake.carriage.moving)
        stage.home(Progress())
        assert_reaches(stage, fake, 5)
