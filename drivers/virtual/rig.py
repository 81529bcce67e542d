"""The virtual rig: devices that share one simulated bench, and what a person would do at that bench."""

from typing import Any, Literal

import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.drivers.virtual.devices import VirtualCamera, VirtualScreen, VirtualStage, VirtualStrobe, VirtualTurntable
from nelu3d.drivers.virtual.world import Truth, World
from nelu3d.profiles.virtual import VirtualSettings

DeviceName = Literal["camera", "projector", "stage", "turntable"]


class VirtualRig:
    """Starts with the settings' scene in place. Times are those of `clock`, and default to now."""

    def __init__(self, settings: VirtualSettings, board: Board | None = None, film: np.ndarray | None = None) -> None:
        """`board` defaults to `settings.board`. `film` is the analog projector's slide, by default a colour spiral."""
        self.clock = SimulatedClock()
        self.world = World(settings, board)
        self.projector = (
            VirtualStrobe(self.world, self.clock, film)
            if settings.kind == "analog"
            else VirtualScreen(self.world, self.clock)
        )
        self.camera = VirtualCamera(self.world, self.clock, self.projector)
        self.stage = VirtualStage(self.world, self.clock)
        self.turntable = VirtualTurntable(self.world, self.clock)

    @property
    def settings(self) -> VirtualSettings:
        return self.world.settings

    @property
    def camera_model(self) -> CameraModel:
        return self.world.camera_model

    def set_up(self) -> None:
        """Begin a calibration: the board is mounted, and no card has been fixed yet."""
        self.world.set_card(False)
        self.mount_board()

    def fix_card(self) -> None:
        """Fix a pale card at the edge of the view."""
        self.world.set_card(True)

    def mount_board(self) -> None:
        """Put the board on the stage, in place of the object and its stand."""
        self.world.mount_board()

    def stand_board(self) -> None:
        """Stand the board in the middle of the volume."""
        self.world.stage_mm = self.settings.travel_mm / 2
        self.world.mount_board()

    def hold_board(self, view_index: int) -> None:
        """Hold the board at a tilt. Every index gives another view, and any eight in a row cover the image."""
        self.world.hold_board(view_index)

    def prop_board(
        self, centre_px: tuple[float, float], offset_mm: float, far_side_deg: float, tilt_deg: float
    ) -> None:
        """Prop the board by hand, so a few millimetres and degrees off, `offset_mm` behind the volume's middle.

        The edge that lies towards `far_side_deg` in the image (0 is right, 90 down) is turned away by `tilt_deg`.
        """
        self.world.prop_board(centre_px, offset_mm, far_side_deg, tilt_deg)

    def clear(self) -> None:
        """Leave the empty scene: table, wall and stand."""
        self.world.clear()

    def place(self, scene_name: str | None = None) -> None:
        """Put an object on the stand, by default the settings' own."""
        self.world.place(scene_name, self.clock.now())

    def lay(self, placement: int, angle_deg: float | None = None) -> None:
        """Turn the object over by hand: 0 is upright, 1 on its side, 2 upside down and 3 on its back."""
        self.world.placement = placement
        if angle_deg is not None:
            self.world.table_deg = angle_deg

    def object_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """The `camera_from_object` rotation, and the object's origin in millimetres."""
        return self.world.object_pose()

    def true_distance_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """From each point (n, 3) in the camera frame to a still object as it now lies; negative inside."""
        return self.world.distance_mm(points_mm)

    def adjust(self, **changes: Any) -> None:
        """Change settings in mid-use, as in `adjust(projector_bump_deg=0.2)`."""
        self.world.configure(VirtualSettings(**{**self.settings.model_dump(), **changes}))

    def unplug(self, device: DeviceName) -> None:
        """The device raises `DeviceError` until it is plugged in again. A stage then needs homing."""
        getattr(self, device).unplug()

    def plug(self, device: DeviceName) -> None:
        getattr(self, device).plug()

    def truth(self, time_s: float | None = None) -> Truth:
        return self.world.truth(self.clock.now() if time_s is None else time_s)

    def true_depth_mm(self, time_s: float | None = None) -> np.ndarray:
        """Camera z of the object or board at each pixel's centre, and NaN elsewhere."""
        return self.truth(time_s).depth_mm

    def true_normals(self, time_s: float | None = None) -> np.ndarray:
        return self.truth(time_s).normals

    def measurable(self, time_s: float | None = None) -> np.ndarray:
        """The object's pixels that are lit, not grazed, and inside the volume that the board's white middle sweeps."""
        return self.truth(time_s).measurable

    def close(self) -> None:
        for device in (self.camera, self.projector, self.stage, self.turntable):
            device.close()
