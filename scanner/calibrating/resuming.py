"""Whether an interrupted calibration can go on."""

from nelu3d.core.errors import Action, Refusal
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.workspace.calibrations import Calibrations, KeptCalibration


def unfinished(calibrations: Calibrations, rig: str) -> KeptCalibration:
    if kept := calibrations.unfinished():
        return kept
    cause = f"The rig {rig} has no unfinished calibration to resume."
    raise Refusal(cause, "Calibrate from the start.", Action.restart_calibration)


def resumed(kept: KeptCalibration, guard: DeviceGuard, by_hand: bool) -> KeptCalibration:
    require_resumable(kept, guard)
    if kept.state.by_hand != by_hand:
        cause = f"The unfinished calibration was begun {'with' if by_hand else 'without'} a stage."
        raise Refusal(cause, "Change that back, or calibrate from the start.", Action.restart_calibration)
    return kept


def require_resumable(kept: KeptCalibration, guard: DeviceGuard) -> None:
    lost = (
        ["patterns.finer is turned off"] if kept.state.fine_period_px and not guard.photographer.can_be_thorough else []
    )
    if changes := kept.changes(guard.depends_on()) + lost:
        raise Refusal(
            f"The unfinished calibration cannot go on: {'; '.join(changes)}.",
            "Change that back, or calibrate from the start.",
            Action.restart_calibration,
        )
