"""The operator of the command line."""

from scanner.operators import Chore, Terminal
from ui.cli.bars import BARS


class QuietingTerminal(Terminal):
    """Ends the progress bar before it asks, or the bar would draw over a hand-moved stage's instructions."""

    def do(self, chore: Chore | str) -> bool:
        BARS.finish()
        return super().do(chore)
