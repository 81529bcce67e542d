"""The simulated bench has no devices: give it a projector image and a stage position, and it takes a photograph."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.errors import Refusal
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.drivers.projector.contract import require_image_fits
from nelu3d.drivers.virtual.light import count_wells_per_s, cuts_wheel, lamp_output, pulse_light, room_output
from nelu3d.drivers.virtual.optics import ProjectorLens, panel_light, true_camera
from nelu3d.drivers.virtual.own_part import load_part
from nelu3d.drivers.virtual.scenes import MOVING, STILL, Body, move_body, pose_on_table
from nelu3d.drivers.virtual.sensor import Sensor
from nelu3d.drivers.virtual.shapes import BENCH, Pose
from nelu3d.drivers.virtual.sheet import Mount, Print, Sheet, held_pose, propped_pose
from nelu3d.drivers.virtual.surfaces import MeshSolid, Solid, Surface, build_room, build_stand
from nelu3d.drivers.virtual.transport import Transport
from nelu3d.profiles.virtual import VirtualSettings

_MIN_COS = float(np.cos(np.radians(75)))


@dataclass(frozen=True, eq=False)
class Truth:
    """This is the object or board at each pixel's centre, in the camera frame. The stand, table and wall are NaN."""

    depth_mm: np.ndarray  # (height, width)
    normals: np.ndarray  # (height, width, 3), facing the camera
    measurable: np.ndarray  # lit, within 75 degrees of both lenses, and in the volume that the white middle sweeps
    projector_px: np.ndarray  # (height, width, 2): the column and row that light it


class World:
    """The bench starts with the settings' scene in place. `board` defaults to `settings.board`."""

    def __init__(self, settings: VirtualSettings, board: Board | None = None) -> None:
        self.clock = SimulatedClock()
        self.board = board or settings.board
        self.stage_mm = settings.travel_mm / 2
        self.table_deg, self.placement = 0.0, 0  # how a still object lies on the stand
        self.released_s = 0.0  # when a moving object set off
        self._sensor = Sensor(settings.seed)
        self._held = held_pose(0)
        self._hand = np.random.default_rng([settings.seed, 4])
        self._subject: str | Path = settings.scene  # or "mounted", "held", "nothing"
        self._has_card = settings.backdrop == "none"  # as a calibration will have left it
        self.configure(settings)
        if isinstance(settings.scene, Path):
            load_part(settings)  # so that one which does not fit is refused before a calibration, and not after

    def configure(self, settings: VirtualSettings) -> None:
        self.settings = settings
        self.camera_model = true_camera(settings)
        self._lens, self._mount, self._print = ProjectorLens(settings), Mount(settings), Print(self.board, settings)
        self._traced: tuple[tuple[str, object], Transport] | None = None

    def adjust(self, **changes: Any) -> None:
        """Change settings in mid-use, as in `adjust(projector_bump_deg=0.2)`."""
        self.configure(VirtualSettings(**{**self.settings.model_dump(), **changes}))

    def set_up(self) -> None:
        """Begin a calibration: the board is mounted, and no card has been fixed yet."""
        self._has_card, self._traced = False, None
        self.mount_board()

    def fix_card(self) -> None:
        """Fix a pale card at the edge of the view."""
        self._has_card, self._traced = True, None

    def mount_board(self) -> None:
        """Put the board on the stage, in place of the object and its stand."""
        self._subject = "mounted"

    def hold_board(self, view_index: int) -> None:
        """Hold the board at a tilt. Every index gives another view, and any eight in a row cover the image."""
        self._subject, self._held = "held", held_pose(view_index)

    def prop_board(
        self, centre_px: tuple[float, float], offset_mm: float, far_side_deg: float, tilt_deg: float
    ) -> None:
        """Prop the board `offset_mm` behind the volume's middle. As by hand, it is a few millimetres and degrees off.

        The edge that lies towards `far_side_deg` in the image (0 is right, 90 down) is turned away by `tilt_deg`.
        """
        ray, offset_mm = self.camera_model.undistort(np.array(centre_px))[0], offset_mm / self.settings.scale
        self._subject, self._held = "held", propped_pose(ray, offset_mm, far_side_deg, tilt_deg, self._hand)

    def clear(self) -> None:
        """Leave the empty scene: table, wall and stand."""
        self._subject = "nothing"

    def place(self, scene_name: str | None = None) -> None:
        """Put an object on the stand, by default the settings' own."""
        name, names = scene_name or self.settings.scene, [*STILL, *MOVING]
        if isinstance(name, str) and name not in names:
            nearest = get_close_matches(name, names, 1, 0)[0]
            raise Refusal(
                f"The virtual rig has no scene {name}.", f"Did you mean {nearest}? It has {', '.join(names)}."
            )
        self._subject, self.released_s = name, self.clock.now()
        self.table_deg, self.placement = 0.0, 0

    def lay(self, placement: int, angle_deg: float | None = None) -> None:
        """Turn the object over by hand: 0 is upright, 1 on its side, 2 upside down and 3 on its back."""
        self.placement = placement
        if angle_deg is not None:
            self.table_deg = angle_deg

    def photograph(
        self, image: np.ndarray | None, exposure_us: float, gain_db: float = 0, time_s: float = 0
    ) -> np.ndarray:
        """Take a frame that starts at `time_s` while the projector shows `image`. With None, the projector is dark."""
        return self.read_out(self.expose(image, time_s, exposure_us * 1e-6), gain_db)

    def expose(self, image: np.ndarray | None, start_s: float, duration_s: float, rolling_s: float = 0) -> np.ndarray:
        """Return the light that each pixel gathers, as a share of its well. The parts of one exposure add up.

        Under a rolling shutter, the last row starts `rolling_s` after the first.
        """
        settings, middle_s = self.settings, start_s + duration_s / 2
        transport, starts_s = self._transport(middle_s), np.linspace(start_s, start_s + rolling_s, settings.height)
        starts_s = starts_s[:, None, None]
        light = np.atleast_3d(transport.ambient) * room_output(settings, starts_s, duration_s)
        if image is not None:
            self.check_image(image)
            direct = np.atleast_3d(transport.render(panel_light(image, settings)))
            if cuts_wheel(settings, duration_s):
                white = np.atleast_3d(transport.render(panel_light(np.full_like(image, 255), settings)))
                direct = pulse_light(settings, direct, white, starts_s, duration_s)
            light += direct * lamp_output(settings, image, middle_s)
        light *= duration_s * count_wells_per_s(settings, self._lens)
        return light if settings.colour else light[..., 0]

    def read_out(self, wells: np.ndarray, gain_db: float) -> np.ndarray:
        return self._sensor.read(wells, gain_db, self.settings)

    def check_image(self, image: np.ndarray) -> None:
        require_image_fits(image, self.settings.projector_width, self.settings.projector_height)

    def truth(self, time_s: float | None = None) -> Truth:
        """Return what the camera really sees at that time, by default now."""
        seen = self._transport(self.clock.now() if time_s is None else time_s).centres
        subject = seen.surface == (-1 if self._subject == "nothing" else 0)
        lit = (seen.unshadowed > 0.9) & self._lens.covers(seen.pixels)
        facing = np.minimum(seen.cos_view, seen.cos_light) > _MIN_COS
        measurable = subject & lit & facing & self._mount.sweeps(seen.points, self._print.half_blank)
        shape = self.settings.height, self.settings.width

        def as_image(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(np.where(subject, values, np.nan).T).reshape(*shape, -1)

        depth_mm = as_image(seen.points[2] * self.settings.scale)[..., 0]
        return Truth(depth_mm, as_image(seen.normals), measurable.reshape(shape), as_image(seen.pixels))

    def board_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the board's `camera_from_board` rotation, held or else mounted, and its first corner in mm."""
        pose = self._board_pose()
        corner = pose.origin - pose.rotation[:, :2] @ self._print.half_size
        return pose.rotation.astype(float), corner.ravel().astype(float) * self.settings.scale

    def object_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `camera_from_object` rotation, and the object's origin in millimetres."""
        pose = pose_on_table(self._still_body(), self.placement, self.table_deg)
        origin = BENCH.rotation @ pose.origin + BENCH.origin
        return (BENCH.rotation @ pose.rotation).astype(float), origin.ravel().astype(float) * self.settings.scale

    def true_distance_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the distance from each camera-frame point (n, 3) to a still object. It is negative inside."""
        (rotation, origin_mm), scale, body = self.object_pose(), self.settings.scale, self._still_body()
        points = ((points_mm - origin_mm) @ rotation).T / scale
        # The scenes' distances are only bounds, so each is divided by its own slope.
        slopes = [
            body.distance(points + step[:, None]) - body.distance(points - step[:, None]) for step in 0.01 * np.eye(3)
        ]
        return scale * body.distance(points) / np.maximum(np.linalg.norm(slopes, axis=0) / 0.02, 0.3)

    def _board_pose(self) -> Pose:
        return self._held if self._subject == "held" else self._mount.pose(self.stage_mm)

    def _transport(self, time_s: float) -> Transport:
        elapsed_s = time_s - self.released_s if self._subject in MOVING else 0
        lying = elapsed_s, self.placement, self.table_deg
        subject = str(self._subject)
        state = subject, {"mounted": self.stage_mm, "held": self._held}.get(subject, lying)
        if self._traced is None or self._traced[0] != state:
            self._traced = None  # frees the old one first
            self._traced = state, self._trace(elapsed_s)
        return self._traced[1]

    def _trace(self, elapsed_s: float) -> Transport:
        surfaces = [*self._subject_surfaces(elapsed_s), *build_room(self.settings, self._has_card)]
        return Transport(surfaces, self.camera_model, self._lens, self.settings)

    def _subject_surfaces(self, elapsed_s: float) -> list[Surface]:
        """The subject, if there is one, comes first."""
        if self._subject in ("mounted", "held"):
            return [Sheet(self._print, self._board_pose(), self.settings.board_bow_mm)]
        if self._subject == "nothing":
            return [build_stand(self.settings)]
        if isinstance(self._subject, str) and self._subject in MOVING:
            body = MOVING[self._subject](elapsed_s, self.settings.speed_mm_s)
        else:
            body = self._still_body()
            if self.placement or self.table_deg:
                body = move_body(body, pose_on_table(body, self.placement, self.table_deg))
        return [(MeshSolid if body.triangles else Solid)(body), build_stand(self.settings)]

    def _still_body(self) -> Body:
        return load_part(self.settings) if isinstance(self._subject, Path) else STILL[self._subject]
