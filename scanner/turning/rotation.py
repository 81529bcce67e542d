"""Bringing the part to each of its angles: on a turntable, or with none, by asking."""

import logging
from pathlib import Path
from typing import Protocol

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.guard import DeviceGuard
from nelu3d.scanner.operators import Operator, OperatorAction, PartPose
from nelu3d.scanner.turning.kept_views import KeptViews
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.scanner.workspace.history import Scan, ScanRecord

log = logging.getLogger(__name__)


class Bench(Protocol):
    """This is the part of the scanner that turning uses."""

    guard: DeviceGuard
    operator: Operator

    def simulate(self, action: OperatorAction | PartPose) -> bool: ...
    def usable_calibration(self) -> KeptCalibration: ...
    def capture_into(self, folder: Path, record: ScanRecord, progress: Progress) -> Scan: ...


class OnTurntable:
    def __init__(self, bench: Bench, kept: KeptViews) -> None:
        self._bench, self._kept = bench, kept
        self._zero: tuple[int, int, float] | None = None  # a placement, its run, and the part's angle at the table's 0

    def in_order(self, steps: list[int]) -> list[int]:
        """The table never turns through 0, so each placement starts from the end at which the last one stopped."""
        table = self._bench.guard.devices.turntable
        return steps[::-1] if table.homed and table.angle_deg() > 180 and not self._kept.present else steps

    def turn_to(self, step: int, progress: Progress) -> tuple[int, float | None]:
        """Return the run that the view belongs to, and the angle that the table reads."""
        table, plan = self._bench.guard.devices.turntable, self._kept.plan
        self._bench.simulate(PartPose(plan.placement))
        if not table.homed or self._zero is None or self._zero[0] != plan.placement:
            self._zero = plan.placement, *self._new_zero(table.keeps_zero)
        if not table.homed:
            table.home(progress)
        _, run, zero_deg = self._zero
        angle_deg = table.turn_to((360 * step / plan.steps - zero_deg) % 360, progress)
        log.info("Turntable at %.3f degrees", angle_deg)
        return run, angle_deg

    def _new_zero(self, keeps_zero: bool) -> tuple[int, float]:
        """A table with no switch forgets its angle at a fault, and stands somewhere near that of the last view."""
        earlier, table = self._kept.present, self._bench.guard.devices.turntable
        if not earlier or keeps_zero:
            return 0, 0
        stands_deg = table.angle_deg() if table.homed else 0
        return max(entry.run for entry in earlier) + 1, 360 * earlier[-1].step / self._kept.plan.steps - stands_deg


class ByHand:
    """No angle is recorded, since a hand keeps to no axis: the views are joined by their shape."""

    def __init__(self, bench: Bench, kept: KeptViews) -> None:
        self._bench, self._kept = bench, kept
        self._at: tuple[int, int] | None = None  # the placement and the step at which the part lies

    def in_order(self, steps: list[int]) -> list[int]:
        return steps

    def turn_to(self, step: int, progress: Progress) -> tuple[int, float | None]:
        plan, earlier = self._kept.plan, self._kept.present
        simulated = self._bench.simulate(PartPose(plan.placement, 360 * step / plan.steps))
        if earlier and not simulated and self._at != (plan.placement, step):
            turn_deg = 360 * ((step - earlier[-1].step) % plan.steps) / plan.steps
            instruction = (
                f"Turn the part clockwise to about {360 * step / plan.steps:.0f} degrees from its first view, which is "
                f"{turn_deg:.0f} degrees on from view {earlier[-1].name}. Then take your hands out of the picture."
            )
            if not self._bench.operator.do(instruction):
                raise Refusal(
                    "The rig has no turntable, and nobody is there to turn the part.",
                    "Scan from a terminal or the window, or add a [turntable] table to the profile.",
                )
        progress.check()
        self._at = plan.placement, step
        return 0, None
