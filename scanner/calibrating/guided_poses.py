"""Leading an operator from pose to pose. After the first, nobody needs to touch the computer."""

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.warm_up import wait_until_steady
from nelu3d.scanner.calibrating.calibratable import Calibratable
from nelu3d.scanner.calibrating.pose_session import PoseSession, PoseStatus
from nelu3d.scanner.calibrating.poses.watching import PATIENCE_S
from nelu3d.scanner.operators import OperatorAction

_MAX_REJECTED = 6  # in a row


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
        operator.tell(f"Not kept. {status.rejected}" if rejected else _covered(status))


def _covered(status: PoseStatus) -> str:
    shares = ", ".join(f"{layer} {share:.0%}" for layer, share in status.coverage.shares.items())
    return f"Pose {status.count} is saved. Covered: {shares}."
