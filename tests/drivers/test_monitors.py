"""Which monitor is the projector, and whether it can show a picture unaltered."""

from dataclasses import replace
from itertools import permutations

import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.projector.monitors import Monitor, find_projector, require_plain_ramps

DESK = Monitor("DP-1", 1920, 1080, 60, primary=True)
BEAMER = Monitor("HDMI-1", 1920, 1080, 60, primary=False, left=1920)
SIDE = Monitor("DP-2", 1920, 1080, 60, primary=False, left=-1920)


def test_the_order_of_the_monitors_does_not_matter():
    assert {find_projector(order, "hdmi-1", (1920, 1080)) for order in permutations([DESK, BEAMER, SIDE])} == {BEAMER}
    assert {find_projector(order, None, None) for order in permutations([DESK, BEAMER])} == {BEAMER}


@pytest.mark.parametrize(
    ("monitors", "name", "resolution", "message"),
    [
        ([DESK, SIDE], "HDMI-1", None, "HDMI-1 is not among the monitors: DP-1 .*, DP-2"),
        ([replace(DESK, primary=False)], None, None, "not among the monitors"),
        ([DESK, BEAMER, SIDE], None, None, "Set projector.monitor"),
        ([DESK, replace(BEAMER, left=0)], "HDMI-1", None, "mirrors DP-1"),
        ([DESK, replace(BEAMER, scaled=True)], None, None, "rescales"),
        ([DESK, BEAMER], None, (1280, 800), r"1920 x 1080.*\[1280, 800\]"),
    ],
)
def test_patterns_never_go_to_a_guessed_or_resampled_monitor(monitors, name, resolution, message):
    with pytest.raises(DeviceError, match=message):
        find_projector(monitors, name, resolution)


def test_the_plain_ramps_of_graphics_drivers_pass_and_a_faint_tint_does_not():
    plain = [[i * 256 for i in range(256)], [i * 257 for i in range(256)], [i * 16 for i in range(4096)], [0] * 256, []]
    require_plain_ramps(BEAMER, plain)
    with pytest.raises(DeviceError, match="night light"):
        require_plain_ramps(BEAMER, [*plain, [i * 252 for i in range(256)]])
