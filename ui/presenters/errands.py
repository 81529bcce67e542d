"""What one press of a button asks of the scanner. On a virtual rig, each also does the handwork that goes with it."""

from collections.abc import Callable
from pathlib import Path

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.accuracy.drift_monitor import ReferenceState
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.calibrating.pose_session import PoseSession
from nelu3d.scanner.calibrating.restore_session import RestoreSession
from nelu3d.scanner.calibrating.session import CalibrationSession
from nelu3d.scanner.calibrating.sweep_session import SweepSession, SweepStatus
from nelu3d.scanner.calibrating.tilted_views import ViewStatus
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.kept_bursts import KeptBurst


def check(scanner: Scanner, progress: Progress) -> str:
    """Run the reference check, and return what to say if it passes. A failure shows in the calibration's status."""
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    try:
        return found.text if (found := scanner.check(progress)).passed else ""
    finally:
        scanner.simulate(OperatorAction.PLACE_OBJECT)


def capture_empty(scanner: Scanner, progress: Progress) -> str:
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    scanner.capture_empty(progress)
    return "The empty scene is captured."


def restore_step(scanner: Scanner, session: RestoreSession | None, progress: Progress) -> RestoreSession:
    """With no session, one is begun."""
    if session is None:
        return scanner.begin_restore(progress)
    scanner.simulate(session.action)
    session.step(progress)
    if session.done:
        scanner.simulate(OperatorAction.PLACE_OBJECT)
    return session


def first_empty_scene(scanner: Scanner, session: CalibrationSession, card: bool, progress: Progress) -> ReferenceState:
    """`card` says that the operator has been asked to fix a card in the background."""
    scanner.simulate(OperatorAction.FIX_CARD if card else OperatorAction.CLEAR_BENCH)
    return session.capture_empty(progress)


def record(scanner: Scanner, frames: int, rate_hz: float | None, labels: list[str], progress: Progress) -> KeptBurst:
    scanner.simulate(OperatorAction.PLACE_OBJECT)
    return KeptBurst.open(scanner.burst(frames, *labels, rate_hz=rate_hz, progress=progress))


def step_reached(session: CalibrationSession) -> str:
    if not isinstance(session, SweepSession):
        return "Train" if session.trained else "Poses"
    return "Train" if session.swept else "Sweep" if session.stops[0] else "Intrinsics"


def use_intrinsics(scanner: Scanner, path: Path | None) -> SweepSession:
    """Take the intrinsics from a file, or with None from views. A file that is refused is forgotten again."""
    scanner.edit_profile({"sweep.intrinsics": path and str(path)})
    try:
        return scanner.begin_calibration(resume=path is not None)
    except Refusal:
        scanner.edit_profile({"sweep.intrinsics": None})
        raise


def take_view(scanner: Scanner, session: SweepSession, progress: Progress) -> ViewStatus:
    scanner.simulate(OperatorAction.HOLD_BOARD)
    return session.add_view(progress)


def sweep(scanner: Scanner, session: SweepSession, on_stop: Callable[[SweepStatus], None], progress: Progress) -> None:
    scanner.allow_motion()
    scanner.simulate(OperatorAction.MOUNT_BOARD)
    scanner.warm_up(progress)
    session.sweep(progress, on_stop)


class PoseTaker:
    """`status` and `view` may be read from any thread."""

    def __init__(self, scanner: Scanner, session: PoseSession) -> None:
        self._scanner, self._session, self._warm = scanner, session, False
        self.status = session.poses()
        self.view: LiveView | None = None

    def take_one(self, progress: Progress, once_still: bool = False) -> bool:
        """Return False if the board did not come to rest."""
        self._scanner.simulate(self.status.target.placement)
        if not self._warm:
            self._scanner.warm_up(progress)
            self._warm = True
        if once_still and not self._session.wait_for_pose(progress, on_view=lambda view: setattr(self, "view", view)):
            return False
        self.status = self._session.add_pose(progress)
        return True

    def take_until_enough(self, progress: Progress) -> None:
        """Take at least one pose. A camera with a shutter cannot be watched, so it takes only that."""
        watched = self._scanner.guard.devices.camera.info.live
        while self.take_one(progress, watched) and watched and not self.status.enough:
            pass
