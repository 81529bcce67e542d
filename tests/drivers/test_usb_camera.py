"""The USB camera's driver, against a webcam with a webcam's faults."""

import cv2
import numpy as np
import pytest

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.usb import open_camera
from nelu3d.drivers.clock import SimulatedClock
from tests.drivers.fakes.webcam import FakeWebcam, Lamp

SIZE = 64, 48
both = pytest.mark.parametrize("backend", ["V4L2", "DIRECTSHOW"])


def webcam(backend="V4L2", **faults):
    clock = SimulatedClock()
    return FakeWebcam(Lamp(clock, np.full(SIZE[::-1], 0.2)), clock, SIZE, backend, **faults)


def opened(fake, monkeypatch, **settings):
    return open_camera(fake.plug_in(monkeypatch, **settings), fake.clock)


@both
@pytest.mark.parametrize(
    "faults", [{"queue": 1, "delay": 0}, {}, {"queue": 32}, {"rate_hz": 5}, {"blend": 0.55}, {"delay": 3}], ids=str
)
def test_no_row_of_a_frame_holds_earlier_light(backend, faults, monkeypatch):
    fake = webcam(backend, **faults)
    camera = opened(fake, monkeypatch)
    share = camera.set_exposure(10_000) / 10_000
    for level, pause_s in zip([0.9, 0.05] * 4, [0, 0, 3, 3, 0.05, 0.11, 0.02, 0.4], strict=True):
        fake.clock.sleep(pause_s)
        fake.light.show(np.full(SIZE[::-1], level))
        rows = camera.grab().mean((1, 2))
        assert np.abs(rows - 255 * (share * level) ** (1 / 2.2)).max() < 1.5


def test_a_busy_computer_is_not_taken_for_an_empty_queue(monkeypatch):
    fake = webcam(queue=16)
    camera, grab, pauses_s = opened(fake, monkeypatch), fake.grab, iter([0, 0.02, 0, 0.02])
    fake.clock.sleep(2)
    fake.light.show(np.zeros(SIZE[::-1]))
    fake.grab = lambda: (fake.clock.sleep(next(pauses_s, 0)), grab())[1]
    assert camera.grab().max() == 0


def test_a_moving_scene_still_gives_frames_for_the_live_view(monkeypatch):
    fake = webcam()
    camera = opened(fake, monkeypatch)
    fake.light = lambda time_s: np.full(SIZE[::-1], 0.5 + 0.4 * np.sin(40 * time_s))
    began_s = fake.clock.now()
    assert camera.grab().shape == (48, 64, 3)
    assert fake.clock.now() - began_s < 0.7


@both
def test_everything_automatic_is_turned_off_and_colours_come_in_rgb(backend, monkeypatch):
    fake = webcam(backend)
    fake.light.show(np.full((*SIZE[::-1], 3), (0.8, 0.2, 0.05)))
    camera = opened(fake, monkeypatch, focus=40, white_balance_k=5000)
    assert not any(fake.automatic.values())
    controls = cv2.CAP_PROP_GAIN, cv2.CAP_PROP_SHARPNESS, cv2.CAP_PROP_FOCUS, cv2.CAP_PROP_WB_TEMPERATURE
    assert [fake.values[control] for control in controls] == [0, 1, 40, 5000]
    assert camera.info.optics == "focus 40, contrast 127"
    assert (np.diff(camera.grab().mean((0, 1))) < -40).all()


@pytest.mark.parametrize(
    ("backend", "mute", "limits_us", "taken_us"),
    [
        ("V4L2", False, (300, 204_700), 16_700),
        ("V4L2", True, (100, 1e6), 16_700),
        ("DIRECTSHOW", False, (1e6 / 2048, 250_000), 15_625),
        ("DIRECTSHOW", True, (1e6 / 16_384, 1e6), 15_625),
    ],
)
def test_exposure_is_in_microseconds_on_each_back_end(backend, mute, limits_us, taken_us, monkeypatch):
    fake = webcam(backend)
    fake.mute = mute
    camera = opened(fake, monkeypatch)
    assert camera.info.exposure_limits_us == limits_us
    assert camera.set_exposure(16_667) == taken_us
    assert camera.grab().mean() == pytest.approx(255 * (0.2 * taken_us / 10_000) ** (1 / 2.2), abs=1)
    assert (taken_us in camera.info.exposure_steps_us) == (backend == "DIRECTSHOW")


@both
@pytest.mark.parametrize(
    ("plain_sizes", "settings", "compressed", "size"),
    [
        ([(32, 24), SIZE], {}, False, SIZE),
        ([(32, 24)], {}, True, SIZE),
        ([(32, 24), SIZE], {"compressed": True}, True, SIZE),
        ([(32, 24)], {"resolution": (32, 24)}, False, (32, 24)),
    ],
)
def test_frames_are_compressed_only_for_a_reason(backend, plain_sizes, settings, compressed, size, monkeypatch):
    fake = webcam(backend)
    fake.sizes[fake.backend.uncompressed] = plain_sizes
    info = opened(fake, monkeypatch, **settings).info
    assert (info.pixel_format, info.region[2:]) == ("MJPG" if compressed else fake.backend.uncompressed, size)


def test_a_camera_is_chosen_by_a_part_of_its_name_or_by_its_path(monkeypatch):
    names = "Integrated Camera", "C920", "C920 Pro"
    for name in ("pro", "/dev/video92"):
        assert opened(webcam(), monkeypatch, names=names, name=name).info.model == "C920 Pro"
    assert opened(webcam(), monkeypatch, names=names[::-1][:2], name="c920").info.model == "C920"


@pytest.mark.parametrize(
    ("state", "settings", "advice"),
    [
        ({}, {"names": ("Laptop", "C920")}, "Several cameras.*Laptop at /dev/video90; C920.*camera.name"),
        ({}, {"name": "Brio"}, "No camera is named Brio. Connected: HD Pro"),
        ({}, {"names": ()}, "No USB camera was found"),
        ({}, {"resolution": (60, 50)}, r"nearest is \[64, 48\]"),
        ({}, {"focus": 900}, "cannot be set to the focus 900"),
        ({"busy": True}, {}, "other program"),
        ({"unplugged": True}, {}, "sends no pictures"),
        ({"set": lambda control, value: True}, {}, "keeps its automatic white balance on"),
        ({"read": lambda: cv2.imdecode(np.zeros(0, np.uint8), 1)}, {}, "The camera failed"),
    ],
)
def test_a_camera_that_cannot_be_used_is_refused_and_released(state, settings, advice, monkeypatch):
    fake = webcam()
    vars(fake).update(state)
    with pytest.raises(DeviceError, match=advice):
        opened(fake, monkeypatch, **settings)
    assert not fake.is_open


def test_a_grab_can_be_cancelled(monkeypatch):
    camera, progress = opened(webcam(), monkeypatch), Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        camera.grab(progress)


@both
@pytest.mark.parametrize("tells_rate", [True, False])
@pytest.mark.parametrize(("settings", "size"), [({}, (48, 36)), ({"min_rate_hz": 0}, SIZE)])
def test_the_largest_mode_is_passed_over_if_it_is_slow(backend, tells_rate, settings, size, monkeypatch):
    fake = webcam(backend)
    plain, fake.tells_rate = fake.backend.uncompressed, tells_rate
    fake.sizes = {plain: [(48, 36), SIZE], "MJPG": [(48, 36)]}
    fake.rates_hz = {(plain, SIZE): 2, (plain, (48, 36)): 5}  # as on a C920
    info = opened(fake, monkeypatch, **settings).info
    assert (info.pixel_format, info.region[2:]) == (plain if settings else "MJPG", size)


@both
def test_white_balance_is_set_and_an_unplugged_camera_gives_no_blank_frame(backend, monkeypatch):
    fake = webcam(backend)
    camera = opened(fake, monkeypatch, white_balance_k=3200)
    assert fake.values[cv2.CAP_PROP_WB_TEMPERATURE] == 3200
    fake.unplugged = True
    with pytest.raises(DeviceError, match="sends no pictures"):
        camera.grab()
