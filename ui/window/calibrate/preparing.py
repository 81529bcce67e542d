"""The steps before the stage moves: connect, print the board, and aim."""

from pathlib import Path

import numpy as np
import typer
from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.operators import OperatorAction
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Bar, Button, Field, Picture, State
from nelu3d.ui.widgets.layout import Element, Row
from nelu3d.ui.widgets.parts import check, labelled, remark
from nelu3d.ui.window.calibrate.drawings import RigSketch
from nelu3d.ui.window.calibrate.step import Guide, Step, shown
from nelu3d.ui.window.guidance import Check, nominal_size_mm, print_size_mm, save_print_size

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress


class Connect(Step):
    name = "Connect"
    title = "Connect the rig"
    instruction = "Plug in and switch on the camera, the projector and the stage. Nothing moves until you allow it."
    simulated = "all three are simulated."
    settled = True
    _ticks = 0

    @property
    def passed(self) -> bool:
        return bool(self.rig.states) and all(state.connected for state in self.rig.states)

    def enter(self) -> None:
        if self.rig.idle:
            self.rig.refresh()

    def tick(self) -> None:
        """Opening a device can take seconds, so missing ones are tried again only now and then."""
        self._ticks = self._ticks + 1 if self.rig.idle and not self.passed else 0
        if self._ticks > 40:
            self.rig.refresh()

    def _resume(self) -> None:
        def work(_progress: Progress) -> tuple[SweepSession, str]:
            session = self.scanner.begin_calibration(resume=True)
            return session, "Train" if session.swept else "Sweep" if session.stops[0] else "Intrinsics"

        def done(outcome: tuple[SweepSession, str]) -> None:
            self.guide.begun = outcome[0]
            self.guide.skip_to(outcome[1])

        self.rig.use("Resuming", work, done)

    def stage(self) -> list[Element | None]:
        caption = "Seen from above. The stage steps the board through the volume in which parts will later stand."
        return [RigSketch(grow=1), remark(caption, align=0.5)]

    def controls(self) -> list[Element | None]:
        controls: list[Element | None] = [*self.rig.device_checks()]
        if self.rig.readiness.resumable:
            why = "Resume it if the camera, the projector and the board have not been touched since."
            controls += [check(State.CAUTION, "A calibration was left unfinished", why)]
            controls += [Button("Resume it", self._resume, enabled=self.passed and self.rig.idle)]
        return controls


class PrintSize:
    """The two fields for the measured size of the print, and their check."""

    def __init__(self, step: Step) -> None:
        self._scanner, board = step.scanner, step.scanner.profile.printed_board
        known = board.measured_width_mm or step.scanner.bench
        self._typed = {key: f"{mm:g}" * bool(known) for key, mm in zip(("width", "height"), board.size_mm, strict=True)}

    def _size_mm(self) -> tuple[float, float]:
        return print_size_mm(self._scanner.profile.printed_board, self._typed["width"], self._typed["height"])

    @property
    def check(self) -> Check:
        try:
            shares = np.divide(self._size_mm(), nominal_size_mm(self._scanner.profile.printed_board))
        except Refusal as refusal:
            return Check(False, "The print is not measured yet", refusal.text)
        return Check(True, f"Printed at {shares[0]:.1%} by {shares[1]:.1%}")

    def save(self, _progress: Progress) -> None:
        save_print_size(self._scanner, self._size_mm())

    def controls(self) -> list[Element | None]:
        fields = [labelled(f"Measured {key}, mm", Field(key, self._typed), grow=1) for key in self._typed]
        return [Row(fields), shown(self.check)]


class PrintBoard(Step):
    name = "Board"
    title = "Print and measure the board"
    instruction = (
        "Print the board at 100% on matt paper, and glue it to something flat and stiff, such as glass. Then measure "
        "the printed area, from outer edge to outer edge, as exactly as you can."
    )
    simulated = "the board is printed and measured already."

    def __init__(self, guide: Guide) -> None:
        super().__init__(guide)
        self._size = PrintSize(self)
        self._picture: np.ndarray | None = None
        self._pdf: tuple[Path, str] | None = None

    @property
    def passed(self) -> bool:
        return self._size.check.ok

    def enter(self) -> None:
        board = self.scanner.profile.printed_board
        self._picture = np.pad(board.image(1100 / nominal_size_mm(board)[0]), 36, constant_values=255)

    def leave(self) -> None:
        self.rig.use("Saving the size", self._size.save, lambda _: self.guide.turn(1))

    def tick(self) -> None:
        pass

    def _write_pdf(self) -> None:
        def work(_progress: Progress) -> tuple[Path, str]:
            from nelu3d.scanner.calibrating.board_pdf import write_board_pdf

            path = self.rig.workspace.unused("boards", ".pdf")
            return path, write_board_pdf(self.scanner.profile.printed_board, path).paper

        self.rig.use("Writing the PDF", work, lambda pdf: setattr(self, "_pdf", pdf))

    def stage(self) -> list[Element | None]:
        width_mm, height_mm = nominal_size_mm(self.scanner.profile.printed_board)
        caption = f"The printed area should be {width_mm:g} mm wide and {height_mm:g} mm high."
        return [None if self._picture is None else Picture(self._picture, grow=1), remark(caption, align=0.5)]

    def controls(self) -> list[Element | None]:
        printing: list[Element | None] = [Button("Save the board as a PDF", self._write_pdf, enabled=self.rig.idle)]
        if pdf := self._pdf:
            printing = [check(State.GOOD, f"Saved for {pdf[1]} paper", str(pdf[0]))]
            printing += [Button("Open the PDF", lambda: typer.launch(str(pdf[0])))]
        return [*printing, *self._size.controls()]


class Aim(Step):
    name = "Aim and focus"
    title = "Aim, focus and expose"
    instruction = (
        "Stand the board where parts will stand. Aim the camera and the projector at it, focus both, and lock the "
        "lenses: neither may be touched afterwards. The exposure sets itself."
    )
    simulated = "everything is aimed and focused already."

    @property
    def passed(self) -> bool:
        look = self.rig.look
        return bool(look and look.board.ok and look.exposure.ok and look.focus.ok)

    def enter(self) -> None:
        self.guide.begun = None  # views taken through a lens that is then touched are worthless
        self.rig.restart_live_view()
        self.simulate(OperatorAction.AIM)

    def leave(self) -> None:
        def done(session: SweepSession) -> None:
            self.guide.begun = session
            self.guide.turn(1)

        self.rig.use("Starting", lambda _: self.scanner.begin_calibration(), done)

    def controls(self) -> list[Element | None]:
        if not (look := self.rig.look):
            return [check(State.WAITING, "Waiting for a picture")]
        meter = Bar(round(look.focus_share, 2), theme.GOOD if look.focus.ok else theme.CAUTION, grow=1)
        return [
            shown(look.board),
            shown(look.exposure, State.BAD),
            shown(look.focus),
            Row([remark("Focus"), meter, remark(f"{look.focus_share:.0%}", align=1, width=36)]),
            Button("Reset the focus meter", self.rig.restart_live_view),
        ]
