"""What every camera promises, whatever is behind it."""

import shutil
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera import genicam_camera, usb
from nelu3d.drivers.camera.genicam import open_camera
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.profiles.camera import GenicamSettings
from nelu3d.profiles.virtual import VirtualSettings
from tests.drivers.fakes.genicam import FakeCamera
from tests.drivers.fakes.tethered import Tethered
from tests.drivers.fakes.webcam import FakeWebcam, Lamp
from tests.drivers.producers import TLSIMU, VIKY

PRODUCERS = {
    "viky": GenicamSettings(producers=[VIKY], serial="1", region=(0, 0, 120, 100), pixel_format="RGBa8"),
    "TLSimu": GenicamSettings(producers=[TLSIMU], serial="SN_InterfaceA_0", region=(0, 0, 64, 48)),
}
LIT = ["virtual-lcd", "triggered", "free-running"]  # The real producers draw pictures of their own.
TONED = ["usb-V4L2", "usb-DIRECTSHOW", "folder"]  # with a tone curve, and no gain
STROBED = ["virtual-analog", "triggered", "free-running"]


def virtual_bench(kind):
    size = {"width": 64, "height": 48, "projector_width": 64, "projector_height": 48}
    rig = VirtualRig(VirtualSettings(kind=kind, room_light=0, **size), film=np.full((48, 64), 90, np.uint8))
    return SimpleNamespace(
        camera=rig.camera,
        light=lambda on: rig.projector.show(np.full((48, 64), 255 * on, np.uint8)),
        flash=lambda pairs: rig.projector.fire(pairs, 2000),
        unplug=lambda: rig.unplug("camera"),
    )


def stand_in_bench(triggers, monkeypatch, tmp_path):
    level = [0.0]
    fake = FakeCamera(lambda exposure_us: np.full((48, 64), level[0] * exposure_us / 40_000), triggers=triggers)

    def light(share):
        level[0] = float(share)

    def flash(pairs):
        for share in (0.3, 1) * pairs:
            light(share)
            fake.pulse()

    for name in ("TRANSFER_S", "PAIR_GAP_S", "QUIET_S"):
        monkeypatch.setattr(genicam_camera, name, 0.005)
    camera = open_camera(fake.plug_in(monkeypatch, tmp_path))
    return SimpleNamespace(camera=camera, light=light, flash=flash, unplug=lambda: setattr(fake, "unplugged", True))


def usb_bench(backend, monkeypatch):
    clock = SimulatedClock()
    fake = FakeWebcam(Lamp(clock, np.zeros((48, 64))), clock, (64, 48), backend)
    return SimpleNamespace(
        camera=usb.open_camera(fake.plug_in(monkeypatch), clock),
        light=lambda on: fake.light.show(np.full((48, 64), 0.5 * on)),
        unplug=lambda: setattr(fake, "unplugged", True),
    )


def folder_bench(tmp_path):
    level = [100]
    fake = Tethered(tmp_path / "photos", lambda: np.full((48, 64, 3), level[0]))
    camera = fake.open()
    camera.grab = partial(camera.grab, fake.obliging())
    return SimpleNamespace(
        camera=camera, light=lambda on: level.insert(0, 200 * on), unplug=lambda: shutil.rmtree(fake.folder)
    )


@pytest.fixture
def bench(request, monkeypatch, tmp_path):
    name = request.param
    if name in PRODUCERS:
        bench = SimpleNamespace(camera=open_camera(PRODUCERS[name]))
    elif name.startswith("virtual-"):
        bench = virtual_bench(name.removeprefix("virtual-"))
    elif name in TONED:
        bench = folder_bench(tmp_path) if name == "folder" else usb_bench(name.removeprefix("usb-"), monkeypatch)
    else:
        bench = stand_in_bench(("Software", "Line0") if name == "triggered" else ("Line0",), monkeypatch, tmp_path)
    with closing(bench.camera):
        yield bench


def on(names):
    return pytest.mark.parametrize("bench", names, indirect=True)


def signal(camera, frame=None):
    return (camera.grab() if frame is None else frame).mean() - camera.info.black_level


@on([*PRODUCERS, *LIT, *TONED, "virtual-analog"])
def test_frames_are_as_the_info_says_and_belong_to_the_caller(bench):
    info = bench.camera.info
    first, second = bench.camera.grab(), bench.camera.grab()
    assert first.shape in ((info.region[3], info.region[2]), (info.region[3], info.region[2], 3))
    assert first.dtype in (np.uint8, np.uint16)
    assert 0 <= info.black_level < info.clip_level <= np.iinfo(first.dtype).max
    assert info.model
    assert info.serial
    assert first.flags.writeable
    assert not np.shares_memory(first, second)
    bench.camera.close()  # The fixture closes it again, which must do no harm.


@on([*LIT, *TONED])
def test_a_frame_shows_the_light_of_now(bench):
    signals = []
    for lit in (True, False, True, False):
        bench.light(lit)
        signals.append(signal(bench.camera))
    assert min(signals[::2]) > 5 * max(*signals[1::2], 1)


@on(LIT)
def test_counts_follow_exposure_and_gain_from_the_next_frame(bench):
    camera = bench.camera
    bench.light(True)
    short_us = camera.set_exposure(4000)
    short = signal(camera)
    long_us = camera.set_exposure(8000)
    assert signal(camera) / short == pytest.approx(long_us / short_us, rel=0.03)
    camera.set_exposure(short_us)
    gain_db = camera.set_gain(6)
    assert signal(camera) / short == pytest.approx(10 ** (gain_db / 20), rel=0.03)


@on([*LIT, *TONED])
def test_settings_out_of_range_return_what_was_taken(bench):
    camera = bench.camera
    assert (camera.set_exposure(0.1), camera.set_exposure(1e12)) == camera.info.exposure_limits_us
    assert 0 == camera.set_gain(-5) <= camera.set_gain(1000) < 1000
    assert (camera.set_gain(1000) > 0) == camera.info.linear


@on(STROBED)
def test_triggered_frames_alternate_pattern_and_white(bench):
    bench.camera.set_exposure(2000)
    signals = [signal(bench.camera, frame) for frame in bench.camera.grab_triggered(6, lambda: bench.flash(3))]
    assert len(signals) == 6
    assert 0 < max(signals[::2]) < 0.5 * min(signals[1::2])


@on([*STROBED, *TONED])
def test_too_few_triggers_are_an_error(bench):
    with pytest.raises(DeviceError):
        list(bench.camera.grab_triggered(4, lambda: bench.flash(1)))


@on([*LIT, *TONED])
def test_an_unplugged_camera_raises_a_device_error(bench):
    bench.unplug()
    for call in (bench.camera.grab, lambda: bench.camera.set_exposure(1000), lambda: bench.camera.set_gain(1)):
        with pytest.raises(DeviceError):
            call()
