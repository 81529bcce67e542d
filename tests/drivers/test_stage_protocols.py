"""The habits of each maker's controller."""

import termios
import threading

import pytest

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers import serial_link
from nelu3d.drivers.stage.connect import open_stage
from nelu3d.profiles.stage import ManualSettings
from tests.drivers.fakes.grbl import FakeFluidNc, FakeGrbl, FakeGrblHal
from tests.drivers.fakes.lookup3d import FakeLookUp3D
from tests.drivers.fakes.pty_device import wait_until
from tests.drivers.fakes.thorlabs import FakeThorlabs
from tests.drivers.fakes.zaber import FakeZaber
from tests.drivers.serial_benches import APPROACH_MM, connected, impatient, in_mid_move


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        pytest.param(lambda: FakeGrbl({13: 1}), {}, id="inches"),
        pytest.param(lambda: FakeGrbl({23: 1}), {}, id="homes at the negative end"),
        pytest.param(lambda: FakeGrbl({23: 3}, axis="Z"), {"axis": "Z"}, id="on Z"),
        pytest.param(lambda: FakeGrbl(banner="GrblHAL 1.1f ['$' or '$HELP' for help]"), {}, id="grblHAL"),
        pytest.param(FakeFluidNc, {}, id="FluidNC"),
        pytest.param(lambda: FakeFluidNc({23: 1}), {"homing": "axis"}, id="FluidNC, one axis"),
        pytest.param(lambda: FakeThorlabs(bare_endings=True), {}, id="moves end in a bare header"),
        pytest.param(lambda: FakeZaber(address=12, checksums=True), {}, id="chained, with checksums"),
        pytest.param(lambda: FakeThorlabs(version=2), {}, id="25,600 counts"),
        pytest.param(lambda: FakeThorlabs(model="LTS300"), {"travel_mm": 300}, id="409,600 counts"),
    ],
)
def test_variants_move_true_millimetres_at_the_set_speed(make, settings):
    fake = make()
    with connected(fake, speed_mm_s=7, **settings) as stage:
        assert stage.move_to(30, Progress()) == pytest.approx(30, abs=0.003)
    assert fake.board_mm == pytest.approx(30 + APPROACH_MM, abs=0.005)
    assert fake.carriage.speed_mm_s == pytest.approx(7, rel=1e-3)


@pytest.mark.parametrize(
    ("make", "settings", "advice"),
    [
        (lambda: FakeGrbl(banner="Grbl 0.9j ['$' for help]"), {}, "Flash version 1.1"),
        (lambda: FakeGrbl({22: 0}), {}, 'set homing to "none"'),
        (lambda: FakeGrbl({110: 0.0}), {}, r"\$110"),
        (FakeGrbl, {"homing": "none"}, "is set to home itself"),
        (FakeGrbl, {"travel_mm": 151}, "can travel 150.000 mm"),
        (FakeZaber, {"travel_mm": 151}, "can travel 150.000 mm"),
        (FakeZaber, {"axis": 2}, "BADAXIS"),
        (FakeThorlabs, {"travel_mm": 300}, "can travel 150.000 mm"),
        (FakeThorlabs, {"speed_mm_s": 80}, "Lower speed_mm_s"),
        (lambda: FakeThorlabs(model="KDC101"), {}, "KDC101"),
        (lambda: FakeFluidNc({22: 0}), {}, "homing cycle in FluidNC's configuration"),
        (FakeLookUp3D, {"speed_mm_s": 1.1}, "between 1.18 and 50"),
        (FakeLookUp3D, {"speed_mm_s": 51}, "between 1.18 and 50"),
    ],
)
def test_profile_that_does_not_fit_is_refused_on_opening_and_frees_the_port(make, settings, advice):
    with make() as fake:
        for _ in range(2):
            with pytest.raises(DeviceError, match=advice):
                open_stage(fake.settings(**settings), pytest.fail)
    assert fake.carriage.lowest_mm == fake.carriage.highest_mm


def test_grbl_is_reset_only_if_no_banner_comes(monkeypatch):
    with connected(fake := FakeGrbl()):
        assert b"\x18" not in fake.heard
    monkeypatch.setattr(serial_link, "BOOT_S", 0.05)
    with connected(fake := FakeGrbl(resets_on_open=False)) as stage:
        assert b"\x18" in fake.heard
        assert stage.homed


def test_grbl_gets_bare_line_feeds_a_feed_and_a_dwell_at_negative_positions():
    with connected(fake := FakeGrbl()) as stage:
        stage.move_to(10, Progress())
    assert b"\r" not in fake.heard
    assert b"G1 X-11.5000 F2400.00\nG4 P0.01\n" in fake.heard


def test_grbl_direction_lost_from_its_settings_is_not_guessed():
    with FakeGrbl({23: 1}) as fake, impatient():
        fake.spoil_reply = lambda data: data.replace(b"$23=", b"$2\xb3=")
        with pytest.raises(DeviceError, match="garbage"):
            open_stage(fake.settings(), pytest.fail)


def test_grbl_work_positions_are_turned_into_machine_positions():
    fake = FakeGrbl({10: 0})
    fake.work_offset_mm = -33.3
    with connected(fake) as stage:
        assert stage.move_to(30, Progress()) == pytest.approx(30, abs=0.002)
    assert fake.board_mm == pytest.approx(30 + APPROACH_MM)


@pytest.mark.parametrize(("alarm", "advice"), [(8, "pull off"), (9, "homes Z first")])
def test_grbl_ok_after_a_failed_homing_is_no_success_and_nothing_is_unlocked(alarm, advice):
    fake = FakeGrbl()
    fake.homing_alarm = alarm
    with connected(fake, home=False) as stage:
        with pytest.raises(DeviceError, match=advice):
            stage.home(Progress())
        assert not stage.homed
    assert b"$X" not in fake.heard


def test_grbl_homes_one_axis_only_where_its_build_can():
    with connected(fake := FakeGrbl(), home=False, homing="axis") as stage:
        with pytest.raises(DeviceError, match="cannot home one axis alone"):
            stage.home(Progress())
        fake.homes_one_axis = True
        stage.home(Progress())
        assert fake.board_mm == pytest.approx(APPROACH_MM)


def test_grbl_without_switches_starts_where_the_user_puts_it():
    prompts = []
    with connected(fake := FakeGrbl({22: 0}), homing="none", prompt=prompts.append) as stage:
        stage.move_to(10, Progress())
    assert len(prompts) == 1
    assert fake.board_mm == pytest.approx(20 + APPROACH_MM + 10)


def test_stop_from_a_window_does_not_wait_for_its_own_prompt():
    def prompt(_):
        window = threading.Thread(target=stage.stop, daemon=True)
        window.start()
        window.join(30)
        assert not window.is_alive()

    with connected(FakeGrbl({22: 0}), home=False, homing="none", prompt=prompt) as stage:
        stage.home(Progress())


def test_grbl_is_held_to_rest_before_it_is_reset():
    fake = FakeGrbl()
    with connected(fake) as stage, in_mid_move(fake, stage.stop), pytest.raises(Cancelled):
        stage.move_to(90, Progress())
    assert b"\x18" in fake.heard
    assert fake.alarms == []


def test_grbl_silence_after_a_soft_limit_is_ended_by_a_reset():
    with connected(fake := FakeGrbl()) as stage:
        fake.stored[130] = 50.0
        with pytest.raises(DeviceError, match=r"soft limit.*again\.$"):
            stage.move_to(90, Progress())
        stage.home(Progress())
        assert stage.move_to(10, Progress()) == pytest.approx(10)


def test_grbl_limit_switch_touched_at_rest_does_not_block_homing():
    with connected(fake := FakeGrbl()) as stage:
        fake.alarm(1)
        with pytest.raises(DeviceError, match="limit switch"):
            stage.position_mm()
        stage.home(Progress())
        assert stage.homed


@pytest.mark.parametrize("make", [FakeGrbl, FakeFluidNc])
def test_grbl_holds_its_motor_between_moves_and_gets_its_own_setting_back(make):
    with connected(fake := make(), home=False) as stage:
        assert not fake.holds_motor
        stage.home(Progress())
        stage.move_to(10, Progress())
        with in_mid_move(fake, stage.stop), pytest.raises(Cancelled):
            stage.move_to(90, Progress())
        stage.move_to(5, Progress())
        assert (fake.holds_motor, fake.releases) == (True, 0)
    assert fake.stored[1] == 25


def test_grbl_that_holds_already_is_not_written_to():
    with connected(fake := FakeGrbl({1: 255})):
        pass
    assert b"$1=" not in fake.heard


def test_grblhal_is_told_which_bit_lets_one_axis_home(monkeypatch):
    monkeypatch.setattr(serial_link, "BOOT_S", 0.05)
    with FakeGrblHal({22: 5}) as fake, pytest.raises(DeviceError, match=r"Set \$22=7"):
        open_stage(fake.settings(homing="axis"), pytest.fail)
    with connected(fake := FakeGrblHal({22: 3}), homing="axis") as stage:
        fake.homing_alarm = 9
        with pytest.raises(DeviceError, match=r"\$44"):
            stage.home(Progress())


def test_fluidnc_is_given_time_to_start():
    with connected(fake := FakeFluidNc(boot_s=serial_link.BOOT_S + 0.2)) as stage:
        assert stage.homed
    assert b"\x18" not in fake.heard


def test_zaber_that_is_parked_is_named():
    with connected(fake := FakeZaber(), home=False) as stage:
        fake.parked = True
        with pytest.raises(DeviceError, match="Unpark"):
            stage.home(Progress())


def test_zaber_rejection_is_no_acceptance():
    with connected(FakeZaber(), home=False, speed_mm_s=400) as stage, pytest.raises(DeviceError, match="BADDATA"):
        stage.home(Progress())


def test_zaber_stall_is_named_and_homing_clears_it():
    with connected(fake := FakeZaber()) as stage:
        with in_mid_move(fake, fake.stall), pytest.raises(DeviceError, match="stalled"):
            stage.move_to(90, Progress())
        stage.home(Progress())
        assert stage.homed


def test_zaber_order_spoilt_on_its_way_is_repeated_not_obeyed():
    with connected(fake := FakeZaber()) as stage:
        fake.spoil_request = lambda data: data.replace(b"abs 1", b"abs 9") if fake.heard.count(b"abs 1") == 1 else data
        stage.move_to(10, Progress())
    assert fake.heard.count(b"abs 1") >= 2
    assert fake.carriage.highest_mm == 20


def test_thorlabs_gets_flow_control_and_the_documented_bytes():
    with connected(fake := FakeThorlabs()) as stage:
        assert fake.line_settings()[2] & termios.CRTSCTS
        stage.move_to(9.5, Progress())
    assert bytes.fromhex("43 04 01 00 50 01") in fake.heard
    assert bytes.fromhex("53 04 06 00 d0 01 01 00 00 80 3e 00") in fake.heard


def test_thorlabs_keeps_reporting_after_50_moves():
    with connected(FakeThorlabs()) as stage:
        assert [stage.move_to(stop, Progress()) for stop in range(55)] == pytest.approx(range(55))


@pytest.mark.parametrize(
    ("fault", "advice"),
    [(FakeThorlabs.hit_limit, "limit switch"), (lambda fake: fake.report_fault("Time Out"), "Time Out")],
)
def test_thorlabs_fault_in_mid_move_is_named(fault, advice):
    with connected(fake := FakeThorlabs()) as stage:
        with in_mid_move(fake, lambda: fault(fake)), pytest.raises(DeviceError, match=advice):
            stage.move_to(90, Progress())
        assert not fake.carriage.moving


def test_thorlabs_bare_stop_message_is_heeded():
    with (
        connected(fake := FakeThorlabs(bare_endings=True)) as stage,
        in_mid_move(fake, fake.hit_limit),
        pytest.raises(DeviceError, match="limit switch"),
    ):
        stage.move_to(90, Progress())


def test_thorlabs_homing_ends_though_noise_ate_its_last_message():
    fake = FakeThorlabs()
    fake.spoil_reply = lambda data: b"" if data.startswith(b"\x44\x04") else data

    def hurry():
        wait_until(lambda: b"\x29\x04" in fake.heard.partition(b"\x43\x04")[2])
        fake.speedup = 1000

    with connected(fake, home=False) as stage, in_mid_move(fake, hurry):
        stage.home(Progress())
    assert fake.board_mm == pytest.approx(APPROACH_MM)


def test_lookup3d_relative_steps_add_up_to_no_drift():
    with connected(fake := FakeLookUp3D()) as stage:
        for stop in range(1, 21):
            stage.move_to(stop * 0.117, Progress())
    assert fake.board_mm - APPROACH_MM == pytest.approx(20 * 0.117, abs=0.5 / 80)
    assert b"\rmove 40\r" in fake.heard
    assert b"\n" not in fake.heard


def test_lookup3d_ready_at_a_limit_switch_is_no_arrival():
    with connected(FakeLookUp3D(length_mm=60)) as stage:
        with pytest.raises(DeviceError, match=r"60\.00 mm from home, at a limit switch"):
            stage.move_to(90, Progress())
        assert not stage.homed


def test_lookup3d_moved_by_its_buttons_is_not_believed():
    with connected(fake := FakeLookUp3D()) as stage:
        fake.carriage.go(3, 50)
        wait_until(lambda: not fake.carriage.moving)
        with pytest.raises(DeviceError, match="blocked, moved or reset"):
            stage.position_mm()


@pytest.mark.parametrize("speed_mm_s", [1.2, 50])
def test_lookup3d_keeps_the_speeds_at_both_ends_of_its_range(speed_mm_s):
    with connected(fake := FakeLookUp3D(), speed_mm_s=speed_mm_s):
        assert fake.carriage.speed_mm_s == pytest.approx(speed_mm_s)


def test_lookup3d_says_that_its_homing_cannot_be_stopped():
    fake = FakeLookUp3D(start_mm=140)
    with (
        connected(fake, home=False) as stage,
        in_mid_move(fake, stage.stop),
        pytest.raises(DeviceError, match="cut its power"),
    ):
        stage.home(Progress())


def test_hand_moved_stage_asks_for_marks_that_exist_and_from_below():
    prompts = []
    stage = open_stage(ManualSettings(travel_mm=10.4, resolution_mm=0.5), prompts.append)
    stage.home(Progress())
    assert [stage.move_to(wanted_mm, Progress()) for wanted_mm in (3.3, 3.4, 10.4, 1)] == [3.5, 3.5, 10, 1]
    assert ["too far" in words for words in prompts] == [True, False, False, True]


def test_hand_moved_stage_stopped_at_a_prompt_forgets_its_position():
    stage = open_stage(ManualSettings(travel_mm=10), lambda words: "5 mm" in words and stage.stop())
    stage.home(Progress())
    with pytest.raises(Cancelled):
        stage.move_to(5, Progress())
    assert not stage.homed
