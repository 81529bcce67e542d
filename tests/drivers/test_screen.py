"""The screen projector on the second monitor of a real X server, under openbox."""

import ctypes
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress

import numpy as np
import psutil
import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.projector import screen
from nelu3d.drivers.projector.screen import list_monitors, open_screen
from nelu3d.profiles.projector import ScreenSettings
from tests.drivers.x_server import MAIN, PROJECTOR, two_monitors, wait_for, wayland_desktop

NOISE = np.random.default_rng(0).integers(0, 256, (240, 322, 3), np.uint8)
MAGENTA = (255, 0, 255)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with two_monitors(tmp_path_factory.mktemp("x")) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISPLAY", server.display)
        server.add_mode("small", 200, 150)
        server.add_mode("slow", 322, 240, refresh_hz=50)
        yield server


@pytest.fixture
def x(server):
    yield server
    server.arrange()


def showing_noise(**settings):
    projector = open_screen(ScreenSettings(**settings))
    projector.show(NOISE)
    return closing(projector)


def shows(x, image):
    return np.array_equal(x.projected(), image)


def window_process():
    (process,) = [p for p in psutil.Process().children() if "nelu3d.drivers.projector.screen_process" in p.cmdline()]
    return process


@contextmanager
def x_query(library, function, result_type):
    """Ask the server something for which it has no command-line tool."""
    xlib = ctypes.CDLL("libX11.so.6")
    xlib.XOpenDisplay.restype = ctypes.c_void_p
    display = ctypes.c_void_p(xlib.XOpenDisplay(None))
    call = getattr(ctypes.CDLL(library), function)
    call.restype = result_type
    try:
        yield lambda *arguments: call(display, *arguments)
    finally:
        xlib.XCloseDisplay(display)


class CursorImage(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_ushort) for name in ("x", "y", "width", "height", "hot_x", "hot_y")),
        ("serial", ctypes.c_ulong),
        ("pixels", ctypes.POINTER(ctypes.c_ulong)),
    ]


def cursor_is_visible():
    with x_query("libXfixes.so.3", "XFixesGetCursorImage", ctypes.POINTER(CursorImage)) as query:
        cursor = query().contents
        return any(cursor.pixels[: cursor.width * cursor.height])


class TestOneLongSession:
    @pytest.fixture(scope="class")
    @classmethod
    def session(cls, server):
        with showing_noise(monitor=PROJECTOR, resolution=(322, 240)) as projector:
            yield projector

    @pytest.fixture
    def projector(self, session, server):
        session.show(NOISE)
        return session

    def test_every_pixel_arrives_on_the_second_monitor_and_none_on_the_first(self, projector, server):
        for image in (NOISE[..., 0], NOISE[::-1, ::-1], np.asfortranarray(NOISE[..., 1]), NOISE):
            projector.show(image)
            assert shows(server, image if image.ndim == 3 else np.dstack([image] * 3))
        assert (server.desktop()[:, :640] == MAGENTA).all()

    def test_the_cursor_is_not_projected(self, projector, server):
        server.run("xdotool", "mousemove", "100", "100")
        wait_for(cursor_is_visible)
        server.run("xdotool", "mousemove", "700", "100")
        wait_for(lambda: not cursor_is_visible())

    def test_the_screensaver_is_held_off_while_nothing_is_shown(self, projector, server):
        server.run("xset", "s", "noblank", "s", "activate")
        wait_for(lambda: shows(server, NOISE))

    def test_clicks_keys_and_workspaces_do_not_bare_the_desktop(self, projector, server):
        for action in ("mousemove 700 100 click 1", "key Escape alt+F4 super+d", "set_desktop 1"):
            server.run("xdotool", *action.split())
        time.sleep(0.3)
        assert shows(server, NOISE)
        server.run("xdotool", "set_desktop", "0")

    def test_the_window_follows_its_monitor_across_the_desktop(self, projector, x):
        x.arrange(projector_first=True)
        wait_for(lambda: shows(x, NOISE))
        x.arrange()
        projector.show(NOISE[::-1])
        assert shows(x, NOISE[::-1])

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ("--off", "not among the monitors"),
            ("--mode small", "changed from .*322 x 240.* to .*200 x 150"),
            ("--mode slow", r"changed from .*60\.00 Hz.* to .*50\.00 Hz"),
            (f"--same-as {MAIN}", f"mirrors {MAIN}"),
            ("--gamma 1:0.9:0.8", "night light"),
            ("--brightness 0.9", "night light"),
        ],
    )
    def test_a_change_to_the_monitor_is_noticed(self, projector, server, change, message):
        server.change_projector(change)
        try:
            with pytest.raises(DeviceError, match=message):
                projector.show(NOISE)
            wait_for(lambda: (server.desktop()[:480, :640] == MAGENTA).all())
        finally:
            server.arrange()
            with suppress(DeviceError):  # It may report the same disturbance as past.
                projector.show(NOISE)
        projector.show(NOISE[::-1])
        assert shows(server, NOISE[::-1])

    def test_a_disturbance_between_two_pictures_is_reported_once(self, projector, server):
        server.change_projector("--mode small")
        wait_for(lambda: (server.desktop()[:150, 640:840] == MAGENTA).all())
        server.arrange()
        wait_for(lambda: shows(server, NOISE))
        with pytest.raises(DeviceError, match="disturbed during the last capture"):
            projector.show(NOISE)
        projector.show(NOISE)

    def test_ctrl_c_in_the_terminal_leaves_the_window_to_be_darkened(self, projector, server):
        window_process().send_signal(signal.SIGINT)
        projector.show(NOISE * 0)
        assert not server.projected().any()

    def test_a_show_cut_short_by_ctrl_c_does_not_confuse_the_next(self, projector, server):
        process = window_process()
        process.suspend()

        def interrupted(future, timeout):
            raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Future, "result", interrupted)
            with pytest.raises(KeyboardInterrupt):
                projector.show(NOISE[::-1])
        process.resume()
        projector.show(NOISE * 0)
        assert not server.projected().any()

    def test_its_process_stays_light(self, projector):
        loaded = " ".join(mapping.path for mapping in window_process().memory_maps())
        assert [name for name in ("numpy", "torch", "cv2", "pydantic") if f"/{name}" in loaded] == []


def test_the_remembered_monitor_is_found_in_any_order_and_at_192_dpi(x):
    x.arrange(projector_first=True)
    x.change_projector("--primary")
    x.run("xrdb", "-nocpp", "-merge", input="Xft.dpi: 192\n")
    try:
        with showing_noise(monitor=PROJECTOR):
            assert shows(x, NOISE)
    finally:
        x.run("xrdb", "-remove")


def test_monitors_are_listed_with_their_modes(x):
    listed = [(m.name, m.width, m.height, round(m.refresh_hz, 2), m.primary) for m in list_monitors()]
    assert listed == [(MAIN, 640, 480, 59.94, True), (PROJECTOR, 322, 240, 60, False)]


def test_a_night_light_is_refused_before_a_window_opens(x):
    x.change_projector("--gamma 1:0.9:0.8")
    with pytest.raises(DeviceError, match="night light"):
        open_screen(ScreenSettings())
    assert (x.projected() == MAGENTA).all()


def test_no_display_is_explained(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with pytest.raises(DeviceError, match=r"no desktop.*DISPLAY"):
        list_monitors()


def test_wayland_is_named_with_its_x_server_and_without(monkeypatch, tmp_path):
    with wayland_desktop(tmp_path) as display:
        monkeypatch.setenv("DISPLAY", display)
        with pytest.raises(DeviceError, match=r"runs Wayland.*X11"):
            open_screen(ScreenSettings())
    monkeypatch.delenv("DISPLAY")
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    with pytest.raises(DeviceError, match="runs Wayland"):
        list_monitors()


def test_a_frozen_window_meets_a_deadline(x, monkeypatch):
    with showing_noise() as projector:
        process = window_process()
        process.suspend()
        monkeypatch.setattr(screen, "SHOW_S", 0.1)
        with pytest.raises(DeviceError, match="did not answer"):
            projector.show(NOISE)
        assert not process.is_running()


def test_a_crashed_window_is_an_error(x):
    with showing_noise() as projector:
        window_process().kill()
        with pytest.raises(DeviceError, match="window failed"):
            projector.show(NOISE)


def test_a_script_runs_once_and_takes_the_window_with_it_when_killed(x, tmp_path):
    (tmp_path / "scan.py").write_text(
        "open('runs', 'a').write('run ')\n"
        "from nelu3d.drivers.projector.screen import ScreenSettings, open_screen\n"
        "projector = open_screen(ScreenSettings())\n"
        "print('open', flush=True)\n"
        "input()\n"
    )
    (tmp_path / "pyglet.py").write_text("raise SystemExit('a file of the user was imported')")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "scan.py"], cwd=tmp_path, text=True, **pipes) as script:
        assert script.stdout.readline() == "open\n"
        assert not x.projected().any()
        script.kill()
    wait_for(lambda: (x.projected() == MAGENTA).all())
    assert (tmp_path / "runs").read_text() == "run "
