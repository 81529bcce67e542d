"""The operator of a virtual bench, who does at once whatever a person would be asked to do."""

from itertools import count
from typing import TYPE_CHECKING

from nelu3d.drivers.devices import Devices
from nelu3d.scanner.accuracy.choices import Artefact
from nelu3d.scanner.operators.contract import Operator, OperatorAction, Unattended

if TYPE_CHECKING:
    from nelu3d.drivers.virtual.rig import VirtualRig


class SimulatedOperator(Unattended):
    def __init__(self, bench: "VirtualRig") -> None:
        self._bench, self._views = bench, count()

    def do(self, action: OperatorAction | str) -> bool:
        bench = self._bench
        simulations = {
            OperatorAction.AIM: bench.mount_board,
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


def simulator_for(devices: Devices) -> Operator:
    """On a real rig nothing is simulated: every action is declined."""
    return SimulatedOperator(devices.virtual) if devices.virtual else Unattended()
