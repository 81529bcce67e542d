"""Lead an operator through a whole calibration: run the session's steps in order, and ask for whatever needs hands."""

from typing import Literal, Protocol

from nelu3d.core.errors import Action, DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.devices import DEVICES
from nelu3d.scanner.accuracy.drift_monitor import ReferenceState
from nelu3d.scanner.acquisition.focusing import needs_focusing
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.scanning import BoardInView
from nelu3d.scanner.acquisition.warm_up import wait_until_steady
from nelu3d.scanner.calibrating.pose_session import PoseSession, PoseStatus
from nelu3d.scanner.calibrating.poses.watching import PATIENCE_S
from nelu3d.scanner.calibrating.restore_session import RestoreSession
from nelu3d.scanner.calibrating.session import CalibrationSession
from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.operators import Operator, OperatorAction, Placement
from nelu3d.scanner.workspace.calibrations import KeptCalibration

End = Literal["near", "far"]
_MAX_VIEW_TRIES = 60
_MAX_REFUSED_STEPS = 4
_MAX_REJECTED = 6  # in a row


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


def calibrate_with_operator(scanner: Calibratable, resume: bool, progress: Progress, device: str) -> None:
    """Call it while holding the guard."""
    if not resume and needs_focusing(scanner.guard.photographer):
        scanner.have_done(OperatorAction.FOCUS)
        scanner.operator.tell(f"The camera's focus is locked at {scanner.focus(progress)}, and saved in the profile.")
    session = (_calibrate_on_stage if scanner.guard.profile.has_stage else _calibrate_by_hand)(
        scanner, resume, progress, device
    )
    reference = _capture_empty(scanner, session, progress)
    if reference and reference.needs_card and scanner.have_done(OperatorAction.FIX_CARD):
        reference = session.capture_empty(progress)
    restored = None
    if reference and not (reference.tied or reference.needs_card):
        scanner.operator.tell("Prop the board once more, to check that the projector has not moved.")
        try:
            restoring = restore_with_operator(scanner, progress, session.kept)
            restored = restoring.kept
            scanner.operator.tell(restoring.text)
        except Refusal as refusal:  # the calibration is saved all the same, and its status says what is lacking
            if _is_breakdown(refusal):
                raise
            scanner.operator.tell(f"Warning: the empty scene is not tied to the calibration. {refusal.text}")
    session.finish(restored)
    scanner.simulate(OperatorAction.PLACE_OBJECT)


def restore_with_operator(
    scanner: Calibratable, progress: Progress, kept: KeptCalibration | None = None
) -> RestoreSession:
    session, refused = scanner.begin_restore(progress, kept), 0
    while not session.done:
        if not (scanner.simulate(session.action) or scanner.operator.do(session.instruction)):
            raise Refusal("Nobody is there to prop the board.", "Restore the calibration from a terminal.")
        try:
            session.step(progress)
        except Refusal as refusal:
            refused += 1
            if refusal.actions or _is_breakdown(refusal) or refused == _MAX_REFUSED_STEPS:
                raise
            scanner.operator.tell(refusal.text)
    scanner.simulate(OperatorAction.PLACE_OBJECT)
    return session


def _is_breakdown(refusal: Refusal) -> bool:
    """Return whether a device or the disk failed, which propping the board again will not mend."""
    cause: BaseException | None = refusal
    while isinstance(cause, Refusal) and not isinstance(cause, DeviceError):
        cause = cause.__cause__
    return isinstance(cause, DeviceError | OSError)


def _calibrate_by_hand(scanner: Calibratable, resume: bool, progress: Progress, device: str) -> CalibrationSession:
    session = scanner.begin_poses(resume)
    take_poses(scanner, session, progress)
    session.train(progress, device)
    return session


def _calibrate_on_stage(scanner: Calibratable, resume: bool, progress: Progress, device: str) -> CalibrationSession:
    guard = scanner.guard
    if not scanner.operator.agree(
        f"Once the board is mounted, the stage will home and then move within its {guard.profile.travel_mm:g} mm "
        "of travel. Is its path clear, and may it move?"
    ):
        cause = "The stage was not allowed to move, so nothing was done."
        raise Refusal(cause, "Clear its path, and answer yes.", Action.allow_motion)
    guard.devices.require(DEVICES)
    session = scanner.begin_calibration(resume)
    if not session.swept:
        _sweep(scanner, session, progress)
    session.train(progress, device)
    guard.allow_motion()
    guard.move_to(guard.profile.park_mm, progress)
    return session


def _sweep(scanner: Calibratable, session: SweepSession, progress: Progress) -> None:
    guard, (saved, planned) = scanner.guard, session.stops
    if saved:
        scanner.operator.tell(f"Going on with {saved} of {planned} stops already saved. Leave the board as it is.")
        scanner.simulate(OperatorAction.MOUNT_BOARD)
    else:
        if not session.views().count:
            scanner.have_done(OperatorAction.AIM)
        if session.needs_views:
            _take_views(scanner, session, progress)
        scanner.have_done(OperatorAction.MOUNT_BOARD)
    guard.allow_motion()
    near_mm, far_mm = guard.profile.ends_mm
    if near_mm is None:
        _choose_end(scanner, "near", progress)
    if far_mm is None:
        _choose_end(scanner, "far", progress)
    wait_until_steady(guard.photographer, progress)
    session.sweep(progress)


def _take_views(scanner: Calibratable, session: SweepSession, progress: Progress) -> None:
    status = session.views()
    for _ in range(_MAX_VIEW_TRIES):
        scanner.operator.tell(f"View {status.count + 1}: {status.rejected or status.advice}")
        if not scanner.have_done(OperatorAction.HOLD_BOARD):
            raise Refusal(
                "The camera's intrinsics are unknown, and nobody is there to hold the board for tilted views.",
                "Calibrate from a terminal, or name a file of intrinsics as sweep.intrinsics in the profile.",
            )
        status = session.add_view(progress)
        if status.enough:
            return
    raise Refusal(f"{_MAX_VIEW_TRIES} tries gave {status.count} usable views.", status.rejected or status.advice)


def _choose_end(scanner: Calibratable, end: End, progress: Progress) -> None:
    guard, operator, position_mm = scanner.guard, scanner.operator, None
    travel_mm = guard.profile.travel_mm
    operator.tell(
        f"Set the {end} end: the board should stand just {'before' if end == 'near' else 'behind'} every object."
    )
    while True:
        accept = "" if position_mm is None else f", or press Enter to make {position_mm:g} mm the {end} end"
        try:
            wanted_mm = operator.ask_position(f"Type a position from 0 to {travel_mm:g} mm to move there{accept}:")
        except EOFError:
            raise Refusal(f"The {end} end of the sweep is not set.", f"Set sweep.{end}_mm in the profile.") from None
        if wanted_mm is None and position_mm is not None:
            scanner.set_end(end, position_mm)
            return
        if wanted_mm is not None and 0 <= wanted_mm <= travel_mm:
            guard.move_to(wanted_mm, progress)
            position_mm = wanted_mm
            guard.photographer.expose(progress)
            corners = scanner.live(progress).corners
            operator.tell(
                f"The camera sees {len(corners.ids)} of the board's corners."
                if corners
                else "The camera does not find the board here."
            )


def _capture_empty(scanner: Calibratable, session: CalibrationSession, progress: Progress) -> ReferenceState | None:
    for _ in range(3):
        if not scanner.have_done(OperatorAction.CLEAR_BENCH):
            break
        try:
            return session.capture_empty(progress)
        except BoardInView as refusal:
            scanner.operator.tell(refusal.text)
    scanner.operator.tell(
        "Warning: the empty scene was not captured, so scans will include the table and fixtures. Take the board "
        "away, and capture the empty scene."
    )
    return None


def take_poses(scanner: Calibratable, session: PoseSession, progress: Progress) -> None:
    status, operator = session.poses(), scanner.operator
    if status.enough:
        return
    if status.count:
        operator.tell(f"Going on with {status.count} poses already saved.")
    else:
        scanner.have_done(OperatorAction.AIM)
    watched = scanner.guard.devices.camera.info.live
    warm, rejected = False, 0
    while not status.enough:
        instruction = f"Pose {status.count + 1}: {status.target.instruction}"
        simulated = scanner.simulate(status.target.placement)
        # The first pose marks the middle of the volume, so a board that merely lies in view must not be taken for it.
        if simulated or (watched and status.count):
            operator.tell(f"{instruction} Then let go of it.")
        elif not operator.do(instruction):
            operator.tell(instruction)
        if not warm:
            wait_until_steady(scanner.guard.photographer, progress)
            warm = True
        if watched and not session.wait_for_pose(progress):
            raise Refusal(
                f"The board did not come to rest in a new pose within {PATIENCE_S // 60} minutes.",
                "Prop it so that it stands by itself, lit, sharp and in view, and check that the profile describes it.",
            )
        status = session.add_pose(progress)
        rejected = rejected + 1 if status.rejected else 0
        if rejected == _MAX_REJECTED:
            raise Refusal(f"Pose {status.count + 1} failed {rejected} times. {status.rejected}")
        operator.tell(f"Not kept. {status.rejected}" if rejected else _describe_coverage(status))


def _describe_coverage(status: PoseStatus) -> str:
    shares = ", ".join(f"{layer} {share:.0%}" for layer, share in status.coverage.shares.items())
    return f"Pose {status.count} is saved. Covered: {shares}."
