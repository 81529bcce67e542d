"""Leading an operator through the placements of a whole object."""

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.whole import Whole
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.turning.session import ViewSession
from nelu3d.scanner.turning.turning import Bench


def take_placements(bench: Bench, session: ViewSession, progress: Progress) -> None:
    """As many as were asked for, or else for as long as the operator wants another."""
    operator, told = bench.operator, set()

    def tell_problems(_: object) -> None:
        for view in session.views:
            if view.problem and view.name not in told:
                told.add(view.name)
                operator.tell(f"Warning: view {view.name} gave no surface. {view.problem.text}")

    if session.views:
        operator.tell(f"Going on with {len(session.views)} views already saved.")
    session.capture_placement(progress, tell_problems)
    while _turned_over(bench, session):
        session.next_placement()
        session.capture_placement(progress, tell_problems)


def merge_placements(bench: Bench, session: ViewSession, progress: Progress, device: str) -> Whole:
    """If the views can be joined in several ways, the operator is offered the placement that decides it."""
    while True:
        try:
            return session.merge(progress, device)
        except Refusal as refusal:
            if not (
                refusal.action is Action.add_placement
                and bench.operator.agree(f"{refusal.text} Take that placement now?")
                and bench.operator.do(OperatorAction.LAY_OTHERWISE)
            ):
                raise
        session.next_placement()
        session.capture_placement(progress)


def _turned_over(bench: Bench, session: ViewSession) -> bool:
    operator, asked = bench.operator, session.placements_asked
    if asked is None:
        question = "The side on which the part lies has not been seen. Turn it over, and take another placement?"
        return operator.agree(question) and operator.do(OperatorAction.TURN_OVER)
    if session.placement >= asked:
        return False
    if bench.simulate(OperatorAction.TURN_OVER) or operator.do(OperatorAction.TURN_OVER):
        return True
    raise Refusal(
        "Nobody is there to turn the part over.", "Scan from a terminal or the window, or take one placement."
    )
