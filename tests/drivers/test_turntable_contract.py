"""What every turntable promises. A fake's carriage is then the table, in its controller's own unit."""

import math
import re
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.devices import open_devices
from nelu3d.drivers.stage.connect import open_turntable
from nelu3d.profiles.rig import RigProfile
from nelu3d.profiles.stage import (
    GrblTableSettings,
    HorusSettings,
    ManualTableSettings,
    MarlinSettings,
    ThorlabsTableSettings,
    ZaberTableSettings,
)
from tests.drivers.fakes.grbl import FakeGrbl
from tests.drivers.fakes.horus import FakeHorus
from tests.drivers.fakes.marlin import FakeMarlin
from tests.drivers.fakes.thorlabs import FakeThorlabs
from tests.drivers.fakes.zaber import STEP_MM, FakeZaber
from tests.drivers.serial_benches import in_mid_move

APPROACH_DEG = 1
MECHANICS = {"length_mm": 1000, "speedup": 5000}


def grbl(homing):
    """36,000 steps a turn at 250 steps a unit make 2.5 degrees of each unit."""
    fake = FakeGrbl({22: int(homing != "none")}, axis="Y", start_mm=20 * (homing != "none"), **MECHANICS)
    return fake, GrblTableSettings, {"axis": "Y", "homing": homing, "steps_per_turn": 36_000}, 2.5


def zaber():
    fake = FakeZaber(**MECHANICS)
    fake.stored["limit.cycle.dist"] = 1_536_000
    return fake, ZaberTableSettings, {}, 360 / 1_536_000 / STEP_MM


def thorlabs(controller, model, counts_per_deg, speed_per_count, bay=1):
    fake = FakeThorlabs(model=controller, bay=bay, **MECHANICS)
    fake.counts_per_mm, fake.speed_per_count = counts_per_deg, speed_per_count
    return fake, ThorlabsTableSettings, {"model": model, "bay": bay}, 1


def marlin(**build):
    """36,000 steps a turn at 80 steps a unit make 0.8 degrees of each unit."""
    fake = FakeMarlin(axis="Y", start_mm=0, **build, **MECHANICS)
    return fake, MarlinSettings, {"axis": "Y", "steps_per_turn": 36_000}, 0.8


MOTORS = {
    "marlin": marlin,
    "marlin with a display": lambda: marlin(splash_s=1.2, ok="ok P15 B3"),
    "horus": lambda: (FakeHorus(start_mm=0, **MECHANICS), HorusSettings, {}, 1),
    "grbl": lambda: grbl("none"),
    "grbl with a switch": lambda: grbl("all"),
    "zaber": zaber,
    "PRM1": lambda: thorlabs("KDC101", "PRM1", 1919.64186, 2048 / 6e6 * 65536),
    "K10CR1": lambda: thorlabs("K10CR1", "K10CR1", 136533.33, 53.68),
    "HDR50": lambda: thorlabs("BSC201", "HDR50", 75093.3, 53.68),
    "HDR50 in a bay": lambda: thorlabs("BSC203", "HDR50", 75093.3, 53.68, bay=2),
}


@pytest.fixture(params=[*MOTORS, "manual"])
def bench(request):
    """`true_deg` tells where the table really stands."""
    with ExitStack() as stack:
        if request.param == "manual":
            marks = [20.0]
            table = open_turntable(
                ManualTableSettings(resolution_deg=0.01),
                lambda words: marks.append(float(re.search(r"to (\S+) degrees", words)[1])),
            )
            yield SimpleNamespace(table=table, true_deg=lambda: marks[-1], within_deg=0.01)
            return
        fake, kind, settings, deg_per_unit = MOTORS[request.param]()
        stack.enter_context(fake)
        table = stack.enter_context(closing(open_turntable(kind(port=fake.port, settle_s=0, **settings), pytest.fail)))
        yield SimpleNamespace(
            table=table,
            true_deg=lambda: fake.board_mm * deg_per_unit - APPROACH_DEG,
            fake=fake,
            within_deg=0.06 if request.param == "horus" else 0.01,  # half of a Ciclop's coarse step
            speed_deg_s=lambda: fake.carriage.speed_mm_s * deg_per_unit,
        )


def test_nothing_turns_before_homing(bench):
    start_deg = bench.true_deg()
    assert not bench.table.homed
    with pytest.raises(DeviceError, match=r"turntable does not know.*Home it"):
        bench.table.turn_to(5, Progress())
    bench.table.stop()
    bench.table.close()
    assert bench.true_deg() == start_deg


def test_table_is_where_it_says_from_either_side_and_all_the_way_round(bench):
    table = bench.table
    table.home(Progress())
    assert table.homed
    for wanted_deg in (0, 22.5, 22.4, 337.5, 360, 0):
        found_deg = table.turn_to(wanted_deg, Progress())
        assert (found_deg, table.angle_deg(), bench.true_deg()) == pytest.approx([wanted_deg] * 3, abs=bench.within_deg)


def test_a_turn_that_is_out_of_range_or_cancelled_never_starts(bench):
    bench.table.home(Progress())
    for wanted_deg in (-0.01, 360.01, math.nan):
        with pytest.raises(DeviceError, match="from 0 to 360"):
            bench.table.turn_to(wanted_deg, Progress())
    cancelled = Progress()
    cancelled.cancel()
    with pytest.raises(Cancelled):
        bench.table.turn_to(5, cancelled)
    assert bench.true_deg() == pytest.approx(0, abs=bench.within_deg)


@pytest.mark.parametrize("bench", MOTORS, indirect=True)
def test_a_motor_turns_at_the_set_speed_and_stops_in_mid_turn(bench):
    bench.table.home(Progress())
    with in_mid_move(bench.fake, bench.table.stop), pytest.raises(Cancelled):
        bench.table.turn_to(300, Progress())
    assert bench.speed_deg_s() == pytest.approx(10, rel=1e-3)
    assert bench.table.angle_deg() == pytest.approx(bench.true_deg(), abs=0.01)
    assert bench.true_deg() < 150


@pytest.mark.parametrize(("bench", "keeps"), [("grbl", False), ("grbl with a switch", True)], indirect=["bench"])
def test_only_a_table_with_a_switch_keeps_its_zero(bench, keeps):
    assert bench.table.keeps_zero == keeps


def test_a_coarse_motor_reports_the_step_that_it_reached():
    with FakeGrbl({22: 0}, **MECHANICS) as fake:
        settings = GrblTableSettings(port=fake.port, steps_per_turn=200, settle_s=0, approach_deg=0)
        with closing(open_turntable(settings, pytest.fail)) as table:
            table.home(Progress())
            assert table.turn_to(22, Progress()) == pytest.approx(21.6, abs=0.01)


@pytest.mark.parametrize(
    ("make", "kind", "settings", "advice"),
    [
        (FakeZaber, ZaberTableSettings, {}, "not a rotary stage"),
        (FakeThorlabs, ThorlabsTableSettings, {"model": "PRM1"}, "'LTS150', which does not drive a PRM1"),
        (FakeGrbl, GrblTableSettings, {"steps_per_turn": 90_000, "homing": "all"}, "soft limits"),
        (FakeGrbl, GrblTableSettings, {"steps_per_turn": 3200, "axis": "A"}, "check the profile's axis"),
        (FakeGrbl, GrblTableSettings, {"steps_per_turn": 90_000}, "soft limits"),
        (FakeGrbl, HorusSettings, {}, "does not answer"),
    ],
)
def test_a_device_that_is_not_the_profiles_turntable_is_refused(make, kind, settings, advice):
    with make() as fake, pytest.raises(DeviceError, match=advice):
        open_turntable(kind(port=fake.port, **settings), pytest.fail)


def test_a_stage_and_a_turntable_take_turns_on_one_controller():
    with FakeGrbl({22: 0}) as fake:
        tables = {
            "camera": {"driver": "genicam"},
            "projector": {"driver": "screen"},
            "board": {"columns": 20, "rows": 14, "square_mm": 12, "marker_mm": 9},
            "stage": fake.settings(homing="none"),
            "turntable": {"driver": "grbl", "port": fake.port, "axis": "Y", "steps_per_turn": 3200},
        }
        devices = open_devices(RigProfile.model_validate(tables), pytest.fail)
        try:
            assert all(state.connected for state in devices.connect(["stage", "turntable", "stage"]))
        finally:
            devices.disconnect()


@pytest.mark.parametrize("soft_limits", [0, 1])
def test_a_table_beside_a_stage_that_homes_is_unlocked_only_when_allowed_and_the_stage_stays(soft_limits):
    def decline(_words):
        raise Cancelled

    with FakeGrbl({20: soft_limits}, axis="Y", start_mm=0, **MECHANICS) as fake:
        settings, asked = GrblTableSettings(port=fake.port, axis="Y", steps_per_turn=36_000, settle_s=0), []
        with closing(open_turntable(settings, decline)) as table, pytest.raises(Cancelled):
            table.home(Progress())
        assert b"$X" not in fake.heard
        with closing(open_turntable(settings, asked.append)) as table:
            table.home(Progress())
            assert table.turn_to(300, Progress()) == pytest.approx(300, abs=0.01)
            assert abs(fake.carriage.motor_mm) * 2.5 == pytest.approx(300 + APPROACH_DEG, abs=0.01)
    assert (len(asked), fake.alarms, b"$H" in fake.heard, b"G1 X" in fake.heard) == (1, [], False, False)


@pytest.mark.parametrize(
    ("bench", "as_left", "value"), [("marlin", "soft_endstops", True), ("horus", "powered", False)], indirect=["bench"]
)
def test_what_was_switched_for_turning_is_put_back(bench, as_left, value):
    bench.table.home(Progress())
    assert getattr(bench.fake, as_left) is not value
    bench.table.close()
    assert getattr(bench.fake, as_left) is value


@pytest.mark.parametrize("bench", ["marlin", "horus"], indirect=True)
def test_a_board_that_restarts_in_mid_turn_is_named(bench):
    bench.table.home(Progress())
    with in_mid_move(bench.fake, bench.fake.power_cycle), pytest.raises(DeviceError, match="was reset"):
        bench.table.turn_to(300, Progress())
    assert not bench.table.homed


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: marlin(must_home=True), "NO_MOTION_BEFORE_HOMING"),
        (lambda: (FakeThorlabs(model="BSC201", switches=(1, 1)), ThorlabsTableSettings, {"model": "HDR50"}), "Kinesis"),
    ],
)
def test_a_controller_that_is_set_up_not_to_move_says_so(make, advice):
    fake, kind, settings, *_ = make()
    with (
        fake,
        closing(open_turntable(kind(port=fake.port, **settings), pytest.fail)) as table,
        pytest.raises(DeviceError, match=advice),
    ):
        table.home(Progress())


@pytest.mark.parametrize("bench", ["HDR50 in a bay"], indirect=True)
def test_a_rotation_stage_may_pass_its_switch_and_keeps_its_polarity(bench):
    bench.fake.switches = 0x83, 0x81
    bench.table.home(Progress())
    assert bench.fake.switches == (0x85, 0x81)
