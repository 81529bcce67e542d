"""The projector's window needs these calls on Windows, beyond pyglet's portable ones."""

import ctypes
import sys
from ctypes import wintypes
from typing import Any

import pyglet

from nelu3d.drivers.projector.monitors import Monitor

assert sys.platform == "win32"

_HWND_TOPMOST = -1
_SWP_NOACTIVATE, _SWP_SHOWWINDOW = 0x10, 0x40
_SW_HIDE = 0
_ES_SYSTEM_REQUIRED, _ES_DISPLAY_REQUIRED, _ES_CONTINUOUS = 0x1, 0x2, 0x80000000

_user32, _gdi32, _kernel32 = (ctypes.WinDLL(name) for name in ("user32", "gdi32", "kernel32"))
_user32.SetWindowPos.argtypes = [wintypes.HWND, wintypes.HWND, *[ctypes.c_int] * 4, wintypes.UINT]
_user32.ShowWindow.argtypes = [wintypes.HWND, ctypes.c_int]
_gdi32.CreateDCW.argtypes = [wintypes.LPCWSTR, wintypes.LPCWSTR, wintypes.LPCWSTR, wintypes.LPVOID]
_gdi32.CreateDCW.restype = wintypes.HDC
_gdi32.GetDeviceGammaRamp.argtypes = [wintypes.HDC, wintypes.LPVOID]
_gdi32.DeleteDC.argtypes = [wintypes.HDC]
_kernel32.SetThreadExecutionState.argtypes = [wintypes.DWORD]


class Desktop:
    def __init__(self) -> None:
        self._display = pyglet.display.get_display()
        self._screens: dict[str, Any] = {}

    def monitors(self) -> list[Monitor]:
        screens = self._display.get_screens()
        models = [screen.get_monitor_name() for screen in screens]
        # The model's name survives a reboot. The device's number may not, so it only parts two of one model.
        self._screens = {
            model if model and models.count(model) == 1 else f"{model} {screen.get_device_name()}".strip(): screen
            for model, screen in zip(models, screens, strict=True)
        }
        return [
            Monitor(name, s.width, s.height, float(s.get_mode().rate), bool(s.is_primary), s.x, s.y)
            for name, s in self._screens.items()
        ]

    def gamma_ramps(self, monitor: Monitor) -> list[list[int]]:
        context = _gdi32.CreateDCW(None, self._screens[monitor.name].get_device_name(), None, None)
        ramps = (wintypes.WORD * 256 * 3)()
        known = _gdi32.GetDeviceGammaRamp(context, ramps)
        _gdi32.DeleteDC(context)
        return [list(ramp) for ramp in ramps] if known else []

    def create_window(self, monitor: Monitor, **options: Any) -> Any:
        # Here fullscreen goes to the right monitor, and it is the borderless style that misbehaves.
        # The window is shown by `cover`, since pyglet would take the keyboard from the terminal.
        window = pyglet.window.Window(fullscreen=True, screen=self._screens[monitor.name], visible=False, **options)
        # pyglet hides the cursor only over a focused window. The count is this thread's, and pyglet may add one.
        for _ in range(2):
            _user32.ShowCursor(False)
        return window

    def cover(self, window: Any, monitor: Monitor) -> None:
        place = monitor.left, monitor.top, monitor.width, monitor.height
        _user32.SetWindowPos(window._hwnd, _HWND_TOPMOST, *place, _SWP_NOACTIVATE | _SWP_SHOWWINDOW)

    def hide(self, window: Any) -> None:
        _user32.ShowWindow(window._hwnd, _SW_HIDE)

    def stay_awake(self) -> None:
        _kernel32.SetThreadExecutionState(_ES_CONTINUOUS | _ES_DISPLAY_REQUIRED | _ES_SYSTEM_REQUIRED)
