"""This drives a DLP or LCD projector that the computer sees as a monitor. Its window has a process of its own."""

import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import Any

import numpy as np

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.projector.contract import ScreenMode, ScreenProjector, require_image_fits
from nelu3d.drivers.projector.monitors import Monitor, wayland_error
from nelu3d.profiles.projector import ScreenSettings

START_S = 60.0
SHOW_S = 10.0


def list_monitors() -> list[Monitor]:
    """Return the monitors that are on, and part of the desktop."""
    with closing(_WindowProcess()) as process:
        monitors: list[Monitor] = process.ask(START_S, "monitors")
    return monitors


def open_screen(settings: ScreenSettings) -> ScreenProjector:
    """Cover the projector's monitor, with black at first."""
    with ExitStack() as on_failure:
        process = on_failure.enter_context(closing(_WindowProcess()))
        monitor = process.ask(START_S, "open", settings.monitor, settings.resolution)
        on_failure.pop_all()
    return _Screen(process, ScreenMode(monitor.name, monitor.width, monitor.height, monitor.refresh_hz))


def _require_desktop() -> None:
    if sys.platform == "darwin":
        raise DeviceError(
            "The projector's window does not work on macOS.",
            "Capture on a Linux or Windows computer. Its recordings can then be reconstructed here.",
        )
    if sys.platform != "win32" and not os.environ.get("DISPLAY"):
        if os.environ.get("WAYLAND_DISPLAY"):
            raise wayland_error()
        raise DeviceError(
            "There is no desktop to put the projector's window on.",
            "Run nelu3d from the desktop that the projector is part of. Over SSH, set DISPLAY to that desktop.",
        )


class _Screen:
    def __init__(self, process: "_WindowProcess", mode: ScreenMode) -> None:
        self._process = process
        self.mode = mode

    def show(self, image: np.ndarray) -> None:
        require_image_fits(image, self.mode.width, self.mode.height)
        self._process.ask(SHOW_S, "show", image.tobytes())

    def close(self) -> None:
        self._process.close()


class _WindowProcess:
    def __init__(self) -> None:
        _require_desktop()
        self._closed = False
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        # Not multiprocessing, which would run the user's main script again. -P keeps the user's own files from
        # shadowing our imports.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "nelu3d.drivers.projector.screen_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        # Pipes have no timeouts on Windows. A thread gives them one, and finishes an exchange that Ctrl-C cuts into.
        self._pipe_thread = ThreadPoolExecutor(1, thread_name_prefix="projector")

    def ask(self, timeout_s: float, *request: object) -> Any:
        if self._closed:
            raise DeviceError("The projector's window has been closed.", "Open the rig again.")
        try:
            reply = self._pipe_thread.submit(self._exchange, request).result(timeout_s)
        except TimeoutError:
            self.close()
            raise DeviceError(
                f"The projector's window did not answer within {timeout_s:g} s.",
                "Unlock the screen, check the projector's cable, and try again.",
            ) from None
        except (EOFError, OSError, pickle.UnpicklingError):
            last_error = self._read_last_error()
            self.close()
            raise DeviceError(
                f"The projector's window failed ({last_error}).",
                "Run nelu3d from the desktop that the projector is part of, with a graphics driver for OpenGL 3.3. "
                "Over SSH, set DISPLAY to that desktop.",
            ) from None
        if isinstance(reply, DeviceError):
            raise reply
        return reply

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._process.kill()  # It holds nothing that needs saving, and the system removes its window.
        self._process.wait()
        self._pipe_thread.shutdown()
        for pipe in (self._process.stdin, self._process.stdout, self._printed):
            assert pipe is not None
            with suppress(OSError):  # Half a picture may be left to flush.
                pipe.close()

    def _exchange(self, request: tuple[object, ...]) -> Any:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _read_last_error(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SHOW_S)  # Its pipe closes before its traceback is printed.
        self._printed.seek(0)
        lines = self._printed.read().decode(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else "its process was ended"
