"""The person at a terminal."""

from nelu3d.core.errors import Refusal
from nelu3d.scanner.operators.contract import OperatorAction
from nelu3d.scanner.setup.typed import typed_mm


class Terminal:
    """Asks on the terminal. `yes` says that the rig is aimed, the board is mounted and the stage may move."""

    def __init__(self, yes: bool = False) -> None:
        self._ready = {OperatorAction.AIM, OperatorAction.MOUNT_BOARD} if yes else set()
        self._yes = yes

    def agree(self, question: str) -> bool:
        return self._yes or (answer(f"{question} [y/N] ") or "").lower() in ("y", "yes")

    def do(self, action: OperatorAction | str) -> bool:
        if action in self._ready:
            return True
        if action is OperatorAction.HOLD_BOARD:
            self._ready.discard(OperatorAction.MOUNT_BOARD)  # the board is now in somebody's hands
        return answer(f"{action} Then press Enter. ") is not None

    def ask_position(self, question: str) -> float | None:
        while text := input(f"{question} ").strip():
            try:
                return typed_mm(text, "position")
            except Refusal as refusal:
                self.tell(refusal.text)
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
