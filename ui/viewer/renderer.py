"""Open3D draws the meshes, in hidden OpenGL windows.

They belong to a process of their own. Open3D holds Python's lock for the seconds that a large mesh takes, and a bad
graphics driver can crash it, and neither may reach the window that is working the rig.
"""

import json
import multiprocessing
import os
import tempfile
import threading
from contextlib import chdir, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.ui.presenters.colouring import Painting
from nelu3d.ui.presenters.viewpoint import FIELD_OF_VIEW_DEG, Viewpoint

BACKGROUND = (12, 14, 18)
_MOVING_TRIANGLES = 60_000
_LAMPS = [(-38, 42, 45), (20, -5, 16)]  # right, up and towards the eye; the length is the strength, in percent


class Renderer:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipe: Connection | None = None
        self._held: Painting | None = None

    def start(self) -> Connection:
        if self._pipe is None:
            context = multiprocessing.get_context("spawn")
            (self._pipe, theirs), self._held = context.Pipe(), None
            with theirs:
                context.Process(target=_serve, args=(theirs,), name="renderer", daemon=True).start()
        return self._pipe

    def draw(self, painting: Painting, viewpoint: Viewpoint, size_px: tuple[int, int], moving: bool) -> np.ndarray:
        """Return the picture as RGB uint8. A moving mesh is simplified."""
        with self._lock:
            try:
                (pipe := self.start()).send((None if painting is self._held else painting, viewpoint, size_px, moving))
                self._held, answer = painting, pipe.recv()
            except (EOFError, OSError):
                answer = "its process ended"
            if isinstance(answer, str):
                self._pipe = None
                raise Refusal(
                    f"Open3D cannot draw the mesh: {answer}. The scan is safe, and can still be exported.",
                    "Update the graphics driver. On Debian, install libusb-1.0-0, libgl1 and libgl1-mesa-dri.",
                )
            return answer


RENDERER = Renderer()


def _serve(pipe: Connection) -> None:
    os.environ.pop("WAYLAND_DISPLAY", None)  # Open3D's OpenGL needs X11, which a Wayland desktop offers too
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        try:
            still, moving = _Canvas(), _Canvas()
            while True:
                painting, viewpoint, size_px, is_moving = pipe.recv()
                if painting:
                    still.take(painting)
                    moving.mesh = None
                if is_moving and moving.mesh is None:
                    moving.simplify(still)
                pipe.send((moving if is_moving else still).draw(viewpoint, size_px))
                if moving.mesh is None and not pipe.poll(0.3):  # be ready for the first drag
                    moving.simplify(still)
        except (ImportError, RuntimeError) as error:
            pipe.send(str(error))
    os._exit(0)


class _Canvas:
    def __init__(self) -> None:
        import open3d

        self._o3d = open3d
        self.mesh: Any = None
        self._drawn: Any = None
        self._window: Any = None
        self._size_px, self._shading = (0, 0), 1.0

    def take(self, painting: Painting) -> None:
        mesh, utility, self._shading = painting.mesh, self._o3d.utility, painting.shading
        self.mesh = self._o3d.geometry.TriangleMesh()
        self.mesh.triangles = utility.Vector3iVector(np.array(mesh.triangles, np.int32))
        self.mesh.vertices, self.mesh.vertex_normals, self.mesh.vertex_colors = (
            utility.Vector3dVector(np.array(values, float))
            for values in (mesh.vertices_mm, mesh.normals, mesh.colours / 255)
        )
        self.mesh.compute_triangle_normals()  # without which Open3D lights nothing

    def simplify(self, full: "_Canvas") -> None:
        self.mesh, self._shading = full.mesh, full._shading
        if len(full.mesh.triangles) > 1.5 * _MOVING_TRIANGLES:
            cell_mm = (2.6 * full.mesh.get_surface_area() / _MOVING_TRIANGLES) ** 0.5
            self.mesh = full.mesh.simplify_vertex_clustering(cell_mm).compute_triangle_normals()

    def draw(self, viewpoint: Viewpoint, size_px: tuple[int, int]) -> np.ndarray:
        if size_px != self._size_px:  # a hidden window cannot be resized
            before, self._window = self._window, self._o3d.visualization.Visualizer()
            self._size_px, self._drawn = size_px, None
            if not self._window.create_window("", *size_px, visible=False):
                raise RuntimeError("OpenGL is not working")
            if before:
                before.destroy_window()
        if self._drawn is not self.mesh:
            self._drawn, self._box = self.mesh, self.mesh.get_axis_aligned_bounding_box()
            self._window.clear_geometries()
            self._window.add_geometry(self.mesh)
            self._light()
        control, radius_mm = self._window.get_view_control(), np.linalg.norm(self._box.get_extent()) / 2
        depth_mm = (self._box.get_center() - viewpoint.eye_mm) @ viewpoint.axes[2]
        control.set_constant_z_near(max(depth_mm - 1.01 * radius_mm, viewpoint.distance_mm / 100))
        control.set_constant_z_far(max(depth_mm + 1.01 * radius_mm, viewpoint.distance_mm))
        control.change_field_of_view((FIELD_OF_VIEW_DEG - control.get_field_of_view()) / 5)  # in steps of 5 degrees
        camera = control.convert_to_pinhole_camera_parameters()
        camera.extrinsic = np.vstack([np.c_[viewpoint.axes, -viewpoint.axes @ viewpoint.eye_mm], [0, 0, 0, 1]])
        control.convert_from_pinhole_camera_parameters(camera, True)
        return (np.asarray(self._window.capture_screen_float_buffer(True)) * 255 + 0.5).astype(np.uint8)

    def _light(self) -> None:
        """Lamps can be set only through a file, and Open3D cannot open every path on Windows."""
        options: dict[str, Any] = {"class_name": "RenderOption", "version_major": 1, "version_minor": 0}
        options |= {"background_color": [channel / 255 for channel in BACKGROUND], "mesh_show_back_face": True}
        options |= {"light_ambient_color": [1 - 0.8 * self._shading] * 3, "mesh_shade_option": 1}
        for index, lamp in enumerate([*_LAMPS, (0, 0, 1), (0, 0, 1)]):
            power = self._shading * float(np.linalg.norm(lamp)) / 90 * (index < len(_LAMPS))
            settings = {"position": lamp, "color": [1, 1, 1], "diffuse_power": power, "specular_power": 0}
            options |= {f"light{index}_{name}": value for name, value in settings.items()}
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("lamps.json").write_text(json.dumps(options))
            self._window.get_render_option().load_from_json("lamps.json")
