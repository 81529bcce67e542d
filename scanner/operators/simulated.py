"""The operator of a virtual bench, who does at once whatever a person would be asked to do."""

from itertools import count
from typing import TYPE_CHECKING

from nelu3d.metrology.artefacts.kinds import Artefact
from nelu3d.scanner.operators.contract import OperatorAction
from nelu3d.scanner.operators.placement import PartPose, Placement

if TYPE_CHECKING:
    from nelu3d.drivers.virtual.rig import VirtualRig


class SimulatedOperator:
    """On a real rig there is no bench, and every action is declined."""

    def __init__(self, bench: "VirtualRig | None") -> None:
        self._bench, self._views = bench, count()

    def do(self, action: OperatorAction | Placement | PartPose | str) -> bool:
        bench = self._bench
        if bench is None:
            return False
        if isinstance(action, Placement):
            bench.prop_board(action.centre_px, action.offset_mm, action.far_side_deg, action.tilt_deg)
            return True
        if isinstance(action, PartPose):
            bench.lay(action.placement - 1, action.angle_deg)
            return True
        simulations = {
            OperatorAction.FOCUS: bench.stand_board,
            OperatorAction.TURN_OVER: lambda: bench.lay(bench.placement + 1),
            OperatorAction.LAY_OTHERWISE: lambda: bench.lay(bench.placement + 1),
            OperatorAction.AIM: bench.set_up,
            OperatorAction.FIX_CARD: bench.fix_card,
            OperatorAction.HOLD_BOARD: lambda: bench.hold_board(next(self._views)),
            OperatorAction.MOUNT_BOARD: bench.mount_board,
            OperatorAction.SHOW_BOARD: bench.mount_board,
            OperatorAction.CLEAR_BENCH: bench.clear,
            OperatorAction.PLACE_OBJECT: bench.place,
            **{each.instruction: lambda each=each: bench.place(each) for each in Artefact},
            Artefact.board.instruction: bench.stand_board,
        }
        simulations[action]()
        return True
