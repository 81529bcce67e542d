"""A terminal shows a progress bar for the running task, and ends it before the operator is asked anything."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from nelu3d.core.progress import Step
from nelu3d.scanner.operators import OperatorAction, Terminal


class Bars:
    def __init__(self) -> None:
        self._task: str | None = None
        self._bar: Progress | None = None

    def show(self, step: Step) -> None:
        if self._bar is None or step.task != self._task:
            if self._bar and self._bar.tasks[0].total == 1:  # a task of one step ends when the next begins
                self._bar.update(self._bar.task_ids[0], completed=1)
            self.finish()
            self._task = step.task
            self._bar = Progress(
                TextColumn("{task.description:<34}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeRemainingColumn(elapsed_when_finished=True),
                console=Console(stderr=True),
                refresh_per_second=4,
            )
            self._bar.add_task(step.task)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=step.done, total=step.total)
        if step.done >= step.total:
            self.finish()

    def finish(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


BARS = Bars()  # there is one terminal


class QuietingTerminal(Terminal):
    """This ends the progress bar before it asks, or the bar would draw over a hand-moved stage's instructions."""

    def agree(self, question: str) -> bool:
        BARS.finish()
        return super().agree(question)

    def do(self, action: OperatorAction | str) -> bool:
        BARS.finish()
        return super().do(action)

    def tell(self, text: str) -> None:
        BARS.finish()
        super().tell(text)
