"""The part of the scanner that leading an operator through a calibration uses."""

from typing import Literal, Protocol

from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.calibrating.pose_session import PoseSession
from nelu3d.scanner.calibrating.restoring import RestoreSession
from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.operators import Operator, OperatorAction
from nelu3d.scanner.operators.placement import Placement
from nelu3d.scanner.workspace.calibrations import KeptCalibration

End = Literal["near", "far"]


class Calibratable(Protocol):
    guard: DeviceGuard
    operator: Operator

    def begin_calibration(self, resume: bool) -> SweepSession: ...
    def begin_poses(self, resume: bool) -> PoseSession: ...
    def begin_restore(self, progress: Progress, kept: KeptCalibration | None) -> RestoreSession: ...
    def simulate(self, action: OperatorAction | Placement | str) -> bool: ...
    def have_done(self, action: OperatorAction | str) -> bool: ...
    def focus(self, progress: Progress) -> int: ...
    def live(self, progress: Progress) -> LiveView: ...
    def set_end(self, end: End, position_mm: float) -> None: ...
