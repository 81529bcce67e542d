"""This window covers the projector's monitor. It lives in the projector's process."""

import sys
from ctypes import byref
from dataclasses import replace

from pyglet import gl
from pyglet.graphics.shader import Shader, ShaderProgram

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.projector.monitors import Monitor, find_projector, require_plain_ramps

if sys.platform == "win32":
    from nelu3d.drivers.projector.desktop_windows import Desktop
else:
    from nelu3d.drivers.projector.desktop_x11 import Desktop

# One triangle over the whole window, in which each pixel fetches its own texel: nothing is filtered or scaled.
_VERTEX = """#version 330 core
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }
"""
_FRAGMENT = """#version 330 core
uniform sampler2D picture;
uniform int channels;
out vec4 colour;
void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    vec4 texel = texelFetch(picture, ivec2(pixel.x, textureSize(picture, 0).y - 1 - pixel.y), 0);
    colour = vec4(channels == 1 ? texel.rrr : texel.rgb, 1.0);
}
"""


class ProjectorWindow:
    def __init__(self, desktop: Desktop, name: str | None, resolution: tuple[int, int] | None) -> None:
        self._desktop = desktop
        self.monitor = find_projector(desktop.monitors(), name, resolution)
        require_plain_ramps(self.monitor, desktop.gamma_ramps(self.monitor))
        self._unreported: DeviceError | None = None
        self._covering: Monitor | None = None
        self._exposed = False
        config = gl.Config(double_buffer=True, red_size=8, green_size=8, blue_size=8, major_version=3, minor_version=3)
        self._window = desktop.create_window(self.monitor, caption="nelu3d projector", config=config, vsync=True)
        self._window.push_handlers(on_expose=self._on_expose)
        self._program = ShaderProgram(Shader(_VERTEX, "vertex"), Shader(_FRAGMENT, "fragment"))
        vertices, texture = gl.GLuint(), gl.GLuint()
        gl.glGenVertexArrays(1, byref(vertices))
        gl.glBindVertexArray(vertices)
        gl.glGenTextures(1, byref(texture))
        gl.glBindTexture(gl.GL_TEXTURE_2D, texture)
        gl.glTexParameteri(gl.GL_TEXTURE_2D, gl.GL_TEXTURE_MIN_FILTER, gl.GL_NEAREST)
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)
        gl.glDisable(gl.GL_DITHER)
        self.show(bytes(self.monitor.width * self.monitor.height))

    def show(self, pixels: bytes) -> None:
        """Show grey or RGB rows, from the top. A fault since the last call is raised too, as it spoiled a capture."""
        fault, self._unreported = self._unreported, None
        self._desktop.stay_awake()
        self._cover(self._check_monitor())
        width, height = self.monitor.width, self.monitor.height
        channels = len(pixels) // (width * height)
        stored, given = (gl.GL_R8, gl.GL_RED) if channels == 1 else (gl.GL_RGB8, gl.GL_RGB)
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, stored, width, height, 0, given, gl.GL_UNSIGNED_BYTE, pixels)
        self._program["channels"] = channels
        self._draw()
        if fault:
            raise DeviceError(
                f"The projector was disturbed during the last capture. {fault.cause}",
                f"{fault.remedy} Then take the capture again.",
            )

    def refresh(self) -> None:
        """Hold the picture: call this several times a second."""
        self._desktop.stay_awake()
        self._window.dispatch_events()
        try:
            monitor = self._check_monitor()
            if monitor != self._covering or self._exposed:
                self._cover(monitor)
                self._draw()
        except DeviceError as fault:
            self._unreported = fault

    def _check_monitor(self) -> Monitor:
        """Return the projector's monitor as it is now. Only its place on the desktop may have changed."""
        was = self.monitor
        try:
            now = find_projector(self._desktop.monitors(), was.name, None)
            if replace(now, left=was.left, top=was.top, primary=was.primary) != was:
                raise DeviceError(
                    f"The projector changed from {was} to {now}, or was rotated.", "Undo that in the display settings."
                )
        except DeviceError:
            # The window could now lie over the technician's own monitor.
            self._desktop.hide(self._window)
            self._covering = None
            raise
        require_plain_ramps(now, self._desktop.gamma_ramps(now))
        return now

    def _cover(self, monitor: Monitor) -> None:
        self._desktop.cover(self._window, monitor)
        self._window.dispatch_events()
        place = (*self._window.get_location(), *self._window.get_framebuffer_size())
        if place != (monitor.left, monitor.top, monitor.width, monitor.height):
            raise DeviceError(
                f"The desktop will not let a window cover {monitor} exactly.",
                "Set the projector's scale to 100% in the display settings.",
            )
        self._covering = monitor

    def _on_expose(self) -> None:
        self._exposed = True

    def _draw(self) -> None:
        self._exposed = False
        gl.glViewport(0, 0, self.monitor.width, self.monitor.height)
        self._program.use()
        gl.glDrawArrays(gl.GL_TRIANGLES, 0, 3)
        self._window.flip()
        gl.glFinish()
        self._window.get_location()  # A round trip: once it is answered, the display server has the picture.
