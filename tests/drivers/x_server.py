"""A real X server with two monitors under a window manager. It listens on no network port."""

import os
import re
import shlex
import subprocess
import time
from contextlib import ExitStack, contextmanager

import numpy as np
from PIL import ImageGrab

MAIN, PROJECTOR = "DUMMY0", "DUMMY1"
CONFIG = """
Section "ServerFlags"
  Option "AutoAddDevices" "false"
  Option "AutoAddGPU" "false"
EndSection
Section "Device"
  Identifier "card"
  Driver "dummy"
  VideoRam 32768
EndSection
Section "Screen"
  Identifier "screen"
  Device "card"
  DefaultDepth 24
  SubSection "Display"
    Depth 24
    Virtual 1024 768
  EndSubSection
EndSection
"""


def wait_for(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return result


class XServer:
    def __init__(self, display, size):
        self.display = display
        self.width, self.height = size
        self.left = 640

    def run(self, *command, **options):
        environment = os.environ | {"DISPLAY": self.display}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True, **options).stdout

    def add_mode(self, name, width, height, refresh_hz=60):
        timings = [width, width + 8, width + 16, width + 40, height, height + 2, height + 4, height + 10]
        clock_mhz = (width + 40) * (height + 10) * refresh_hz / 1e6
        self.run("xrandr", "--newmode", name, f"{clock_mhz:.6f}", *map(str, timings))
        self.run("xrandr", "--addmode", PROJECTOR, name)

    def change_projector(self, options):
        self.run("xrandr", "--output", PROJECTOR, *options.split())

    def arrange(self, projector_first=False):
        """Both monitors side by side, with nothing else changed."""
        self.left = 0 if projector_first else 640
        self.change_projector(
            f"--mode native --pos {self.left}x0 --rotate normal --gamma 1:1:1 --brightness 1 --output {MAIN} "
            f"--mode 640x480 --pos {self.width if projector_first else 0}x0 --primary"
        )

    def desktop(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.display))

    def projected(self):
        """What the second monitor shows, as RGB."""
        return self.desktop()[: self.height, self.left : self.left + self.width]


@contextmanager
def _running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def two_monitors(folder, size=(322, 240)):
    """The default width makes rows that are no multiple of four bytes. The desktop is magenta."""
    (folder / "xorg.conf").write_text(CONFIG)
    with ExitStack() as running:
        announced, announce = os.pipe()
        options = f"-displayfd {announce} -config xorg.conf -nolisten tcp -noreset -novtswitch -sharevts".split()
        running.enter_context(
            _running("Xorg", *options, "-logfile", folder / "xorg.log", cwd=folder, pass_fds=[announce])
        )
        os.close(announce)
        with os.fdopen(announced) as pipe:
            number = pipe.readline().strip()
        assert number, f"Xorg did not start: see {folder / 'xorg.log'}"
        server = XServer(f":{number}", size)
        server.add_mode("native", *size)
        server.arrange()
        server.run("xsetroot", "-solid", "#ff00ff")
        environment = os.environ | {"DISPLAY": server.display, "XDG_CACHE_HOME": str(folder)}
        running.enter_context(
            _running("openbox", "--startup", f"touch {shlex.quote(str(folder / 'managed'))}", env=environment)
        )
        wait_for((folder / "managed").exists)
        yield server


@contextmanager
def wayland_desktop(folder):
    """Weston with no screen. Gives the display of its Xwayland."""
    (log := folder / "weston.log").touch()
    options = ["--backend=headless-backend.so", "--use-pixman", "--xwayland", "--no-config", "--shell=kiosk-shell.so"]
    with _running("weston", *options, f"--log={log}", env=os.environ | {"XDG_RUNTIME_DIR": str(folder)}):
        yield wait_for(lambda: re.search(r"listening on display (:\d+)", log.read_text()))[1]
