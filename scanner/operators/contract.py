"""The person at the rig: what they are asked to do, and what any way of asking must offer."""

from enum import StrEnum
from typing import Protocol


class OperatorAction(StrEnum):
    """What only hands can do. Each value is the instruction."""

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
    LAY_OTHERWISE = "Lay the part in that way, and set it down in the middle of the table."
    FOCUS = "Stand the board in the middle of the volume, and aim the camera at it. The camera then focuses itself."


class Operator(Protocol):
    def agree(self, question: str) -> bool: ...

    def do(self, action: OperatorAction | str) -> bool:
        """Returns once it is done, or False at once if nobody is there. A hand-moved stage asks in words of its own."""

    def ask_position(self, question: str) -> float | None:
        """A stage position in millimetres, or None to accept the present one. Raises EOFError if nobody is there."""

    def tell(self, text: str) -> None: ...


class Unattended:
    """Agrees to the stage moving, and can do nothing by hand."""

    def agree(self, question: str) -> bool:
        return True

    def do(self, action: OperatorAction | str) -> bool:
        return False

    def ask_position(self, question: str) -> float | None:
        raise EOFError

    def tell(self, text: str) -> None:
        pass
