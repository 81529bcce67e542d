"""An office projector and a webcam: whether exposures must be whole frames, and how dark a filter they need."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.usb import open_camera
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.drivers.devices import Devices
from nelu3d.drivers.projector.contract import ScreenMode
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.drivers.virtual.world import World
from nelu3d.profiles.rig import RigProfile
from nelu3d.profiles.virtual import VirtualSettings
from nelu3d.scanner.acquisition.exposure import ExposureRules
from nelu3d.scanner.acquisition.screen_photographer import ScreenPhotographer
from tests.drivers.fakes.c920 import C920
from tests.scanner.benches import as_real

SIZES = {"width": 160, "height": 120, "projector_width": 160, "projector_height": 100, "indirect_light": 0}
HALVINGS = np.array([5, 10, 20, 39, 78, 156, 312, 625, 1250])


def profile_with(driver):
    board = {"columns": 20, "rows": 14, "square_mm": 12, "marker_mm": 9}
    tables = {"camera": {"driver": driver}, "projector": {"driver": "screen"}, "patterns": {"stripes": 12}}
    return RigProfile.model_validate(tables | {"board": board})


def with_c920(monkeypatch, kind, backend="V4L2", quirks=(), name="C920", **settings):
    clock, world = SimulatedClock(), World(VirtualSettings(kind=kind, colour=True, **SIZES | settings))
    world.mount_board()
    webcam = C920(world, clock, backend, lag_s=0.07)
    vars(webcam).update(quirks)
    camera = open_camera(webcam.plug_in(monkeypatch, names=[name]), clock)
    projector = SimpleNamespace(mode=ScreenMode("office", 160, 100, world.settings.refresh_hz), show=webcam.show)
    devices = Devices({"camera": lambda: camera, "projector": lambda: projector}, clock)
    return webcam, ScreenPhotographer(devices, profile_with("usb"), {})


@pytest.mark.parametrize("backend", ["V4L2", "DIRECTSHOW"])
@pytest.mark.parametrize(("lumens", "refresh_hz"), [(15, 60), (200, 59.94), (6000, 60)])
@pytest.mark.parametrize("kind", ["dlp", "lcd"])
def test_a_webcam_tells_a_dlp_from_an_lcd(kind, lumens, refresh_hz, backend, monkeypatch):
    _, photographer = with_c920(monkeypatch, kind, backend, lumens=lumens, refresh_hz=refresh_hz)
    photographer.white(Progress())
    assert photographer.pulses is (kind == "dlp")


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("kind", ["dlp", "lcd"])
def test_so_does_a_camera_with_a_global_shutter(kind, colour):
    bench = VirtualRig(VirtualSettings(kind=kind, colour=colour, lumens=300, lag_frames=20, **SIZES))
    photographer = ScreenPhotographer(as_real(bench), profile_with("genicam"), {})
    exposure = photographer.expose(Progress())
    assert photographer.pulses is (kind == "dlp")
    assert kind == "lcd" or re.search(r"Close the lens's iris by [34] stops, or fix", exposure.problem.text)


@pytest.mark.parametrize("faults", [{"brightness": 1e-3, "room_light": 0}, {"room_light": 0.5, "flicker": 1}])
def test_whole_frames_are_kept_where_the_light_cannot_be_told(faults, monkeypatch):
    _, photographer = with_c920(monkeypatch, "lcd", lumens=300, **faults)
    assert photographer.expose(Progress()).exposure_us >= 1e6 / 60
    assert photographer.pulses is None


@pytest.mark.parametrize("backend", ["V4L2", "DIRECTSHOW"])
@pytest.mark.parametrize(("kind", "lumens"), [("dlp", 150), ("dlp", 700), ("dlp", 5000), ("lcd", 9000)])
def test_the_filter_that_is_asked_for_is_enough_and_not_far_too_dark(kind, lumens, backend, monkeypatch):
    webcam, photographer = with_c920(monkeypatch, kind, backend, lumens=lumens)
    with pytest.raises(Refusal, match="Fix a neutral-density filter") as refused:
        photographer.expose(Progress()).require_usable()
    assert "iris" not in refused.value.text
    stops = int(re.search(r"(\d+) stop", refused.value.text)[1])
    for fitted, is_enough in ((stops, True), (stops - 2.5, False)):
        webcam.move(lambda fitted=fitted: webcam.world.adjust(filter_stops=max(fitted, 0)))
        assert (photographer.expose(Progress()).problem is None) == is_enough


def nearest_halving(value):
    return int(HALVINGS[np.abs(np.log(HALVINGS / value)).argmin()])


@pytest.mark.parametrize("lumens", [100, 130, 170])
@pytest.mark.parametrize(
    ("name", "quirks", "knows_steps"),
    [
        ("Microsoft LifeCam HD-3000", {"sensor_takes": lambda value: value if value in HALVINGS else 2000}, True),
        ("Rounding", {"reads_back": nearest_halving}, True),
        ("Silent", {"sensor_takes": nearest_halving}, False),
    ],
)
def test_a_camera_with_few_exposures_gets_one_that_does_not_clip(name, quirks, knows_steps, lumens, monkeypatch):
    _, photographer = with_c920(monkeypatch, "lcd", quirks=quirks, name=name, lumens=lumens)
    take, problem = photographer.take_steady(Progress())
    assert (problem, take.exposure.problem, bool(take.camera.exposure_steps_us)) == (None, None, knows_steps)
    assert 0.3 < take.exposure.brightness.level < 0.93


@pytest.mark.parametrize(("hz", "chosen_us"), [(60, 250_000), (50, 500_000)])
def test_of_powers_of_two_a_dlp_gets_the_shortest_that_is_whole_frames(hz, chosen_us):
    steps_us = tuple(1e6 * 2.0**power for power in range(-11, 0))
    rules = ExposureRules(steps_us[0], steps_us[-1], 1e6 / hz, None, steps_us)
    assert rules.round_down(20_000) == pytest.approx(chosen_us)
