"""A whole calibration: the session's steps in order, with an operator asked for whatever needs hands."""

from typing import TYPE_CHECKING, Literal

from nelu3d.scanner.acquisition.scanning import BoardInView
from nelu3d.scanner.acquisition.views import FEWEST_VIEWS
from nelu3d.scanner.calibrating.session import CalibrationSession
from nelu3d.scanner.operators import Operator, OperatorAction

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress

if TYPE_CHECKING:
    from nelu3d.scanner.scanner import Scanner

_MOST_VIEW_TRIES = 60
_VIEWS = "Taking tilted views"


class Procedure:
    def __init__(self, scanner: "Scanner", operator: Operator, progress: Progress) -> None:
        self._scanner, self._operator, self._progress = scanner, operator, progress

    def calibrate(self, resume: bool, device: str) -> CalibrationSummary:
        scanner, progress = self._scanner, self._progress
        if not self._operator.agree(
            f"Once the board is mounted, the stage will home and then move within its {scanner.profile.travel_mm:g} mm "
            "of travel. Is its path clear, and may it move?"
        ):
            raise Refusal("The stage was not allowed to move, so nothing was done. Answer yes, or pass --yes.")
        scanner.require_devices()
        session = scanner.begin_calibration(resume)
        if not session.swept:
            self._sweep(session)
        summary = session.train(progress, device)
        scanner.allow_motion()
        scanner.park(progress)
        self._capture_empty(session)
        session.finish()
        scanner.simulate(OperatorAction.PLACE_OBJECT)
        return summary

    def have_done(self, chore: OperatorAction) -> bool:
        return self._scanner.simulate(chore) or self._operator.do(chore)

    def _sweep(self, session: CalibrationSession) -> None:
        scanner, (saved, planned) = self._scanner, session.stops
        if saved:
            self._operator.tell(f"Going on with {saved} of {planned} stops already saved. Leave the board as it is.")
            scanner.simulate(OperatorAction.MOUNT_BOARD)
        else:
            if not session.views().count:
                self.have_done(OperatorAction.AIM)
            if session.needs_views:
                self._take_views(session)
            self.have_done(OperatorAction.MOUNT_BOARD)
        scanner.allow_motion()
        near_mm, far_mm = scanner.profile.ends_mm
        if near_mm is None:
            self._choose_end("near")
        if far_mm is None:
            self._choose_end("far")
        scanner.warm_up(self._progress)
        session.sweep(self._progress)

    def _take_views(self, session: CalibrationSession) -> None:
        status, simulated = session.views(), self._scanner.is_virtual
        for _ in range(_MOST_VIEW_TRIES):
            if simulated:
                self._progress.report(_VIEWS, min(status.count, FEWEST_VIEWS - 1), FEWEST_VIEWS)
            else:
                self._operator.tell(f"View {status.count + 1}: {status.rejected or status.advice}")
            if not self.have_done(OperatorAction.HOLD_BOARD):
                raise Refusal(
                    "The camera's lens is unknown, and nobody is there to hold the board for tilted views. Calibrate "
                    "from a terminal, or name a file of intrinsics as sweep.intrinsics in the profile."
                )
            status = session.add_view(self._progress)
            if status.enough:
                self._progress.report(_VIEWS, FEWEST_VIEWS, FEWEST_VIEWS)
                return
        raise Refusal(f"{_MOST_VIEW_TRIES} tries gave {status.count} usable views. {status.rejected or status.advice}")

    def _choose_end(self, end: Literal["near", "far"]) -> None:
        scanner, position_mm = self._scanner, None
        self._operator.tell(
            f"Set the {end} end: the board should be just {'before' if end == 'near' else 'behind'} every object."
        )
        while True:
            accept = "" if position_mm is None else f", or press Enter to make {position_mm:g} mm the {end} end"
            try:
                wanted_mm = self._operator.ask_position(
                    f"Type a position from 0 to {scanner.profile.travel_mm:g} mm to move there{accept}:"
                )
            except EOFError:
                raise Refusal(f"The {end} end of the sweep is not set. Set sweep.{end}_mm in the profile.") from None
            if wanted_mm is None and position_mm is not None:
                scanner.set_end(end, position_mm)
                return
            if wanted_mm is not None and 0 <= wanted_mm <= scanner.profile.travel_mm:
                scanner.move_to(wanted_mm, self._progress)
                position_mm = wanted_mm
                scanner.auto_expose(self._progress)
                corners = scanner.live(self._progress).corners
                self._operator.tell(
                    f"The camera sees {len(corners.ids)} of the board's corners."
                    if corners
                    else "The camera does not find the board here."
                )

    def _capture_empty(self, session: CalibrationSession) -> None:
        for _ in range(3):
            somebody_there = self.have_done(OperatorAction.CLEAR_BENCH)
            if not somebody_there:
                break
            try:
                session.capture_empty(self._progress)
                return
            except BoardInView as refusal:
                self._operator.tell(str(refusal))
        self._operator.tell(
            "Warning: the empty scene was not captured, so scans will include the table and fixtures. Take the board "
            "away, and run calibrate again with --empty-only."
        )
