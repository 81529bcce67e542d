import numpy as np
import pytest

from nelu3d.core.errors import Cancelled, DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.clock import RealClock, SimulatedClock
from nelu3d.drivers.projector.contract import ScreenProjector, StrobeProjector
from nelu3d.profiles.virtual import VirtualSettings
from tests.drivers.small_rig import flat, photo, small_rig


def burst(rig, pairs, period_us=5000, frames=None):
    rig.camera.set_exposure(1500)
    return rig.camera.grab_triggered(frames or 2 * pairs, lambda: rig.projector.fire(pairs, 1500, period_us))


def test_a_kind_sets_defaults_but_never_overrides_the_user():
    assert (VirtualSettings(kind="lcd").bits, VirtualSettings(kind="lcd", bits=12).bits) == (8, 12)
    for kind, contract, other in (
        ("lcd", ScreenProjector, StrobeProjector),
        ("analog", StrobeProjector, ScreenProjector),
    ):
        projector = small_rig(kind=kind).projector
        assert isinstance(projector, contract)
        assert not isinstance(projector, other)


def test_a_lagging_projector_shows_the_old_image_then_a_blend_then_the_new():
    rig = small_rig(kind="lcd", lag_frames=2.25)
    rig.projector.show(flat(rig, 0))
    rig.clock.sleep(1)
    rig.projector.show(flat(rig))
    old, blend, new = (rig.camera.grab().mean() for _ in range(3))
    assert old < 0.2 * new
    assert 0.3 < (blend - old) / (new - old) < 0.7


def test_a_burst_alternates_film_and_flash_while_the_object_falls_two_millimetres_a_pair():
    rig = small_rig(kind="analog", scene="falling", width=320, height=240)
    rig.clock.sleep(12.34)
    frames = list(burst(rig, 3))
    assert frames[0].shape == (240, 320, 3)
    assert all(film.mean() < 0.7 * flash.mean() for film, flash in zip(frames[::2], frames[1::2], strict=True))
    times_s = rig.camera.frame_times_s[::2]
    heights = [np.nanmean(rig.camera_model.rays[..., 1] * rig.truth(time_s).depth_mm) for time_s in times_s]
    np.testing.assert_allclose(np.diff(heights), 2, atol=0.3)


def test_missing_triggers_are_an_error_and_not_dark_frames():
    rig = small_rig(kind="analog")
    with pytest.raises(DeviceError, match="2 of 3 triggers"):
        list(burst(rig, 1, frames=3))
    with pytest.raises(DeviceError, match="do not fit"):
        list(burst(rig, 2, period_us=2000))
    frames = burst(rig, 5)
    flash = [next(frames), next(frames)][1]
    rig.projector.off()
    with pytest.raises(DeviceError, match="2 of 10"):
        next(frames)
    assert rig.camera.grab().mean() < 0.1 * flash.mean()


def test_only_the_moving_pawn_moves_during_a_capture():
    for scene, moves in (("pawn", False), ("moving-pawn", True)):
        rig = small_rig(scene=scene)
        first = photo(rig, flat(rig))
        rig.clock.sleep(0.15)
        assert (np.abs(photo(rig, flat(rig)) - first).max() > 500) == moves


def test_unplugged_devices_fail_until_they_are_plugged_in_and_the_stage_forgets_its_home():
    rig = small_rig()
    rig.stage.home(Progress())
    uses = {
        "camera": rig.camera.grab,
        "projector": lambda: rig.projector.show(flat(rig)),
        "stage": rig.stage.position_mm,
    }
    for name, use in uses.items():
        rig.unplug(name)
        with pytest.raises(DeviceError, match=f"{name} is unplugged"):
            use()
        rig.plug(name)
        use()
    with pytest.raises(DeviceError, match="Home it"):
        rig.stage.move_to(10, Progress())


def test_the_stage_carries_the_board_in_simulated_time_and_keeps_to_its_travel():
    rig, progress = small_rig(), Progress()
    rig.mount_board()
    rig.stage.home(progress)
    start_s, depth_mm = rig.clock.now(), rig.truth().depth_mm[60, 80]
    assert rig.stage.move_to(100, progress) == 100
    assert rig.truth().depth_mm[60, 80] - depth_mm == pytest.approx(100, abs=0.3)
    assert rig.clock.now() - start_s > 4
    for position_mm in (-1, 151, float("nan")):
        with pytest.raises(DeviceError, match="outside"):
            rig.stage.move_to(position_mm, progress)
    progress.cancel()
    with pytest.raises(Cancelled):
        rig.stage.move_to(50, progress)
    assert rig.stage.position_mm() == 100


def test_wrong_images_unknown_scenes_and_huge_cameras_are_refused():
    with pytest.raises(ValueError, match="25 megapixels"):
        VirtualSettings(width=8000, height=6000)
    rig = small_rig()
    with pytest.raises(DeviceError, match="256 x 160"):
        rig.projector.show(flat(rig).T)
    with pytest.raises(Refusal, match="Did you mean ball-bar"):
        rig.place("ballbar")


@pytest.mark.parametrize("clock", [RealClock(), SimulatedClock()])
def test_a_clock_never_runs_backwards_and_a_long_wait_can_be_cancelled(clock):
    start_s, progress = clock.now(), Progress()
    clock.sleep(-5)
    clock.sleep(0.03, progress)
    assert clock.now() - start_s > 0.01
    progress.cancel()
    with pytest.raises(Cancelled):
        clock.sleep(3600, progress)
