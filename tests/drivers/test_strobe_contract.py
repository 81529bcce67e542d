"""What every strobe promises."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers import serial_link
from nelu3d.drivers.projector.contract import ScreenProjector, StrobeProjector
from nelu3d.drivers.projector.strobe import open_strobe
from tests.drivers.fakes.strobe import PATTERN, TRIGGER, SimulatedStrobe
from tests.drivers.small_rig import small_rig


@pytest.fixture(params=["virtual", "sketch"])
def bench(request, monkeypatch):
    """`flashes` gives (is the pattern, start in us, length in us) for the flashes that are yet to be taken."""
    if request.param == "virtual":
        rig = small_rig(kind="analog")

        def flashes():
            taken = iter(rig.projector.next_flash, None)
            return [(each.image is rig.projector.film, each.start_s * 1e6, each.duration_s * 1e6) for each in taken]

        yield SimpleNamespace(strobe=rig.projector, flashes=flashes, skip=lambda: None, unplug=rig.projector.unplug)
        return
    monkeypatch.setattr(serial_link, "REPLY_S", 20)
    with SimulatedStrobe() as board, closing(open_strobe(board.settings(readout_us=500))) as strobe:

        def flashes():
            board.run(100_000)
            lines = dict(board.edges)
            return [(bool(lines[p.start_us] & PATTERN), p.start_us, p.length_us) for p in board.pulses(TRIGGER)]

        yield SimpleNamespace(strobe=strobe, flashes=flashes, skip=board.edges.clear, unplug=board.unplug)


def test_strobe_is_not_taken_for_a_screen(bench):
    assert isinstance(bench.strobe, StrobeProjector)
    assert not isinstance(bench.strobe, ScreenProjector)


def test_burst_alternates_pattern_and_white_at_its_period(bench):
    bench.strobe.fire(3, 1000, 5000)
    patterns, starts_us, lengths_us = zip(*bench.flashes(), strict=True)
    assert patterns == (True, False) * 3
    assert [start_us - starts_us[0] for start_us in starts_us[::2]] == pytest.approx([0, 5000, 10_000], abs=2)
    assert lengths_us == pytest.approx([1000] * 6, abs=2)


@pytest.mark.parametrize("ending", ["off", "close"])
def test_no_flash_follows_the_end(bench, ending):
    bench.strobe.fire(10_000, 1000, 5000)
    getattr(bench.strobe, ending)()
    bench.skip()
    assert bench.flashes() == []


def test_period_too_short_for_the_pair_is_refused(bench):
    with pytest.raises(DeviceError, match="rate"):
        bench.strobe.fire(3, 1000, 1500)
    assert bench.flashes() == []


def test_unplugged_strobe_is_a_device_error(bench):
    bench.unplug()
    with pytest.raises(DeviceError):
        bench.strobe.fire(1, 1000)
