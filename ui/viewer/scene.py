"""The 3D view: a mesh, marks on it, and the mouse. Its frame is the camera's, in millimetres."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import open3d as o3d
from nelu3d.ui.viewer.viewpoint import FIELD_OF_VIEW_DEG, Pixel, Viewpoint
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Embedded
from nelu3d.ui.widgets.layout import Element
from nelu3d.ui.widgets.shell import Shell
from open3d.visualization import gui, rendering

from nelu3d.core.mesh import Mesh

_ZOOM_STEP = 1.15
_CLICK_SLACK_PX = 4
_BACKGROUND = (12, 14, 18)


@dataclass
class _Press:
    pixel: Pixel
    viewpoint: Viewpoint
    sliding: bool
    dragged: bool = False


class Scene:
    def __init__(self, shell: Shell) -> None:
        self.on_click: Callable[[Viewpoint, Pixel], object] | None = None
        self.on_frame: Callable[[Viewpoint, Pixel, Pixel], object] | None = None  # if set, a drag draws a frame
        self._shell = shell
        self._press: _Press | None = None
        self._viewpoint = Viewpoint()
        self._widget = gui.SceneWidget()
        self._widget.scene = self._scene = rendering.Open3DScene(shell.window.renderer)
        self._widget.setup_camera(
            FIELD_OF_VIEW_DEG, o3d.geometry.AxisAlignedBoundingBox([-1e4] * 3, [1e4] * 3), [0] * 3
        )
        self._widget.enable_scene_caching(True)
        self._widget.set_on_mouse(self._on_mouse)
        self._scene.view.set_post_processing(False)  # so that colours are those of the legend
        self._scene.view.set_shadowing(False, rendering.View.ShadowType.PCF)
        self._scene.set_background([*((channel / 255) ** (1 / 2.2) for channel in _BACKGROUND), 1])
        shell.canvas.embed(self._widget)

    def view(self) -> Element:
        return Embedded(self._widget, grow=1)

    def show_mesh(self, name: str, mesh: Mesh, colours: np.ndarray) -> None:
        share = o3d.core.Tensor.from_numpy
        geometry = o3d.t.geometry.TriangleMesh(share(mesh.vertices_mm), share(mesh.triangles))
        geometry.vertex.colors = share(np.clip(colours, 0, 1, dtype=np.float32))
        self._replace(name, geometry, "defaultUnlit")

    def show_lines(self, name: str, ends_mm: np.ndarray, colour: theme.Colour) -> None:
        """`ends_mm` is (lines, 2, 3)."""
        points, pairs = ends_mm.reshape(-1, 3), np.arange(2 * len(ends_mm)).reshape(-1, 2)
        lines = o3d.geometry.LineSet(o3d.utility.Vector3dVector(points), o3d.utility.Vector2iVector(pairs))
        self._replace(name, lines.paint_uniform_color(np.divide(colour, 255)), "unlitLine")

    def show_picks(self, points_mm: list[np.ndarray], radius_mm: float, joined: bool) -> None:
        for name in ("pick 0", "pick 1", "between"):
            self._scene.remove_geometry(name)
        for index, point in enumerate(points_mm):
            ball = o3d.geometry.TriangleMesh.create_sphere(radius_mm, 10).translate(point)
            self._replace(f"pick {index}", ball.paint_uniform_color(np.divide(theme.CAUTION, 255)), "defaultUnlit")
        if joined and len(points_mm) == 2:
            self.show_lines("between", np.array([points_mm]), theme.CAUTION)
        self._changed()

    def look_from(self, viewpoint: Viewpoint) -> None:
        self._viewpoint = viewpoint
        self._scene.camera.look_at(viewpoint.target_mm, viewpoint.eye_mm, -viewpoint.axes[1])
        self._changed()

    def viewpoint(self) -> Viewpoint:
        frame = self._widget.frame
        return replace(self._viewpoint, frame_px=(frame.x, frame.y, frame.width, frame.height))

    def _replace(self, name: str, geometry: Any, shader: str) -> None:
        material = rendering.MaterialRecord()
        material.shader, material.line_width = shader, 1.2 * self._shell.canvas.scale
        self._scene.remove_geometry(name)
        self._scene.add_geometry(name, geometry, material, False)
        self._changed()

    def _changed(self) -> None:
        self._widget.force_redraw()
        self._shell.redraw()

    def _on_mouse(self, event: Any) -> Any:
        """Open3D's own controls take two quick picks for a double click, and then lose the scene."""
        here, kinds = (event.x, event.y), gui.MouseEvent.Type
        self._shell.canvas.hovered = None
        if event.type == kinds.WHEEL:
            self.look_from(self.viewpoint().zoomed(_ZOOM_STEP ** np.sign(event.wheel_dy), here))
        elif event.type == kinds.BUTTON_DOWN:
            sliding = not event.is_button_down(gui.MouseButton.LEFT) or event.is_modifier_down(gui.KeyModifier.SHIFT)
            self._press = _Press(here, self.viewpoint(), sliding)
        elif self._press and event.type in (kinds.DRAG, kinds.BUTTON_UP):
            self._follow(self._press, here, released=event.type == kinds.BUTTON_UP)
        return gui.Widget.EventCallbackResult.CONSUMED

    def _follow(self, press: _Press, here: Pixel, released: bool) -> None:
        moved_px = np.subtract(here, press.pixel)
        press.dragged |= bool(np.abs(moved_px).max() > _CLICK_SLACK_PX)
        if released:
            self._press = None
        if not press.dragged:
            if released and self.on_click and not press.sliding:
                self._shell.post(partial(self.on_click, press.viewpoint, here))
        elif press.sliding or not self.on_frame:
            self.look_from(press.viewpoint.slid(moved_px) if press.sliding else press.viewpoint.turned(moved_px))
        elif released:
            self._scene.remove_geometry("frame")
            self._changed()
            self._shell.post(partial(self.on_frame, press.viewpoint, press.pixel, here))
        else:
            self.show_lines("frame", outline(press.viewpoint.window_mm(press.pixel, here)), theme.CAUTION)


def outline(corners_mm: np.ndarray) -> np.ndarray:
    """The lines from each corner to the next."""
    return np.stack([corners_mm, np.roll(corners_mm, 1, axis=0)], axis=1)
