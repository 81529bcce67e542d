"""A camera's locks, proven from its pictures: the real drivers, with a lamp and a webcam that cheats."""

from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from nelu3d.core.capture import Capture
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.usb import open_camera
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.drivers.devices import Devices
from nelu3d.drivers.projector.contract import ScreenMode
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.camera_proof import prove_camera
from nelu3d.scanner.acquisition.focusing import find_sharpest_focus
from nelu3d.scanner.acquisition.screen_photographer import ScreenPhotographer
from tests.drivers.fakes.tethered import Tethered
from tests.drivers.fakes.webcam import SHARPEST, FakeWebcam, Lamp

WIDTH, HEIGHT = 192, 48
LOCKS = {"exposure", "gain", "white balance", "focus"}


def photographer_of(camera, lamp, clock, albedo=0.25, **tables):
    """A wall in a dim room, a part of whose light bounces everywhere."""

    def show(image):
        direct = albedo * np.broadcast_to(np.atleast_3d(image) / 255, (HEIGHT, WIDTH, 3)) ** 2.2
        lamp.show(cv2.GaussianBlur(direct, (0, 0), 0.6) + 0.1 * direct.mean((0, 1)) + 0.002)

    projector = SimpleNamespace(mode=ScreenMode("wall", WIDTH, HEIGHT, 60), show=show)
    profile = RigProfile.model_validate({"virtual": {"kind": "lcd"}} | tables)
    return ScreenPhotographer(Devices({"camera": lambda: camera, "projector": lambda: projector}, clock), profile, {})


def with_webcam(monkeypatch, backend="V4L2", stuck=(), **more):
    clock = SimulatedClock()
    fake = FakeWebcam(Lamp(clock, np.zeros((HEIGHT, WIDTH))), clock, (WIDTH, HEIGHT), backend, noise=0.015)
    fake.stuck = set(stuck)
    return fake, photographer_of(open_camera(fake.plug_in(monkeypatch), clock), fake.light, clock, **more)


@pytest.mark.parametrize("backend", ["V4L2", "DIRECTSHOW"])
def test_a_locked_webcam_passes_and_is_left_well_exposed(backend, monkeypatch):
    fake, photographer = with_webcam(monkeypatch, backend)
    fake.mute = True
    assert set(prove_camera(photographer, Progress())) == LOCKS
    exposure_us = photographer.exposure_us
    assert photographer.expose(Progress()).exposure_us == exposure_us


@pytest.mark.parametrize("albedo", [0.1, 1.5])
@pytest.mark.parametrize(
    ("stuck", "cause"),
    [*((each, f"keeps adjusting its {each}:") for each in sorted(LOCKS)), ("exposure time", "ignores its exposure: ")],
)
def test_a_setting_that_does_not_hold_is_named(stuck, cause, albedo, monkeypatch):
    _, photographer = with_webcam(monkeypatch, stuck=[stuck], albedo=albedo)
    with pytest.raises(DeviceError, match=cause):
        prove_camera(photographer, Progress())


def test_an_exposure_that_ends_at_the_frame_period_is_refused_with_a_limit_that_works(monkeypatch):
    def capped(**tables):
        fake, photographer = with_webcam(monkeypatch, albedo=0.04, **tables)
        fake.backend = SimpleNamespace(**vars(fake.backend) | {"exposure_us": lambda value: min(100 * value, 33_000)})
        return prove_camera(photographer, Progress())

    with pytest.raises(DeviceError, match=r"ignores its exposure above") as refused:
        capped()
    assert set(capped(exposure={"longest_us": refused.value.remedy.split()[3].rstrip(",")})) == LOCKS


def test_flicker_under_the_rolling_shutter_is_named(monkeypatch):
    fake, photographer = with_webcam(monkeypatch)
    fake.light = lambda time_s, steady=fake.light: steady(time_s) * (1 + 0.08 * np.sin(2 * np.pi * 100 * time_s))
    with pytest.raises(DeviceError, match=r"Bands .* flickers"):
        prove_camera(photographer, Progress())


def test_a_motorised_lens_is_focused_and_a_fixed_one_is_left(monkeypatch):
    fake, photographer = with_webcam(monkeypatch)
    with pytest.raises(Refusal, match="no sharper"):
        find_sharpest_focus(photographer, Progress())
    squares = 0.1 + 0.9 * ((np.indices((HEIGHT, WIDTH, 1)) // 16).sum(0) % 2)
    fake.light = lambda time_s, blank=fake.light: blank(time_s) * squares
    assert find_sharpest_focus(photographer, Progress()) == pytest.approx(SHARPEST, abs=9)
    assert fake.values[cv2.CAP_PROP_FOCUS] == pytest.approx(SHARPEST, abs=9)
    fake.ranges[cv2.CAP_PROP_FOCUS] = (1, 0)
    with pytest.raises(Refusal, match="no motor"):
        find_sharpest_focus(photographer, Progress())


@pytest.mark.parametrize("automatic", [False, True])
def test_a_phone_whose_files_tell_nothing_is_proven_in_a_few_photographs(automatic, tmp_path):
    lamp = Lamp(SimpleNamespace(now=lambda: 0), np.full((HEIGHT, WIDTH, 3), 0.1))

    def scene():
        light = lamp(0)
        return 255 * (light * (0.2 / light.mean() if automatic else 1)).clip(0, 1) ** (1 / 2.2)

    phone = Tethered(tmp_path, scene)
    photographer = photographer_of(phone.open(), lamp, phone, albedo=0.6)
    if automatic:
        with pytest.raises(DeviceError, match="keeps adjusting its exposure or ISO"):
            prove_camera(photographer, phone.obliging())
    else:
        assert set(prove_camera(photographer, phone.obliging())) == LOCKS
    assert phone.presses <= 9


def test_the_late_file_of_a_double_press_is_not_taken_for_the_next_pattern(tmp_path):
    lamp, asked = Lamp(SimpleNamespace(now=lambda: 0), np.full((HEIGHT, WIDTH, 3), 0.1)), count(1)
    dslr = Tethered(tmp_path, lambda: 255 * lamp(0) ** (1 / 2.2))
    photographer = photographer_of(dslr.open(), lamp, dslr, albedo=0.6, patterns={"stripes": 12})

    def press(step):
        if not step.done and (number := next(asked)) != 4:
            dslr.press()
            if number == 3:
                dslr.write(3, "second.jpg", dslr.photograph())

    clumsy, careful = photographer.take(Progress(press)).capture, photographer.take(dslr.obliging()).capture
    assert np.abs(np.array(clumsy.patterns, int) - careful.patterns).mean((1, 2, 3)).max() < 3
    assert dslr.presses == 2 * 6


def test_a_mono_camera_that_sends_rgb_gives_the_capture_that_is_read_back(tmp_path, monkeypatch):
    fake, photographer = with_webcam(monkeypatch)
    fake.light = lambda time_s, colour=fake.light: np.atleast_3d(colour(time_s))[..., 0]
    capture = photographer.take(Progress()).capture
    capture.write(tmp_path / "scan")
    assert capture.white.shape == Capture.read(tmp_path / "scan").white.shape == (HEIGHT, WIDTH)
