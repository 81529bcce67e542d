"""The strobe driver against the real sketch under simavr. All times are simulated ones."""

import math
import random
import subprocess
import sys
import threading
from contextlib import closing
from itertools import pairwise

import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers import serial_link
from nelu3d.drivers.projector.strobe import frame, open_strobe, parse_reply
from nelu3d.drivers.serial_link import SerialLink, cut_line
from nelu3d.profiles.projector import StrobeSettings
from tests.drivers.fakes.grbl import FakeGrbl
from tests.drivers.fakes.pty_device import wait_until
from tests.drivers.fakes.strobe import PATTERN, TRIGGER, WHITE, SimulatedStrobe


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setattr(serial_link, "REPLY_S", 20)  # a busy machine simulates slowly
    with SimulatedStrobe() as board:
        yield board
    assert all(lines & (PATTERN | WHITE) != PATTERN | WHITE for _, lines in board.edges)


@pytest.fixture
def strobe(board):
    with closing(open_strobe(board.settings(readout_us=1000))) as strobe:
        yield strobe


@pytest.fixture
def order(board):
    """Speaks to the sketch as a host with no limits of its own would."""
    with closing(SerialLink(board.settings(), "strobe", cut_line)) as link:
        link.wait_for(parse_reply, 20)
        yield lambda words: link.ask(frame(1, words), parse_reply)[1]


def assert_stays_dark(board):
    count = len(board.edges)
    board.run(250_000)
    assert (board.active, len(board.edges)) == (0, count)


def test_opening_lights_nothing(board, strobe):
    assert board.edges == []


@pytest.mark.parametrize("exposure_us", [100, 4900, 50_000])
def test_pair_is_pattern_then_white_each_lit_6_us_before_its_trigger(board, strobe, exposure_us):
    strobe.fire(1, exposure_us)
    wait_until(lambda: board.pulses(WHITE))
    assert [lines for _, lines in board.edges] == [PATTERN, PATTERN | TRIGGER, 0, WHITE, WHITE | TRIGGER, 0]
    flashes = board.pulses(PATTERN) + board.pulses(WHITE)
    for flash, trigger in zip(flashes, board.pulses(TRIGGER), strict=True):
        assert 6 <= trigger.start_us - flash.start_us <= 7
        assert trigger.length_us == pytest.approx(exposure_us, abs=2)
    assert flashes[1].start_us - flashes[0].end_us == pytest.approx(1000, abs=2)
    assert_stays_dark(board)


@pytest.mark.parametrize(("rate", "exposure_us", "readout_us"), [(200, 1200, 1000), (450, 500, 500), (2000, 100, 100)])
def test_burst_keeps_count_and_time_while_the_host_talks(board, rate, exposure_us, readout_us):
    pairs, period_us = rate // 3, round(1e6 / rate)
    with closing(open_strobe(board.settings(readout_us=readout_us))) as strobe:
        strobe.fire(pairs, exposure_us, period_us)
        wait_until(lambda: len(board.pulses(WHITE)) == pairs)
        assert_stays_dark(board)
    assert b"ping" in board.heard
    assert [pulse.length_us for pulse in board.pulses(TRIGGER)] == pytest.approx([exposure_us] * 2 * pairs, abs=2)
    starts = [pulse.start_us - board.edges[0][0] for pulse in board.pulses(PATTERN)]
    assert starts == pytest.approx([index * period_us for index in range(pairs)], abs=2)


def test_heartbeat_carries_a_burst_past_the_silence_limit(board, strobe):
    strobe.fire(4, 1000, 400_000)
    wait_until(lambda: len(board.pulses(WHITE)) == 4, 120)


def test_off_from_another_thread_ends_a_burst(board, strobe):
    strobe.fire(1000, 50_000)
    wait_until(lambda: board.edges)
    thread = threading.Thread(target=strobe.off)
    thread.start()
    thread.join()
    assert_stays_dark(board)


def test_killed_host_leaves_the_leds_off_within_a_second(board):
    script = (
        "import sys, time; from nelu3d.drivers.projector.strobe import *; from nelu3d.drivers import serial_link\n"
        "serial_link.REPLY_S = 20\n"
        "open_strobe(StrobeSettings(port=sys.argv[1])).fire(10**6, 1000); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script, board.port]) as host:
        try:
            wait_until(lambda: board.edges)
        finally:
            host.kill()
    board.unplug()
    board.run(1_010_000)
    assert_stays_dark(board)


def test_noise_is_no_sign_of_a_living_host_and_fires_nothing(board, order):
    assert order("fire 1000000 1000 1000 5000") == "ok"
    noise = random.Random(1)
    with board.lock:
        for _ in range(21):
            board.receive(noise.randbytes(90) + b"#2 ping*0000\n#3 fire 9 1000 1000 5000\n")
            board.run(40_000)
    assert_stays_dark(board)
    assert order("ping") == "idle"


@pytest.mark.parametrize(("fault", "limit_us"), [("hang", 40_000), ("kill_timer", 56_000)])
def test_firmware_fault_in_mid_flash_does_not_leave_the_led_on(board, order, fault, limit_us):
    with board.lock:
        board.receive(frame(1, "fire 5 20000 1000 100000"))
        while not board.active:
            board.run(500)
        board.run(500)
        getattr(board, fault)()
        board.run(limit_us)
    [flash] = board.pulses(PATTERN)
    assert 20_100 < flash.length_us < limit_us
    assert_stays_dark(board)


def test_sketch_holds_its_limits_against_a_careless_host(board, order):
    assert order("fire 9 1000 100 3999") == "error duty"
    assert order("fire 9 1000 5000 10000") == "error duty"
    for words in ("0 1000 1000 5000", "1 50001 1000 900000", "1 4294967295 100 500", "1 100 2147483648 5000"):
        assert order(f"fire {words}") == "error range"
    assert order("fire 1") == "error unknown"
    assert board.edges == []


def test_quick_orders_do_not_get_round_the_duty_limit(board, strobe):
    for done in (1, 2):
        strobe.fire(1, 30_000)
        wait_until(lambda done=done: len(board.pulses(WHITE)) == done)
    strobe.fire(9, 30_000)
    wait_until(lambda: len(board.pulses(PATTERN)) >= 3)
    strobe.off()
    count = len(board.pulses(PATTERN))
    strobe.fire(1, 30_000)
    wait_until(lambda: len(board.pulses(PATTERN)) > count)
    for first, second in pairwise(board.pulses(PATTERN)):
        assert first.length_us / (second.start_us - first.start_us) < 0.2501


def test_second_burst_does_not_cut_into_the_first(strobe):
    strobe.fire(1000, 1000, 100_000)
    with pytest.raises(DeviceError, match="still firing"):
        strobe.fire(1, 1000)


def test_impossible_requests_say_what_to_change(board, strobe):
    for request, advice in [
        ((9, 2000, 5000), "only 25% of the time"),
        ((9, 200, 2000), "readout_us"),
        ((1, 60_000), "open the aperture"),
        ((1, math.nan), "not nan"),
        ((1, 1000, math.inf), "up to a minute"),
        ((0, 1000), "0 pairs"),
    ]:
        with pytest.raises(DeviceError, match=advice):
            strobe.fire(*request)
    assert b"fire" not in board.heard


def test_lost_answer_ends_the_burst_instead_of_firing_twice(board, strobe, monkeypatch):
    monkeypatch.setattr(serial_link, "REPLY_S", 0.1)
    board.silent = True
    with pytest.raises(DeviceError, match="does not answer"):
        strobe.fire(1000, 1000)
    wait_until(lambda: b"off" in board.heard)
    board.run(5000)
    assert board.heard.count(b"fire") == 1
    assert_stays_dark(board)


def test_noise_around_messages_and_a_reset_are_survived(board, strobe):
    board.spoil_reply = board.spoil_request = lambda data: b"\xff\x00#7 o" + data
    with board.lock:
        board.opened()
        board.run(10_000)
    strobe.fire(2, 1000)
    wait_until(lambda: len(board.pulses(TRIGGER)) == 4)


def test_pulled_cable_fails_orders_but_not_closing(board, strobe):
    board.unplug()
    with pytest.raises(DeviceError, match="no longer connected"):
        strobe.fire(1, 1000)
    with pytest.raises(DeviceError, match="off by itself"):
        strobe.off()
    strobe.close()
    assert "strobe heartbeat" not in [thread.name for thread in threading.enumerate()]


def test_another_device_on_the_port_is_named_as_such(monkeypatch):
    monkeypatch.setattr(serial_link, "BOOT_S", 0.05)
    monkeypatch.setattr(serial_link, "REPLY_S", 0.05)
    with FakeGrbl() as grbl, pytest.raises(DeviceError, match="upload strobe_firmware"):
        open_strobe(StrobeSettings(port=grbl.port))
