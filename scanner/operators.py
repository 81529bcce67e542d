"""The person at the rig: what they are asked to do, and the ways of asking."""

from enum import StrEnum
from typing import Protocol

from nelu3d.scanner.setup.typed import typed_mm

from nelu3d.core.errors import Refusal


class OperatorAction(StrEnum):
    """What only hands can do. Each value is the instruction."""

    AIM = (
        "Aim the camera and the projector at the middle of the volume, focus both, and lock the lenses. "
        "Neither may be touched afterwards."
    )
    HOLD_BOARD = "Hold the board still in the light, tilted by about 30 degrees, in a new place and direction."
    MOUNT_BOARD = "Fix the board to the stage, facing the camera, and keep the stage's path clear."
    CLEAR_BENCH = "Take the board away. Leave the table and the fixtures that will be there during scans."
    PLACE_OBJECT = "Put the object in the volume."


class Operator(Protocol):
    def agree(self, question: str) -> bool: ...

    def do(self, chore: OperatorAction | str) -> bool:
        """Returns once it is done, or False at once if nobody is there. A hand-moved stage asks in words of its own."""

    def ask_position(self, question: str) -> float | None:
        """A stage position in millimetres, or None to accept the present one. Raises EOFError if nobody is there."""

    def tell(self, text: str) -> None: ...


class Unattended:
    """Agrees to the stage moving, and can do nothing by hand. A virtual bench does its own chores."""

    def agree(self, question: str) -> bool:
        return True

    def do(self, chore: OperatorAction | str) -> bool:
        return False

    def ask_position(self, question: str) -> float | None:
        raise EOFError

    def tell(self, text: str) -> None:
        pass


class Terminal:
    """Asks on the terminal. `yes` says that the rig is aimed, the board is mounted and the stage may move."""

    def __init__(self, yes: bool = False) -> None:
        self._ready = {OperatorAction.AIM, OperatorAction.MOUNT_BOARD} if yes else set()
        self._yes = yes

    def agree(self, question: str) -> bool:
        return self._yes or (answer(f"{question} [y/N] ") or "").lower() in ("y", "yes")

    def do(self, chore: OperatorAction | str) -> bool:
        if chore in self._ready:
            return True
        if chore is OperatorAction.HOLD_BOARD:
            self._ready.discard(OperatorAction.MOUNT_BOARD)  # the board is now in somebody's hands
        return answer(f"{chore} Then press Enter. ") is not None

    def ask_position(self, question: str) -> float | None:
        while text := input(f"{question} ").strip():
            try:
                return typed_mm(text, "position")
            except Refusal as refusal:
                self.tell(str(refusal))
        return None

    def tell(self, text: str) -> None:
        print(text, flush=True)


def answer(question: str) -> str | None:
    """None if there is nobody to type."""
    try:
        return input(question).strip()
    except EOFError:
        print()
        return None
