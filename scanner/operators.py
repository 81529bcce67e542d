"""An operator does whatever needs hands. It is a person at a terminal, nobody, or a simulation on a virtual bench."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from typing import TYPE_CHECKING, Literal, Protocol, get_args

from pydantic import BaseModel

from nelu3d.core.errors import Refusal
from nelu3d.metrology.artefacts.kinds import Artefact
from nelu3d.scanner.setup.typed_numbers import parse_mm

if TYPE_CHECKING:
    from nelu3d.drivers.virtual.rig import VirtualRig


Edge = Literal["right", "bottom", "left", "top"]  # as the camera sees the board
EDGES: tuple[Edge, ...] = get_args(Edge)


class Placement(BaseModel, frozen=True):
    centre_px: tuple[float, float]
    offset_mm: float  # further from the camera than the middle of the volume
    far_edge: Edge
    tilt_deg: float

    @property
    def far_side_deg(self) -> float:
        """Return the direction in the image of the edge that is turned away: 0 is right, and 90 down."""
        return 90.0 * EDGES.index(self.far_edge)


@dataclass(frozen=True)
class PartPose:
    placement: int  # counted from 1
    angle_deg: float | None = None  # None leaves the angle to the turntable


class OperatorAction(StrEnum):
    """These actions need hands. Each value is the instruction."""

    AIM = (
        "Aim the camera and the projector at the middle of the volume, focus both, and lock the lenses. "
        "Neither may be touched afterwards."
    )
    HOLD_BOARD = "Hold the board still in the light, tilted by about 30 degrees, in a new place and direction."
    MOUNT_BOARD = "Fix the board to the stage, facing the camera, and keep the stage's path clear."
    SHOW_BOARD = "The board, or something else that is pale and matt, should stand still in the volume."
    CLEAR_BENCH = "Take the board away. Leave the table and the fixtures that will be there during scans."
    FIX_CARD = (
        "Too little of the background is lit for scans to be checked against. Fix a pale, matt card at the edge of the "
        "view, in the light and just behind the volume, where no object will hide or shade it. It must stay there."
    )
    PLACE_OBJECT = "Put the object in the volume."
    TURN_OVER = (
        "Turn the part over, so that its hidden side shows along with some of what has been seen. Set it down in the "
        "middle of the table."
    )
    LAY_OTHERWISE = "Lay the part as described, and set it down in the middle of the table."
    FOCUS = "Stand the board in the middle of the volume, and aim the camera at it. The camera then focuses itself."


class Operator(Protocol):
    def agree(self, question: str) -> bool: ...

    def do(self, action: OperatorAction | str) -> bool:
        """Return once it is done, or False if nobody is there. A hand-moved stage passes its own words."""

    def ask_position(self, question: str) -> float | None:
        """Return a position in millimetres, or None to accept the present one. Raise EOFError if nobody is there."""

    def tell(self, text: str) -> None: ...


class Unattended:
    """This operator agrees to the stage moving, and can do nothing by hand."""

    def agree(self, question: str) -> bool:
        return True

    def do(self, action: OperatorAction | str) -> bool:
        return False

    def ask_position(self, question: str) -> float | None:
        raise EOFError

    def tell(self, text: str) -> None:
        pass


class Terminal:
    """It asks on the terminal. `yes` says that the rig is aimed, the board is mounted and the stage may move."""

    def __init__(self, yes: bool = False) -> None:
        self._ready = {OperatorAction.AIM, OperatorAction.MOUNT_BOARD} if yes else set()
        self._yes = yes

    def agree(self, question: str) -> bool:
        return self._yes or (ask_line(f"{question} [y/N] ") or "").lower() in ("y", "yes")

    def do(self, action: OperatorAction | str) -> bool:
        if action in self._ready:
            return True
        if action is OperatorAction.HOLD_BOARD:
            self._ready.discard(OperatorAction.MOUNT_BOARD)  # the board is now in somebody's hands
        return ask_line(f"{action} Then press Enter. ") is not None

    def ask_position(self, question: str) -> float | None:
        while text := input(f"{question} ").strip():
            try:
                return parse_mm(text, "position")
            except Refusal as refusal:
                self.tell(refusal.text)
        return None

    def tell(self, text: str) -> None:
        print(text, flush=True)


def ask_line(question: str) -> str | None:
    """Return none if there is nobody to type."""
    try:
        return input(question).strip()
    except EOFError:
        print()
        return None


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
