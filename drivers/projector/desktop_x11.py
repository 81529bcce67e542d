"""The projector's window needs these calls on X11, beyond pyglet's portable ones."""

from ctypes import POINTER, Structure, byref, c_int, c_ushort, string_at
from typing import Any

import pyglet
from pyglet.libs.x11 import xlib, xrandr

from nelu3d.drivers.projector.monitors import Monitor, wayland_error

_CONNECTED = 0
_QUARTER_TURNS = 2 | 8  # RR_Rotate_90 and RR_Rotate_270


class _Gamma(Structure):
    _fields_ = [("size", c_int), *((colour, POINTER(c_ushort)) for colour in ("red", "green", "blue"))]


xrandr.lib.XRRGetCrtcGamma.argtypes = [POINTER(xlib.Display), xrandr.RRCrtc]
xrandr.lib.XRRGetCrtcGamma.restype = POINTER(_Gamma)
xrandr.lib.XRRFreeGamma.argtypes = [POINTER(_Gamma)]


class Desktop:
    def __init__(self) -> None:
        display = pyglet.display.get_display()
        display.get_screens()  # One probe of the hardware, which brings the server's records up to date.
        self._x = display._display
        self._root = xlib.XDefaultRootWindow(self._x)
        self._crtcs: dict[str, int] = {}
        # Xwayland names itself in an extension since version 23, and in its monitors before.
        has_extension = xlib.XQueryExtension(self._x, b"XWAYLAND", *(byref(c_int()) for _ in range(3)))
        if has_extension or any(monitor.name.startswith("XWAYLAND") for monitor in self.monitors()):
            raise wayland_error()

    def monitors(self) -> list[Monitor]:
        """Read the server's records. Probing the hardware each time would be slow, and can flicker."""
        resources = xrandr.XRRGetScreenResourcesCurrent(self._x, self._root)
        if not resources:
            return []
        try:
            outputs = resources.contents.outputs[: resources.contents.noutput]
            return [monitor for output in outputs if (monitor := self._monitor(resources, output))]
        finally:
            xrandr.XRRFreeScreenResources(resources)

    def _monitor(self, resources: Any, output_id: int) -> Monitor | None:
        output = xrandr.XRRGetOutputInfo(self._x, resources, output_id)
        if not output:
            return None
        name = string_at(output.contents.name, output.contents.nameLen).decode()
        crtc_id = output.contents.crtc if output.contents.connection == _CONNECTED else 0
        xrandr.XRRFreeOutputInfo(output)
        if not crtc_id or not (crtc_info := xrandr.XRRGetCrtcInfo(self._x, resources, crtc_id)):
            return None
        try:
            crtc = crtc_info.contents
            modes = resources.contents.modes[: resources.contents.nmode]
            mode = next((mode for mode in modes if mode.id == crtc.mode), None)
            if mode is None:
                return None
            self._crtcs[name] = crtc_id
            rotation = crtc.rotation & 0xFFFF
            unscaled = (mode.height, mode.width) if rotation & _QUARTER_TURNS else (mode.width, mode.height)
            return Monitor(
                name=name,
                width=crtc.width,
                height=crtc.height,
                refresh_hz=mode.dotClock / max(mode.hTotal * mode.vTotal, 1),
                primary=output_id == xrandr.XRRGetOutputPrimary(self._x, self._root),
                left=crtc.x,
                top=crtc.y,
                rotation=rotation,
                scaled=(crtc.width, crtc.height) != unscaled,
            )
        finally:
            xrandr.XRRFreeCrtcInfo(crtc_info)

    def gamma_ramps(self, monitor: Monitor) -> list[list[int]]:
        gamma = xrandr.lib.XRRGetCrtcGamma(self._x, self._crtcs[monitor.name])
        if not gamma:
            return []
        ramps = [getattr(gamma.contents, colour)[: gamma.contents.size] for colour in ("red", "green", "blue")]
        xrandr.lib.XRRFreeGamma(gamma)
        return ramps

    def create_window(self, monitor: Monitor, **options: Any) -> Any:
        # pyglet's fullscreen lands on whichever monitor the window manager likes. This window bypasses the manager,
        # so it also stays over panels and on every workspace, and never takes the keyboard from the terminal.
        window = pyglet.window.Window(monitor.width, monitor.height, style="borderless", visible=False, **options)
        attributes = xlib.XSetWindowAttributes(override_redirect=True)
        xlib.XChangeWindowAttributes(self._x, window._window, xlib.CWOverrideRedirect, byref(attributes))
        window.set_location(monitor.left, monitor.top)
        window.set_visible(True)
        window.set_mouse_visible(False)
        return window

    def cover(self, window: Any, monitor: Monitor) -> None:
        xlib.XMoveWindow(self._x, window._window, monitor.left, monitor.top)
        xlib.XMapRaised(self._x, window._window)
        xlib.XSync(self._x, False)

    def hide(self, window: Any) -> None:
        xlib.XUnmapWindow(self._x, window._window)
        xlib.XSync(self._x, False)

    def stay_awake(self) -> None:
        xlib.XResetScreenSaver(self._x)
        xlib.XFlush(self._x)
