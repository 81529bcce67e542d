"""The operator of the command line."""

from nelu3d.scanner.operators import OperatorAction, Terminal
from nelu3d.ui.cli.bars import BARS


class QuietingTerminal(Terminal):
    """Ends the progress bar before it asks, or the bar would draw over a hand-moved stage's instructions."""

    def agree(self, question: str) -> bool:
        BARS.finish()
        return super().agree(question)

    def do(self, action: OperatorAction | str) -> bool:
        BARS.finish()
        return super().do(action)

    def tell(self, text: str) -> None:
        BARS.finish()
        super().tell(text)
