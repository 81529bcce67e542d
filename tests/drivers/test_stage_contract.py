"""What every stage promises."""

import math
import re
from types import SimpleNamespace

import pytest

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.stage.connect import open_stage
from nelu3d.profiles.stage import ManualSettings
from tests.drivers.serial_benches import APPROACH_MM, FAKES, connected
from tests.drivers.small_rig import small_rig


@pytest.fixture(params=[*FAKES, "manual", "virtual"])
def bench(request):
    """`board_mm` tells where the board really is."""
    if request.param == "virtual":
        rig = small_rig()
        yield SimpleNamespace(stage=rig.stage, board_mm=lambda: rig.stage_mm)
    elif request.param == "manual":
        marks = [20.0]
        stage = open_stage(
            ManualSettings(travel_mm=100), lambda words: marks.append(float(re.search(r"to (\S+) mm", words)[1]))
        )
        yield SimpleNamespace(stage=stage, board_mm=lambda: marks[-1])
    else:
        fake = FAKES[request.param]()
        with connected(fake, home=False) as stage:
            yield SimpleNamespace(stage=stage, board_mm=lambda: fake.board_mm - APPROACH_MM)


def test_nothing_moves_before_homing(bench):
    start_mm = bench.board_mm()
    assert not bench.stage.homed
    with pytest.raises(DeviceError, match="Home it"):
        bench.stage.move_to(5, Progress())
    bench.stage.stop()
    bench.stage.close()
    assert bench.board_mm() == start_mm


def test_board_is_where_the_stage_says_from_either_side_and_at_both_ends(bench):
    stage = bench.stage
    stage.home(Progress())
    assert stage.homed
    assert (stage.position_mm(), bench.board_mm()) == pytest.approx((0, 0), abs=1e-3)
    for wanted_mm in (12.345, 12.4, 12.4, 12.3, 3, 0, stage.travel_mm, 90):
        found_mm = stage.move_to(wanted_mm, Progress())
        assert found_mm == pytest.approx(wanted_mm, abs=0.007)
        assert (stage.position_mm(), bench.board_mm()) == pytest.approx((found_mm, found_mm), abs=1e-3)


def test_move_out_of_the_travel_is_refused_not_clipped(bench):
    bench.stage.home(Progress())
    for wanted_mm in (-0.01, bench.stage.travel_mm + 0.01, math.nan, math.inf):
        with pytest.raises(DeviceError, match="outside the stage's travel"):
            bench.stage.move_to(wanted_mm, Progress())
    assert bench.stage.homed
    assert bench.board_mm() == pytest.approx(0, abs=1e-3)


def test_cancelled_run_starts_no_move(bench):
    bench.stage.home(Progress())
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        bench.stage.move_to(5, progress)
    assert bench.board_mm() == pytest.approx(0, abs=1e-3)


def test_stop_at_rest_does_not_spoil_the_next_move(bench):
    bench.stage.home(Progress())
    bench.stage.stop()
    assert bench.stage.move_to(5, Progress()) == pytest.approx(5, abs=1e-3)
    bench.stage.close()
    bench.stage.close()
    bench.stage.stop()
